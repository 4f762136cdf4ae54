"""The management client against a real API server, under the driver's own RBAC."""

import logging
import uuid

import pytest

from magnum_capi import kinds
from magnum_capi.engine.runtime import management
from magnum_capi.errors import Conflict, DriverError, Misconfigured
from magnum_capi.kinds import CONFIG_MAP, NAMESPACE, SECRET, Kind
from magnum_capi.kube import client as client_module
from magnum_capi.kube.client import Client
from magnum_capi.sandbox.management import DRIVER_ACCOUNT
from magnum_capi.spec.names import SYSTEM_NAMESPACE, Location
from tests.support.fake_api import encoded
from tests.support.logs import AuditLog
from tests.support.objects import labelled
from tests.support.waiting import eventually


def test_an_objects_life(client, names):
    made = client.create(labelled(CONFIG_MAP, names, "a", data={"k": "1"}))
    assert made["metadata"]["managedFields"][0]["manager"] == "magnum-capi"
    assert client.get(CONFIG_MAP, names.namespace, "a") == made
    assert client.replace({**made, "data": {"k": "2"}})["data"] == {"k": "2"}
    client.delete(CONFIG_MAP, names.namespace, "a", made["metadata"]["uid"])
    assert client.get(CONFIG_MAP, names.namespace, "a") is None
    client.delete(CONFIG_MAP, names.namespace, "a")


def test_a_namespace_ignores_the_namespace_argument(client, names):
    assert client.get(NAMESPACE, "other", names.namespace)["metadata"]["name"] == names.namespace


def test_a_patch_merges_and_is_guarded(kube, names):
    admin = Client(str(kube.admin_kubeconfig), 60)
    made = admin.create(labelled(CONFIG_MAP, names, "a", data={"keep": "1", "drop": "1"}))
    guard = {"resourceVersion": made["metadata"]["resourceVersion"]}
    change = {"metadata": guard, "data": {"drop": None, "new": "1"}}
    assert admin.patch(CONFIG_MAP, names.namespace, "a", change)["data"].keys() == {"keep", "new"}
    with pytest.raises(Conflict):
        admin.patch(CONFIG_MAP, names.namespace, "a", change)


def test_what_has_changed_or_gone_is_a_conflict(client, names):
    obj = labelled(CONFIG_MAP, names, "a")
    made = client.create(obj)
    client.replace({**made, "data": {"k": "1"}})
    for call in (
        lambda: client.create(obj),
        lambda: client.replace(made),
        lambda: client.replace(labelled(CONFIG_MAP, names, "absent")),
        lambda: client.patch(kinds.MACHINE_DEPLOYMENT, names.namespace, "absent", {}),
        lambda: client.delete(CONFIG_MAP, names.namespace, "a", uid=str(uuid.uuid4())),
        lambda: client.create(labelled(CONFIG_MAP, Location.usual(str(uuid.uuid4())), "a")),
    ):
        with pytest.raises(Conflict):
            call()


def test_a_create_in_a_terminating_namespace_is_a_conflict(client, names):
    holder = labelled(CONFIG_MAP, names, "holder")
    holder["metadata"]["finalizers"] = ["example.org/hold"]
    client.create(holder)
    client.delete(NAMESPACE, None, names.namespace)
    client.delete(NAMESPACE, None, names.namespace)

    def refused():
        try:
            client.create(labelled(CONFIG_MAP, names, str(uuid.uuid4())))
        except Conflict as error:
            return error.operator_text

    assert "being terminated" in eventually(refused)


@pytest.mark.parametrize("name", ["", ".", ".."])
def test_no_name_reaches_a_whole_collection(client, names, name):
    with pytest.raises(ValueError, match="not the name"):
        client.delete(CONFIG_MAP, names.namespace, name)


def test_lists_are_paged_selected_and_can_leave_out_the_data(kube, client, names, monkeypatch):
    monkeypatch.setattr(client_module, "PAGE_SIZE", 2)
    for name in "abcde":
        client.create(labelled(SECRET, names, name, stringData={"k": "v"}))
    audit = AuditLog(kube)
    selector = f"magnum.openstack.org/cluster-uuid={names.uuid}"
    found = client.list(SECRET, None, selector, metadata_only=True)
    assert [(o["kind"], o["metadata"]["name"], "data" in o) for o in found] == [
        ("Secret", name, False) for name in "abcde"
    ]
    eventually(lambda: len(audit.events(verbs=["list"])) >= 3)
    assert all("data" in secret for secret in client.list(SECRET, names.namespace))


def test_an_unknown_field_is_refused_by_name(client, names):
    with pytest.raises(DriverError, match=r'ConfigMap a.*unknown field "date"') as raised:
        client.create(labelled(CONFIG_MAP, names, "a", date={}))
    assert type(raised.value) is DriverError


def test_no_secret_is_echoed_or_logged(kube, client, names, caplog):
    client.request("GET", "/api")  # Older Kubernetes clients turn urllib3's log down as they start.
    for logger in (None, "urllib3"):
        caplog.set_level(logging.DEBUG, logger)
    with pytest.raises(DriverError, match=r"Secret a: Invalid") as raised:
        data = {".dockerconfigjson": encoded(b"hunter2")}
        client.create(
            labelled(SECRET, names, "a", type="kubernetes.io/dockerconfigjson", data=data)
        )
    token = kube.driver_kubeconfig.read_text().split("token: ")[1].strip()
    assert "POST" in caplog.text
    for secret in ("hunter2", encoded(b"hunter2"), token):
        assert secret not in caplog.text + raised.value.operator_text


def test_a_missing_crd_is_named_and_is_not_a_missing_object(kube, names):
    admin = Client(str(kube.admin_kubeconfig), 60)
    for kind in (Kind("absent.example.org/v1", "Thing"), Kind("cluster.x-k8s.io/v9", "Cluster")):
        for call in (admin.get, admin.delete):
            with pytest.raises(Misconfigured, match="management cluster") as raised:
                call(kind, names.namespace, "a")
            assert f"CRD {kind.plural}.{kind.group}" in raised.value.operator_text


def test_a_missing_permission_is_named_for_the_operator_alone(client):
    with pytest.raises(Misconfigured, match="management cluster") as raised:
        client.list(Kind("v1", "Pod"), None)
    assert "may not list pods" in raised.value.operator_text
    assert "pods" not in raised.value.tenant_text


def test_a_raw_request(client):
    review = {"spec": {"resourceAttributes": {"verb": "list", "resource": "secrets"}}}
    path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
    assert client.request("POST", path, review)["status"]["allowed"]
    assert client.request("GET", "/apis/absent.example.org/v1") is None


@pytest.mark.parametrize("renewed", ["kubeconfig", "tokenFile"])
def test_a_renewed_token_is_picked_up(kube, names, write_kubeconfig, tmp_path, renewed):
    def install(token):
        (tmp_path / "token").write_text(f"{token}\r\n")
        user = {"token": token} if renewed == "kubeconfig" else {"tokenFile": "token"}
        cluster = {"server": kube.url, "certificate-authority": str(kube.ca_file)}
        return write_kubeconfig(cluster, user)

    client = Client(install("expired"), 60)
    with pytest.raises(Misconfigured) as raised:
        client.get(NAMESPACE, None, names.namespace)
    assert "[magnum_capi] kubeconfig" in raised.value.operator_text
    install(kube.client().token_for(SYSTEM_NAMESPACE, DRIVER_ACCOUNT))
    assert client.get(NAMESPACE, None, names.namespace)


def test_one_client_until_the_option_changes(kube, configure):
    configure(kubeconfig=str(kube.driver_kubeconfig))
    first = management()
    assert management() is first
    configure(kubeconfig=str(kube.admin_kubeconfig))
    assert management().list(Kind("v1", "Pod"), "default") == []
