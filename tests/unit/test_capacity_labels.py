"""What the labels for zones, fallbacks and spares render, and what nodes need of a quota."""

import dataclasses
import json

import pytest

from magnum_capi.cli.example import identifier
from magnum_capi.errors import InvalidInput
from magnum_capi.spec import annotations, placements, quota
from magnum_capi.spec.catalog import Flavor
from magnum_capi.status import outcome
from tests.support.planning import CATALOG, leaves, plan

ON = {"auto_scaling_enabled": "true", "min_node_count": "0", "max_node_count": "6"}
SIZES = {"m1.large": (4, 8192, 80), "gpu": (8, 32768, 100), "diskless": (2, 4096, 0)}


@dataclasses.dataclass(frozen=True)
class Cloud(type(CATALOG)):
    def flavor(self, reference, source):
        specs = {"resources:VGPU": "2"} if reference == "gpu" else {}
        return Flavor(identifier(reference), reference, *SIZES.get(reference, (2, 4096, 40)), specs)


CLOUD = Cloud(zone_names=("nova", "az1", "DC2"), volume_zone_names=("nova", "az1"))


def planned(count=0, **labels):
    return plan(ON | labels, count, catalog=CLOUD)


def hints(deployment):
    marks = deployment["metadata"]["annotations"]
    return {key.removeprefix(annotations.CAPACITY_PREFIX): value for key, value in marks.items()}


def placeholders(cluster):
    [payload] = [each for each in cluster.objects("ConfigMap") if "spares.json" in each["data"]]
    return json.loads(payload["data"]["spares.json"])


def notices(cluster):
    return " ".join(outcome.notices(cluster.record, cluster.rows))


def test_each_placement_tells_the_autoscaler_its_own_zone_and_size():
    cluster = planned(availability_zones="AZ1, dc2", fallback_flavors="gpu m1.medium")
    found = cluster.objects("MachineDeployment")
    zones = [each["spec"]["template"]["spec"]["failureDomain"] for each in found]
    assert zones == ["az1", "DC2", "az1", "DC2"]
    for zone, each in zip(zones, found, strict=True):
        assert f"topology.cinder.csi.openstack.org/zone={zone}" in hints(each)["labels"]
    assert [(hints(each)["cpu"], hints(each).get("gpu-count")) for each in found] == [
        *[("1930m", None)] * 2,
        *[("7908m", "2")] * 2,
    ]
    templates = cluster.objects("OpenStackMachineTemplate")[1:]
    flavors = [each["spec"]["template"]["spec"]["flavorID"] for each in templates]
    assert flavors == [*[identifier("m1.medium")] * 2, *[identifier("gpu")] * 2]


def test_volumes_follow_only_the_zones_that_cinder_has():
    cluster = planned(availability_zones="az1 DC2", boot_volume_size="20")
    templates = cluster.objects("OpenStackMachineTemplate")[1:]
    follow = [any(leaf.endswith("from=Machine") for leaf in leaves(each)) for each in templates]
    assert follow == [True, False]


def test_a_priority_covers_every_placement():
    cluster = planned(availability_zones="az1 DC2", autoscaler_priority="5")
    text = json.dumps(cluster.objects("ConfigMap"))
    assert all(f"/{d['metadata']['name']}$" in text for d in cluster.objects("MachineDeployment"))


def test_the_clusters_values_are_for_the_default_worker_alone():
    cluster = planned(availability_zones="az1 DC2", spare_nodes="1").with_group("copy")
    quoted = {**cluster.row.labels, "availability_zones": "'az1 DC2'"}
    cluster = cluster.with_group("own", labels=quoted)
    found = {g.name: (len(g.placements), g.scaling.spares) for g in cluster.record.groups}
    assert found == {
        "default-master": (1, 0),
        "default-worker": (2, 1),
        "copy": (1, 0),
        "own": (2, 0),
    }
    assert "Node group copy: Label availability_zones has the cluster's value" in notices(cluster)


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        ({"availability_zones": "az1 DC2", "max_node_count": "1"}, "Use at least 2, or fewer"),
        ({"availability_zones": "az1 DC2", "server_group_policies": "affinity"}, "on one host"),
        ({"fallback_flavors": "diskless"}, "'diskless' has no disk"),
        ({"fallback_flavors": "gpu", "machine_pool": "true"}, "A MachinePool has one zone"),
    ],
)
def test_what_cannot_work_is_refused(labels, words):
    with pytest.raises(InvalidInput, match=words):
        planned(**labels)


def test_a_cluster_has_a_limit_that_plain_groups_do_not_count_against():
    [wide] = planned(availability_zones="nova az1 DC2", fallback_flavors="a b c").record.workers
    [plain] = planned().record.workers
    placements.check_cluster([*[wide] * 5, *[plain] * 99])
    with pytest.raises(InvalidInput, match="72 pairs of zone and flavor, and the limit is 60"):
        placements.check_cluster([wide] * 6)


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        ({"auto_scaling_enabled": "false", "spare_nodes": "1"}, "spare_nodes has no effect while"),
        ({"autoscaler_schedule": "0-24 min 7"}, "only to the maximum, 6"),
        ({"fallback_flavors": "gpu", "autoscaler_failover_enabled": "no"}, "no effect without"),
    ],
)
def test_a_label_that_does_less_than_it_says_gets_a_notice(labels, words):
    assert words in notices(planned(**labels))


def test_a_placeholder_takes_most_of_a_node_of_its_own_group():
    taint = {"key": "gpu", "value": "yes", "effect": "NoSchedule"}
    cluster = planned(
        spare_nodes="9", fallback_flavors="m1.large", container_infra_prefix="r.example"
    )
    cluster = cluster.with_group(
        "GPU nodes",
        flavor_id="gpu",
        max_node_count=2,
        node_taints=[taint],
        labels={"spare_nodes": "1"},
    )
    priority, *found = placeholders(cluster)
    gpu, default = (each["spec"]["template"]["spec"] for each in found)
    assert (priority["value"], [each["spec"]["replicas"] for each in found]) == (-10, [1, 6])
    assert default["containers"][0]["resources"]["limits"] == {"cpu": "1180m", "memory": "1732Mi"}
    assert default["containers"][0]["image"] == "r.example/pause:3.10"
    assert default["nodeSelector"] == {"magnum.openstack.org/nodegroup": "default-worker"}
    assert gpu["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] == "2"
    assert gpu["tolerations"] == [{"key": "gpu", "operator": "Exists", "effect": "NoSchedule"}]


def test_a_node_needs_its_volumes_by_type_and_its_ports():
    labels = {"boot_volume_size": "30", "boot_volume_type": "ssd", "extra_network_names": "a"}
    [group] = plan(labels, docker_volume_size=5).record.workers
    servers = {"instances": 2, "cores": 4, "ram": 8192, "ports": 4}
    volumes = {"volumes": 4, "gigabytes": 70, "volumes_ssd": 2, "gigabytes_ssd": 60}
    assert quota.of_growth(group, 2) == servers | volumes | {"per_volume_gigabytes": 30}


@pytest.mark.parametrize(
    ("flavors", "surge", "cores"),
    [
        (("m1.medium", "m1.medium"), 1, 2),
        (("m1.medium", "m1.medium"), 9, 6),
        (("m1.medium", "m1.large"), 1, 8),
        (("m1.large", "m1.medium"), 1, 2),
    ],
)
def test_a_rollout_of_three_nodes_needs_its_surge_and_what_they_grow_by(flavors, surge, cores):
    old, new = (planned().with_group(flavor_id=each).record.workers[-1] for each in flavors)
    new = dataclasses.replace(new, care=dataclasses.replace(new.care, max_surge=surge))
    assert quota.of_rollout([(old, new, 3)])["cores"] == cores
