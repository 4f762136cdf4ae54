"""A cluster whose objects are made anew, with new UIDs and no status, by a move or a restore.

tests/functional/test_move.py has the real clusterctl do it.
"""

import copy

import pytest

from magnum_capi import kinds
from magnum_capi.sandbox.controllers.objects import labels, name, uid
from magnum_capi.spec import names
from tests.support.rig.cluster import VERSIONS
from tests.support.rig.looks import assert_healthy, done, nodes, releases, replicas
from tests.support.rig.scenes import CREATED


def carried_by_clusterctl(objects):
    """The Cluster, what has the label, and all that those own."""
    found = [o for o in objects if o["kind"] == "Cluster" or names.MOVE_LABEL in labels(o)]
    for owner in found:
        found += [o for o in objects if o not in found and uid(owner) in owners(o)]
    return found


def owners(obj):
    return [each["uid"] for each in obj["metadata"].get("ownerReferences", ())]


def remake(rig, chosen):
    """A conductor polls after each object, as one that already looks at the new place would."""
    home = rig.cluster.names.namespace
    rig.pause()
    objects = [o for o in rig.api.everything(home) if o["kind"] != kinds.NAMESPACE.name]
    for obj in rig.api.everything(home):
        rig.api.overwrite(obj, None)
    rig.forget_controllers()
    rig.kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": home}})
    new_uids, waiting = {}, copy.deepcopy(chosen(objects))
    # The record first, which is when the driver could take the rest for missing.
    waiting.sort(key=lambda obj: name(obj) != names.RECORD)
    while waiting:
        obj = next(each for each in waiting if new_uids.keys() >= set(owners(each)))
        waiting.remove(obj)
        for owner in obj["metadata"].get("ownerReferences", ()):
            owner["uid"] = new_uids[owner["uid"]]
        old, version = uid(obj), rig.api.version
        new_uids[old] = uid(rig.kube.create(obj))
        rig.poll("health")
        assert rig.api.version == version + 1
    rig.pause(False)
    rig.poll("health")


@pytest.mark.parametrize("chosen", [carried_by_clusterctl, list])
def test_the_driver_goes_on_with_the_same_nodes_and_releases(rig, chosen):
    cluster = rig.start(*CREATED)
    rig.scale(cluster.deployment(), 4)
    rig.settle()
    before = nodes(cluster), copy.deepcopy(releases(cluster)), cluster.row["status"]
    remake(rig, chosen)
    rig.settle()

    after = nodes(cluster), copy.deepcopy(releases(cluster)), cluster.row["status"]
    for found in (before, after):
        del found[1][names.AUTOSCALER]["values"]["podAnnotations"]  # the kubeconfig's version
    assert (after, replicas(cluster)) == (before, 4)
    assert_healthy(cluster)
    namespace = rig.kube.get(kinds.NAMESPACE, None, cluster.names.namespace)
    assert labels(namespace)["pod-security.kubernetes.io/enforce"] == "restricted"
    assert labels(namespace)[names.CLUSTER_UUID_LABEL] == cluster.uuid
    done(cluster.upgrade(VERSIONS[1]))
    done(cluster.delete())
    assert cluster.remains() == []


def test_an_older_credential_gets_the_label_and_keeps_its_content(rig):
    cluster = rig.start(*CREATED)
    secret = rig.kube.get(kinds.SECRET, cluster.names.namespace, names.CLOUD_SECRET)
    rig.kube.patch(secret, {"metadata": {"labels": {names.MOVE_LABEL: None}}})
    assert_healthy(cluster)
    found = rig.kube.get(kinds.SECRET, cluster.names.namespace, names.CLOUD_SECRET)
    assert (labels(found), found["data"]) == (labels(secret), secret["data"])
