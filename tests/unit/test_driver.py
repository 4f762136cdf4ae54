import logging
import subprocess
import sys
from types import SimpleNamespace

import oslo_messaging
import pytest
from magnum.common import exception
from magnum.common.context import make_admin_context
from oslo_config import cfg

from magnum_capi import conf, driver
from magnum_capi.errors import InvalidInput, Unavailable


@pytest.fixture
def distros():
    yield lambda: [each["os"] for each in driver.Driver().provides]
    conf.CONF.clear_override("os_distros", conf.GROUP)


def test_it_claims_ubuntu_only_while_it_is_alone(distros, monkeypatch):
    monkeypatch.setattr(driver, "other_drivers", list)
    own = ["ubuntu-magnum-capi", "debian-magnum-capi", "rockylinux-magnum-capi"]
    assert distros() == [*own, "ubuntu"]
    monkeypatch.setattr(driver, "other_drivers", lambda: ["k8s_capi_helm_v1"])
    assert distros() == own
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


def test_the_settings_follow_an_override_and_a_reload(tmp_path, monkeypatch):
    monkeypatch.setattr(conf, "CONF", options := cfg.ConfigOpts())
    options.register_opts(conf.OPTIONS, conf.GROUP)
    (file := tmp_path / "magnum.conf").write_text("[magnum_capi]\nkube_timeout = 1\n")
    options([], default_config_files=[str(file)], default_config_dirs=[])
    seen = [conf.settings().kube_timeout]
    file.write_text("[magnum_capi]\nkube_timeout = 2\n")
    options.reload_config_files()
    seen.append(conf.settings().kube_timeout)
    options.set_override("kube_timeout", 3, conf.GROUP)
    assert [*seen, conf.settings().kube_timeout] == [1, 2, 3]


@pytest.mark.parametrize(
    ("wrapper", "error", "received", "tracebacks"),
    [
        ("_reported", InvalidInput, InvalidInput, 0),
        ("_as_not_supported", InvalidInput, exception.NotSupported, 0),
        ("_reported", Unavailable, Unavailable, 1),
    ],
)
def test_a_refusal_reaches_the_caller_and_logs_no_traceback(
    caplog, wrapper, error, received, tracebacks
):
    class Endpoint:
        def ask(self, context):
            with getattr(driver, wrapper)(make_admin_context(), SimpleNamespace(uuid="u")):
                raise error("Use 100% less")

    transport = oslo_messaging.get_rpc_transport(cfg.ConfigOpts(), "fake:/")
    target = oslo_messaging.Target(topic="conductor", server="one")
    server = oslo_messaging.get_rpc_server(transport, target, [Endpoint()])
    server.start()
    try:
        with pytest.raises(received, match="Use 100% less") as raised:
            oslo_messaging.get_rpc_client(transport, target).call({}, "ask")
    finally:
        server.stop()
        server.wait()
    assert raised.type is received
    assert sum(each.levelno >= logging.ERROR for each in caplog.records) == tracebacks
