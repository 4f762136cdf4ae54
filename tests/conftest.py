"""Options and fixtures for every kind of test."""

from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.support")


def pytest_addoption(parser):
    group = parser.getgroup("magnum-capi")
    group.addoption(
        "--crds",
        metavar="DIR",
        help="CRDs of Cluster API, CAPO and Flux for the API server to enforce "
        "(default: those of --upstream, else permissive stand-ins)",
    )
    group.addoption(
        "--upstream",
        metavar="DIR",
        help="upstream data: crds/, crds-next/, autoscaler-chart-values.json "
        "(the tests that need it skip without)",
    )


def pytest_configure(config):
    for option in ("--crds", "--upstream"):
        if (folder := _folder(config, option)) and not folder.is_dir():
            raise pytest.UsageError(f"{option}: {folder} is not a folder")


def pytest_report_header(config):
    return f"CRDs: {_crds(config) or 'permissive stand-ins, which check no field (see --crds)'}"


@pytest.fixture(scope="session")
def upstream(pytestconfig) -> Path:
    return _folder(pytestconfig, "--upstream") or pytest.skip("needs --upstream DIR")


@pytest.fixture(scope="session")
def crds_dir(pytestconfig) -> Path | None:
    return _crds(pytestconfig)


def _crds(config):
    upstream = _folder(config, "--upstream")
    return _folder(config, "--crds") or (upstream and upstream / "crds")


def _folder(config, option):
    value = config.getoption(option)
    return (config.invocation_params.dir / value).resolve() if value else None
