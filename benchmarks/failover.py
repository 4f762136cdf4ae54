"""How long pods wait for another group when Nova has no host for one, with failover and without.

Give it the folder of a running ``magnum-capi sandbox up --cloud real --controllers DIR``.
"""

import argparse
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

from magnum_capi import kinds
from magnum_capi.objects.raw import conditions_of, dig, time_of
from magnum_capi.sandbox import accounts
from magnum_capi.sandbox.stack import Sandbox
from tests.support.inventory import listed
from tests.support.projects import new_tenant
from tests.support.real_cluster import Workload
from tests.support.waiting import eventually

PATIENCE = 1800


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sandbox", type=Path)
    sandbox = Sandbox(parser.parse_args().sandbox)
    flavor = _flavor_without_hosts(sandbox)
    with ThreadPoolExecutor() as pool:
        on, off = pool.map(lambda switch: _delay(sandbox, flavor, switch), ("true", "false"))
    print(f"From the refusal to a request for another flavor: {on:.0f} s with failover,")
    print(f"{off:.0f} s without, which is {off / max(on, 1):.0f} times as long (target: 20).")


def _flavor_without_hosts(sandbox: Sandbox) -> str:
    operator, name = sandbox.cloud(accounts.ADMIN), f"full-{uuid.uuid4().hex[:6]}"
    fields = {"id": name, "name": name, "vcpus": 2, "ram": 4096, "disk": 40}
    operator.request("compute", "POST", "/flavors", {"flavor": fields})
    specs = {"extra_specs": {"trait:HW_CPU_X86_AVX512F": "required"}}
    operator.request("compute", "POST", f"/flavors/{name}/os-extra_specs", specs)
    return name


def _delay(sandbox: Sandbox, flavor: str, failover: str) -> float:
    """By the clocks of CAPO and Nova, which count whole seconds."""
    labels = {"auto_scaling_enabled": "true", "autoscaler_failover_enabled": failover}
    with new_tenant(sandbox) as tenant, tempfile.TemporaryDirectory() as folder:
        cluster = tenant.create_cluster("k8s-1.34", node_count=0, labels=labels)
        cluster.wait_for("CREATE_COMPLETE", timeout=PATIENCE)
        preferred = labels | {"autoscaler_priority": "10"}
        cluster.create_nodegroup(
            "first", node_count=0, max_node_count=2, flavor_id=flavor, labels=preferred
        )
        cluster.wait_for("CREATE_COMPLETE", "first", PATIENCE)
        workload = Workload(cluster, Path(folder))
        name = cluster.machine_deployment("first")["metadata"]["name"]
        for config_map in ("cluster-autoscaler-priority-expander", "cluster-autoscaler-status"):
            eventually(lambda each=config_map: name in workload.config_map(each), timeout=PATIENCE)
        workload.wait_for_scans(3)
        workload.start("web", 1)

        def refused_at() -> float:
            servers = cluster.objects(kinds.OPENSTACK_SERVER)
            failed = (s for s in servers if dig(s, "status", "instanceState") == "ERROR")
            times = (conditions_of(s)["InstanceReady"]["lastTransitionTime"] for s in failed)
            return min(map(time_of, times), default=0)

        deadline = time.monotonic() + PATIENCE
        # The refused server is withdrawn within a second or two.
        while not (refusal := refused_at()) and time.monotonic() < deadline:
            time.sleep(0.1)
        while time.monotonic() < deadline:
            for server in listed(tenant, "servers"):
                if "default-worker" in server["name"]:
                    return datetime.fromisoformat(server["created"]).timestamp() - refusal
            time.sleep(10)
        raise TimeoutError(cluster.describe())


if __name__ == "__main__":
    main()
