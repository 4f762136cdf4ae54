"""With Magnum's stock intervals, the driver acts between two polls."""

import pytest

from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.spec.annotations import MAX_SIZE
from tests.support.logs import MagnumLog
from tests.support.steps import bounds, turn
from tests.support.waiting import eventually

AUTOSCALED = {"auto_scaling_enabled": "true", "min_node_count": "1", "max_node_count": "5"}


@pytest.mark.private_sandbox(config={"kubernetes.health_polling_interval": "60"})
def test_count_and_bound_settle_with_no_poll_in_between(tenant, sandbox):
    cluster = tenant.create_cluster(labels=AUTOSCALED)
    cluster.wait_for("CREATE_COMPLETE")

    def polls_during(count):
        log = MagnumLog(sandbox)
        turn(cluster, Knob.DEMAND, str(count), cluster.machine_deployment())
        eventually(lambda: cluster.nodegroup()["node_count"] == count, cluster.describe)
        damage = {"metadata": {"annotations": {MAX_SIZE: "many"}}}
        cluster.kube.patch(cluster.machine_deployment(), damage)
        eventually(lambda: bounds(cluster) == ("1", "5"), cluster.describe)
        return [line for line in log.lines() if f"status for cluster {cluster.uuid}" in line]

    # A tick may happen to fall into one try.
    assert any(polls_during(count) == [] for count in (2, 3, 4))
