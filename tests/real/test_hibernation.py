"""A cluster sleeps and wakes under Cluster API, the autoscaler and the scheduler themselves."""

from magnum_capi import kinds
from magnum_capi.sandbox.controllers.objects import dig
from tests.support.magnum import DEFAULT_WORKER
from tests.support.real_cluster import PATIENCE
from tests.support.steps import machines, wait_for_health_reason
from tests.support.waiting import eventually


def replicas(cluster):
    return sorted(each["spec"]["replicas"] for each in cluster.objects(kinds.MACHINE_DEPLOYMENT))


def test_no_budget_pod_or_restart_keeps_it_awake_and_it_wakes_with_its_counts(
    sandbox, cluster, workload
):
    def command(verb):
        return cluster.user.openstack("coe", "cluster", verb, cluster.uuid)

    def blocked():
        conditions = (dig(m, "status", "conditions") for m in machines(cluster, DEFAULT_WORKER))
        return "disruption budget web" in str(list(conditions))

    fixed = {"auto_scaling_enabled": "false"}
    cluster.create_nodegroup("fixed", node_count=1, flavor_id="m1.medium", labels=fixed)
    cluster.wait_for("CREATE_COMPLETE", "fixed", PATIENCE)
    own = {"magnum.openstack.org/nodegroup": DEFAULT_WORKER}
    workload.start("web", 3, nodeSelector=own)
    workload.wait_until_running("web", 3)
    workload.wait_for_size(3)
    workload.kubectl("create", "pdb", "web", "--selector=app=web", "--min-available=3")

    command("hibernate")
    eventually(blocked, cluster.describe, PATIENCE)
    for group in (DEFAULT_WORKER, "fixed"):
        workload.wait_for_size(0, group)
    cluster.wait_for("UPDATE_COMPLETE", timeout=PATIENCE)

    workload.start("late", 2, nodeSelector=own)
    sandbox.restart_magnum()
    workload.wait_for_scans(3)
    cluster.wait_for_polls(2)
    pending = workload.items("pods", "--selector=app=late", "--field-selector=status.phase=Pending")
    assert (len(pending), replicas(cluster)) == (2, [0, 0])
    assert wait_for_health_reason(cluster, "hibernation", "until it is woken") == "HEALTHY"
    assert cluster.show()["node_count"] == 0

    # With no pod waiting, the autoscaler has no part in what comes back.
    workload.stop_all()
    command("wake")
    eventually(lambda: replicas(cluster) == [1, 3], cluster.describe, PATIENCE)
    workload.start("web", 4, nodeSelector=own)
    workload.wait_until_running("web", 4)
    workload.wait_for_size(4)
    workload.wait_for_size(1, "fixed")
    cluster.wait_for_health("HEALTHY")
