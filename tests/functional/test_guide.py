"""The tenant's guide is true: its commands run, in order, with the real client."""

import re
import shlex
from pathlib import Path

import pytest
from magnum.objects import NodeGroup

from tests.support.logs import MagnumLog
from tests.support.steps import bounds, replicas
from tests.support.waiting import eventually

GUIDE = Path(__file__).parents[2] / "docs" / "tenants" / "autoscaling.rst"


@pytest.mark.skipif("node_taints" not in NodeGroup.fields, reason="the guide is for Magnum 23")
def test_every_command_of_the_autoscaling_guide(tenant, sandbox):
    text = GUIDE.read_text().replace("\\\n", "")
    create, *middle, delete = map(shlex.split, re.findall(r"\$ openstack (.*)", text))
    tenant.openstack(*create)
    cluster = tenant.cluster("shop")
    cluster.wait_for("CREATE_COMPLETE")
    for command in middle:
        log = MagnumLog(sandbox)
        printed = tenant.openstack(*command)
        if command[2] == "show":
            assert all(command[i + 1] in printed for i, word in enumerate(command) if word == "-c")
        else:
            log.wait_until_handled(cluster.uuid, f"{command[1]}_{command[2]}")
            assert not cluster.wait_for("UPDATE_COMPLETE")["status_reason"], command
    assert (replicas(cluster), bounds(cluster), bounds(cluster, "gpu")) == (
        6,
        ("1", "9"),
        ("0", "3"),
    )
    eventually(lambda: cluster.nodegroup("cheap") is None)
    tenant.openstack(*delete)
    cluster.wait_until_gone()
