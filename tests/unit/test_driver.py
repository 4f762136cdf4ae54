import subprocess
import sys

import pytest
from magnum.common import exception

from magnum_capi import conf, driver


@pytest.fixture
def distros():
    yield lambda: [each["os"] for each in driver.Driver().provides]
    conf.CONF.clear_override("os_distros", conf.GROUP)


def test_it_claims_ubuntu_only_while_it_is_alone(distros, monkeypatch):
    monkeypatch.setattr(driver, "other_drivers", list)
    assert distros() == ["ubuntu-magnum-capi", "ubuntu"]
    monkeypatch.setattr(driver, "other_drivers", lambda: ["k8s_capi_helm_v1"])
    assert distros() == ["ubuntu-magnum-capi"]
    conf.CONF.set_override("os_distros", ["debian"], conf.GROUP)
    assert distros() == ["debian"]


@pytest.mark.parametrize("verb", ["create", "update", "delete"])
def test_federation_is_not_supported(verb):
    with pytest.raises(exception.NotSupported, match="Federation"):
        getattr(driver.Driver(), f"{verb}_federation")(None, None)


def test_loading_it_imports_no_kubernetes_client():
    program = (
        "import sys; from magnum_capi.driver import Driver; Driver().provides; "
        "print(sorted({'kubernetes', 'pykube'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
