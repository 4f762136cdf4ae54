"""Options and fixtures for every kind of test.

Not a conftest.py: pytest would take the folder after ``--crds`` for the tests, and look there.
"""

import gc
import os
import shutil
import signal
from pathlib import Path

import pytest

from magnum_capi.sandbox.processes import Processes
from tests.limits import Limit

pytest.register_assert_rewrite("tests.support")

LONGEST = ("test_demo", "test_main_job", "test_tenant_guide", "test_commands")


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
    group.addoption(
        "--cloud",
        choices=("simulated", "real"),
        default="simulated",
        help="the cloud of the shared sandbox, as for sandbox up",
    )
    group.addoption("--slow", action="store_true", help="in tests/boot, also the slow one")
    for name in ("controllers", "chart", "charts", "webhooks"):
        group.addoption(f"--{name}", type=Path, metavar="DIR", help="for tests/real or charts")
    group.addoption(
        "--helm-charts", type=Path, metavar="DIR", help="of capi-helm-charts, for tests/adopt"
    )
    group.addoption("--record", action="store_true", help="tests/adopt rewrites tests/data/peers")
    group.addoption(
        "--fleet-size",
        type=int,
        default=0,
        metavar="N",
        help="clusters in test_fleet.py, 2 or more (its tests skip without)",
    )
    programs = {"clusterctl": "moves", "promtool": "alerts", "cloud-init": "user data"}
    for name, tests in programs.items():
        group.addoption(
            f"--{name}",
            default=shutil.which(name),
            metavar="FILE",
            help=f"for the tests of {tests}, which skip without (default: the one on PATH)",
        )
    group.addoption(
        "--keystone-auth", type=Path, metavar="FILE", help="k8s-keystone-auth, for tests/charts"
    )


def pytest_configure(config):
    for option in ("--crds", "--upstream"):
        if (folder := _folder(config, option)) and not folder.is_dir():
            raise pytest.UsageError(f"{option}: {folder} is not a folder")
    config.addinivalue_line(
        "markers", "private_sandbox(config): the test has a sandbox to itself while it runs"
    )
    for cloud in ("real", "simulated"):
        config.addinivalue_line(
            "markers", f"{cloud}_cloud: the test runs only with --cloud {cloud}"
        )
    # With Magnum imported, the heap is large, and the default has it searched far too often.
    gc.set_threshold(20_000, 20, 20)
    # So that a time limit ends the sandboxes too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A shell's background job ignores this, and so would the commands that a test interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Keeps the tests that share a costly fixture on one worker (with ``--dist loadgroup``)."""
    other = "simulated_cloud" if config.getoption("--cloud") == "real" else "real_cloud"
    config.hook.pytest_deselected(items=[each for each in items if each.get_closest_marker(other)])
    items[:] = [each for each in items if not each.get_closest_marker(other)]
    for item in items:
        if item.get_closest_marker("private_sandbox"):
            item.add_marker(pytest.mark.xdist_group("private"))
        elif "kube" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("kube"))
        elif "module_tenant" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
    items.sort(key=_turn)


def pytest_collection_finish():
    gc.freeze()  # The modules stay to the end, so no collection need search them.


def _turn(item):
    """The longest begin first, and the shortest fill the gaps at the end."""
    if marker := item.get_closest_marker("private_sandbox"):
        # By their options, since each change costs a restart.
        return 0, "site" in item.fixturenames, len(marker.kwargs.get("config", ()))
    if "functional" not in item.path.parts:
        return (3,)
    return (1,) if item.path.stem in LONGEST else (2,)


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish(session):
    """Ends whatever a crashed worker left running."""
    if hasattr(session.config, "workerinput"):
        return
    # Unlike a glob, this passes over a folder that a running sandbox removes meanwhile.
    for folder, children, _ in os.walk(session.config._tmp_path_factory.getbasetemp()):
        if "logs" in children:
            Processes(Path(folder)).stop_all()


def pytest_terminal_summary(terminalreporter):
    """How often the random histories met each of the protocol's known limits."""
    passed = terminalreporter.stats.get("passed", ())
    histories = [met for each in passed for key, met in each.user_properties if key == "history"]
    if histories:
        terminalreporter.section(f"known limits met in {len(histories)} histories")
        for limit in Limit:
            times = sum(limit.name in met for met in histories)
            terminalreporter.line(f"{times:5}  {limit.name}")


def pytest_report_header(config):
    return f"CRDs: {_crds(config) or 'permissive stand-ins, which check no field (see --crds)'}"


@pytest.fixture(scope="session")
def upstream(pytestconfig) -> Path:
    return _folder(pytestconfig, "--upstream") or pytest.skip("needs --upstream DIR")


@pytest.fixture(scope="session")
def crds_dir(pytestconfig) -> Path | None:
    return _crds(pytestconfig)


@pytest.fixture(scope="session")
def real_cloud(pytestconfig) -> bool:
    return pytestconfig.getoption("--cloud") == "real"


def _crds(config):
    upstream = _folder(config, "--upstream")
    return _folder(config, "--crds") or (upstream and upstream / "crds")


def _folder(config, option):
    value = config.getoption(option)
    return (config.invocation_params.dir / value).resolve() if value else None
