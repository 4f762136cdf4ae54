"""The admission policies of management.yaml, as a real API server enforces them."""

import uuid

import pytest

from magnum_capi import kinds
from magnum_capi.errors import DriverError
from magnum_capi.kinds import CONFIG_MAP, NAMESPACE, SECRET, Kind
from magnum_capi.sandbox.loopback import HttpError
from magnum_capi.spec.names import SYSTEM_NAMESPACE, Location
from tests.support.objects import labelled, namespace
from tests.support.waiting import eventually

OUTSIDE = "writes only in the namespaces of its clusters"


def cluster(names):
    return labelled(kinds.CLUSTER, names, names.cluster, spec={"paused": False})


def elsewhere(obj, home):
    return {**obj, "metadata": {**obj["metadata"], "namespace": home}}


def may_delete(admin, names):
    try:
        admin.request("DELETE", f"/api/v1/namespaces/{names.namespace}?dryRun=All")
    except HttpError as error:
        assert (error.status, "A cluster of Magnum is in this" in str(error)) == (403, True)
        return False
    return True


def test_a_namespace_stays_until_its_cluster_has_gone(kube, client, names, new_names):
    admin, obj, foreign = kube.client(), cluster(names), new_names()
    # As clusterctl move makes it.
    admin.patch(namespace(names), {"metadata": {"labels": None}})
    admin.create({**cluster(foreign), "metadata": {"name": "a", "namespace": foreign.namespace}})
    obj["metadata"]["finalizers"] = ["example.invalid/servers"]
    admin.create(obj)
    eventually(lambda: not may_delete(admin, names))
    assert may_delete(admin, foreign)
    assert may_delete(admin, new_names())

    admin.delete(obj)
    assert not may_delete(admin, names)
    with pytest.raises(DriverError, match="A cluster of Magnum"):
        client.delete(NAMESPACE, None, names.namespace)
    admin.patch(obj, {"metadata": {"finalizers": None}})
    eventually(lambda: may_delete(admin, names))


@pytest.fixture
def confined(client, names):
    """The API server takes a moment to load a new policy."""

    def is_refused():
        try:
            client.replace(client.get(NAMESPACE, None, "default"), dry_run=True)
        except DriverError as error:
            return OUTSIDE in str(error)
        return False

    eventually(is_refused)
    return client


@pytest.mark.parametrize("home", ["default", SYSTEM_NAMESPACE])
def test_the_driver_writes_nothing_in_other_namespaces(kube, confined, names, home):
    admin, name = kube.client(), names.cluster
    theirs = admin.create(elsewhere(labelled(CONFIG_MAP, names, name), home))
    for write in (
        lambda: confined.create(elsewhere(labelled(CONFIG_MAP, names, f"{name}-2"), home)),
        lambda: confined.create(elsewhere(labelled(SECRET, names, names.resource_set), home)),
        lambda: confined.replace({**theirs, "data": {"k": "v"}}),
        lambda: confined.delete(CONFIG_MAP, home, name),
    ):
        with pytest.raises(DriverError, match="refused"):
            write()
    assert admin.get(CONFIG_MAP, home, name) == theirs
    admin.delete(theirs)


@pytest.mark.parametrize("name", ["magnum-system", f"magnum-{uuid.UUID(int=1).hex}"])
def test_nor_does_it_make_or_delete_them(kube, confined, name):
    """These are the names that the other drivers use."""
    obj = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
    with pytest.raises(DriverError, match=OUTSIDE):
        confined.create(obj)
    kube.client().create(obj)
    with pytest.raises(DriverError, match=OUTSIDE):
        confined.delete(NAMESPACE, None, name)
    kube.client().delete(obj)


def test_it_makes_its_own_namespace_and_the_payload_of_a_resource_set(confined):
    names = Location.usual(str(uuid.uuid4()))
    payload = elsewhere(labelled(CONFIG_MAP, names, names.resource_set), "default")
    for obj in (payload, namespace(names)):
        kind, metadata = Kind.of(obj), confined.replace(confined.create(obj))["metadata"]
        confined.delete(kind, metadata.get("namespace"), metadata["name"])
        left = confined.get(kind, metadata.get("namespace"), metadata["name"])
        assert not left or left["metadata"]["deletionTimestamp"]
