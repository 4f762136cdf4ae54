"""The add-ons' real charts. ``magnum-capi images`` lists them; unpack each into --charts."""

import pytest

from tests.support.helm import Helm


@pytest.fixture(scope="session")
def helm(pytestconfig):
    charts = pytestconfig.getoption("--charts")
    if not (charts and charts.is_dir()):
        pytest.exit("Give --charts=DIR, a folder of unpacked charts.", pytest.ExitCode.USAGE_ERROR)
    return Helm(charts.absolute())
