"""The management client against a server that misbehaves, and kubeconfigs as people write them."""

import codecs
import tempfile
import time
from pathlib import Path

import pytest

from magnum_capi import retries
from magnum_capi.errors import DriverError, Misconfigured, Unavailable
from magnum_capi.kinds import CONFIG_MAP, SECRET
from magnum_capi.kube import kubeconfig
from magnum_capi.kube.client import Client
from magnum_capi.kube.clock import ProcessClock
from magnum_capi.sandbox.loopback import HOST
from magnum_capi.spec.names import Location
from tests.support.fake_api import DRIP_BODY, DRIP_HEADERS, FakeAPI, encoded, hang, reply
from tests.support.objects import labelled

OK = reply(200, {"kind": "ConfigMap"})


@pytest.fixture
def connect(fake, write_kubeconfig):
    return lambda timeout=60: Client(write_kubeconfig(fake.cluster(), fake.user()), timeout)


def get(client):
    return client.get(CONFIG_MAP, "n", "a")


def test_throttling_is_waited_out(fake, connect):
    times = []

    def timed(answer):
        return lambda handler: (times.append(time.monotonic()), answer(handler))

    fake.answers = [timed(reply(429, Retry_After=1)), timed(OK)]
    assert get(connect())
    assert times[1] - times[0] >= 1


def test_the_time_is_taken_from_the_servers_answer(fake, write_kubeconfig):
    fake.answers, clock = [OK], ProcessClock(wall=lambda: time.time() + 3600)
    assert get(Client(write_kubeconfig(fake.cluster(), fake.user()), 60, clock))
    assert clock.now() == pytest.approx(time.time(), abs=600)


def test_a_long_retry_after_ends_the_call(fake, connect):
    fake.answers = [reply(429, Retry_After=3600), OK]
    with pytest.raises(Unavailable):
        get(connect())
    assert len(fake.paths) == 1


def test_retries_are_bounded_and_the_tenant_learns_no_address(fake, connect):
    fake.answers = [reply(500, {"message": f"etcd at {HOST} is down"})]
    with pytest.raises(Unavailable, match="management cluster") as raised:
        get(connect())
    assert len(fake.paths) == retries.ATTEMPTS
    assert HOST in raised.value.operator_text
    assert HOST not in raised.value.tenant_text


def test_a_closed_connection_and_a_garbled_answer_are_tried_again(fake, connect):
    fake.answers = [lambda h: setattr(h, "close_connection", True), reply(200, b"<html>"), OK]
    assert get(connect()) == {"kind": "ConfigMap"}


@pytest.mark.parametrize("answer", [hang, DRIP_HEADERS, DRIP_BODY], ids=["hang", "head", "body"])
def test_a_slow_answer_is_cut_off_on_a_kept_connection_too(fake, connect, answer):
    fake.answers = [OK, answer]
    client = connect(timeout=0.5)
    assert get(client)
    with pytest.raises(Unavailable):
        get(client)


def test_a_redirect_is_not_followed(fake, connect):
    fake.answers = [reply(307, Location=f"{fake.url}/elsewhere"), OK]
    with pytest.raises(Misconfigured):
        get(connect())
    assert len(fake.paths) == 1


def test_a_404_from_a_proxy_is_not_a_missing_object(fake, connect):
    fake.answers = [reply(404, b"no such backend")]
    with pytest.raises(Misconfigured):
        get(connect())


@pytest.mark.parametrize("code", [400, 403, 422])
def test_a_webhooks_refusal_is_quoted_except_for_a_secret(fake, connect, code):
    fake.answers = [reply(code, {"message": 'admission webhook "w" denied the request: hunter2'})]
    for kind in (CONFIG_MAP, SECRET):
        with pytest.raises(DriverError) as raised:
            connect().create(labelled(kind, Location.usual("u"), "a"))
        assert type(raised.value) is DriverError
        texts = (raised.value.tenant_text, raised.value.operator_text)
        assert {"hunter2" in text for text in texts} == {kind == CONFIG_MAP}


def test_calls_share_a_connection_and_the_key_never_reaches_a_file(
    fake, connect, tmp_path, monkeypatch
):
    (scratch := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    client = connect()
    get(client), get(client)
    first, second = fake.requests
    assert first is second and first.certificate
    assert not list(scratch.iterdir())


def test_a_token_renewed_during_a_call_is_used_after_the_401(fake, write_kubeconfig):
    def renew_and_refuse(handler):
        write_kubeconfig(fake.cluster(), {"token": "new"})
        reply(401)(handler)

    fake.answers = [renew_and_refuse, OK]
    assert get(Client(write_kubeconfig(fake.cluster(), {"token": "old"}), 60))
    assert fake.requests[-1].headers["Authorization"] == "Bearer new"


def test_a_renewed_certificate_is_used_and_a_half_written_file_is_not(
    fake, connect, write_kubeconfig, tmp_path
):
    client = connect()
    get(client)
    (tmp_path / "kubeconfig").write_text("clusters: [")
    get(client)
    with FakeAPI(tmp_path / "renewed") as renewed:
        write_kubeconfig(renewed.cluster(), renewed.user())
        get(client)
    assert len(fake.paths) == 2
    assert renewed.requests[0].certificate != fake.requests[0].certificate


def test_only_the_named_ca_is_trusted_unless_told_otherwise(fake, write_kubeconfig, tmp_path):
    with FakeAPI(tmp_path / "other") as other:
        cluster = other.cluster() | {"server": fake.url}
    with pytest.raises(Unavailable) as raised:
        get(Client(write_kubeconfig(cluster, {"token": "t"}), 1))
    assert "CERTIFICATE_VERIFY_FAILED" in raised.value.operator_text
    trusting = {"server": fake.url, "insecure-skip-tls-verify": True}
    with pytest.warns(match="Unverified"):
        assert get(Client(write_kubeconfig(trusting, {"token": "t"}), 60)) == {}


@pytest.mark.parametrize(
    ("mark", "encoding"), [(codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le")]
)
def test_a_kubeconfig_from_windows(fake, write_kubeconfig, mark, encoding):
    path = Path(write_kubeconfig(fake.cluster(), {"token": "t"}))
    path.write_bytes(mark + path.read_text().replace("\n", "\r\n").encode(encoding))
    get(Client(str(path), 60))
    assert fake.requests[0].headers["Authorization"] == "Bearer t"


def test_in_a_pod_the_service_account_is_used(fake, monkeypatch):
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", fake.folder)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", HOST)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(fake.server_port))
    client = Client(None, 60)
    for token in ("first", "second"):
        (fake.folder / "token").write_text(token)
        get(client)
        assert fake.requests[-1].headers["Authorization"] == f"Bearer {token}"


def complaint(path):
    with pytest.raises(Misconfigured) as raised:
        get(Client(path, 60))
    assert raised.value.operator_text.startswith("[magnum_capi] kubeconfig")
    assert "hunter2" not in raised.value.operator_text
    return raised.value.operator_text


def test_outside_a_pod_the_option_is_asked_for(monkeypatch):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    assert "set this option" in complaint(None)


@pytest.mark.parametrize(
    ("user", "cause"),
    [
        ({"exec": {"command": "true"}}, "exec plug-in"),
        ({"auth-provider": {"name": "oidc"}}, "auth-provider plug-in"),
        ({"tokenFile": "absent"}, "absent: No such file"),
        ({"token": "hunter2\nhunter2"}, "line break"),
        ({"client-certificate-data": "hunter2"}, "client-certificate-data is not base64"),
        ({"client-certificate-data": encoded(b"hunter2")}, "certificate or key"),
    ],
)
def test_an_unusable_user_is_explained(fake, write_kubeconfig, user, cause):
    assert cause in complaint(write_kubeconfig(fake.cluster(), user))
    assert not fake.paths


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# hunter2\n", "it is empty"),
        ("a: b\ntoken: hunter2: [", "not valid YAML (line 2)"),
        ("", "it is empty"),
        ("users: [{name: u, user: {token: hunter2}}]", "current-context"),
    ],
)
def test_an_unusable_file_is_explained(tmp_path, text, cause):
    (tmp_path / "kubeconfig").write_text(text)
    assert cause in complaint(str(tmp_path / "kubeconfig"))
