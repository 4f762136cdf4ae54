"""What the cloud refuses reaches ``openstack coe cluster show``, and the group recovers alone."""

import pytest

from magnum_capi.sandbox.controllers.knobs import Knob
from tests.support.cloud import Cloud
from tests.support.openstack_shell import Shell, wait_until_shown
from tests.support.steps import AUTOSCALED, created, turn, wait_for_count

# Without healing, only the driver can give a refused machine another try. A hold would take 5m.
LABELS = {**AUTOSCALED, "auto_healing_enabled": "false", "autoscaler_failover_enabled": "false"}
REFUSALS = {
    Knob.SERVER_ERROR: "Quota exceeded for instances: Requested 1, but already used 2 of 2",
    Knob.SERVER_FAULT: "No valid host was found",
}


@pytest.mark.parametrize("knob", REFUSALS)
def test_a_refusal_is_shown_and_the_group_recovers(tenant, knob):
    cluster = created(tenant, labels=LABELS)
    turn(cluster, knob, REFUSALS[knob])
    turn(cluster, Knob.DEMAND, "2")
    with Shell(tenant) as shell:
        shown = wait_until_shown(shell, cluster, REFUSALS[knob])
    assert shown["health_status"] == "UNHEALTHY"
    turn(cluster, knob, None)
    wait_for_count(cluster, 2)
    assert REFUSALS[knob] not in str(cluster.wait_for_health("HEALTHY"))
    assert Cloud(tenant).request("compute", "GET", "/servers/detail")["servers"] == []
