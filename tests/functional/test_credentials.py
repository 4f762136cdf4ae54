"""One cluster's credential, against the real Keystone."""

import pytest
import yaml

from magnum_capi import kinds
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.loopback import HttpError
from magnum_capi.spec import names
from tests.support.steps import (
    assert_nothing_left,
    created,
    machine_names,
    release,
    secret,
    turn,
    wait_for_health_reason,
)
from tests.support.waiting import eventually


def in_use(cluster):
    clouds = yaml.safe_load(secret(cluster, names.CLOUD_SECRET, "clouds.yaml"))
    return clouds["clouds"][names.CLOUD_NAME]["auth"]["application_credential_id"]


def has_tried(cluster, name, credential_id):
    """Whether Flux has finished with a version of the release that names the credential."""
    found = release(cluster, name)
    observed = found["status"]["observedGeneration"] == found["metadata"]["generation"]
    return observed and credential_id in str(found["spec"]["values"])


def rotate(user, cluster):
    user.magnum.request("PATCH", f"/credentials/{cluster.uuid}")


def test_it_changes_hands_dies_and_loses_its_user(tenant, colleague, keystone, admin):
    cluster = created(tenant, node_count=0)
    a_colleague_takes_over(cluster, colleague, keystone, admin)
    health_names_a_dead_credential_and_a_rotation_mends_it(cluster, colleague, keystone)
    a_members_delete_replaces_a_dead_credential(cluster, colleague, keystone, admin)


def a_colleague_takes_over(cluster, colleague, keystone, admin):
    """The old credential outlives its last use."""
    tenant = cluster.user
    old, nodes = in_use(cluster), machine_names(cluster)
    with pytest.raises(HttpError):
        rotate(admin, cluster)
    turn(cluster, Knob.RELEASE_ERROR.narrowed("openstack-cinder-csi"), "timed out")
    wait_for_health_reason(cluster, "addon/cinder-csi", "timed out")

    rotate(colleague, cluster)
    [new] = keystone.credentials(colleague)
    assert in_use(cluster) == new["id"]
    assert {role["name"] for role in new["roles"]} <= {"member", "load-balancer_member", "reader"}
    eventually(lambda: has_tried(cluster, "cloud-controller", new["id"]), cluster.describe)
    eventually(lambda: has_tried(cluster, "cinder-csi", new["id"]), cluster.describe)
    # Only the failing release now stands between these polls and the revocation.
    cluster.wait_for_polls(2)
    assert [each["id"] for each in keystone.credentials(tenant)] == [old]

    turn(cluster, Knob.RELEASE_ERROR.narrowed("openstack-cinder-csi"), None)
    eventually(lambda: keystone.credentials(tenant) == [], cluster.describe)
    assert (cluster.show()["user_id"], machine_names(cluster)) == (colleague.user_id, nodes)


def health_names_a_dead_credential_and_a_rotation_mends_it(cluster, owner, keystone):
    dead = in_use(cluster)
    keystone.delete_credential(owner, dead)
    # The simulated CAPO notices only when its own token runs out.
    eventually(
        lambda: (
            cluster.resize(cluster.nodegroup()["node_count"] + 1)
            or cluster.wait_for_polls()
            or "credential" in cluster.show()["health_status_reason"]
        )
    )
    assert wait_for_health_reason(cluster, "credential", dead) == "UNHEALTHY"
    rotate(cluster.user, cluster)
    cluster.wait_for("UPDATE_COMPLETE")
    cluster.wait_for_health("HEALTHY")


def a_members_delete_replaces_a_dead_credential(cluster, colleague, keystone, admin):
    """An admin's cannot."""
    uuid = cluster.uuid
    keystone.delete_user(cluster.user)
    cluster = colleague.cluster(uuid)
    admin.cluster(uuid).delete()
    reason = cluster.wait_for("DELETE_FAILED")["status_reason"]
    assert f"A member of project {colleague.project_id} must repeat the delete" in reason
    assert "deletionTimestamp" not in cluster.objects(kinds.CLUSTER)[0]["metadata"]

    cluster.delete()
    cluster.wait_until_gone()
    assert_nothing_left(cluster, keystone)
