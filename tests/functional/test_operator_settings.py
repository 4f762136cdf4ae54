"""An operator's conductor: own templates, and Magnum's stock log and polls."""

import re

import pytest

from magnum_capi import kinds
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.spec.annotations import MAX_SIZE
from tests.support.logs import MagnumLog
from tests.support.private_sandbox import SITE
from tests.support.steps import AUTOSCALED, bounds, created, turn
from tests.support.waiting import eventually


@pytest.mark.private_sandbox(config=SITE)
def test_own_templates_the_stock_log_and_the_watch(sandbox, tenant):
    log = MagnumLog(sandbox)
    cluster = created(tenant, labels=AUTOSCALED)

    account = cluster.kube.get(kinds.SERVICE_ACCOUNT, cluster.namespace, "cluster-autoscaler")
    assert account["imagePullSecrets"] == [{"name": cluster.names.cluster}]

    def request_ids(text):
        lines = [line for line in log.lines() if text in line and cluster.uuid in line]
        return {match[0] for line in lines if (match := re.search(r"req-[-0-9a-f]{36}", line))}

    # Only a health poll or the watch looks at a settled cluster.
    by_status_poll = request_ids("Created ServiceAccount")
    cluster.kube.delete(account)
    by_health_poll = eventually(lambda: request_ids("Created ServiceAccount") - by_status_poll)
    by_operation = request_ids("Handled cluster_create")
    assert len(by_operation) == len(by_status_poll) == len(by_health_poll) == 1
    assert request_ids("Created Namespace") == by_operation != by_status_poll

    # Also the lines that do not name a cluster themselves, such as the cloud's requests.
    own = [line for line in log.lines() if re.search(r" [A-Z]+ magnum_capi\.(?!kube\.)", line)]
    assert any("magnum_capi.cloud.client" in line and cluster.uuid in line for line in own)
    tagged = re.compile(r"\[\S+ req-[-0-9a-f]{36} .*\] \[instance: [-0-9a-f]{36}\] ")
    assert [line for line in own if not tagged.search(line)] == []

    def polls_during(count):
        log = MagnumLog(sandbox)
        turn(cluster, Knob.DEMAND, str(count), cluster.machine_deployment())
        eventually(lambda: cluster.nodegroup()["node_count"] == count, cluster.describe)
        damage = {"metadata": {"annotations": {MAX_SIZE: "many"}}}
        cluster.kube.patch(cluster.machine_deployment(), damage)
        eventually(lambda: bounds(cluster) == ("1", "5"), cluster.describe)
        return [line for line in log.lines() if f"status for cluster {cluster.uuid}" in line]

    # A count and a bound settle with no poll in between. A tick may happen to fall into one try.
    assert any(polls_during(count) == [] for count in (2, 3, 4))
