"""Which flavors the label autoscaler_flavors gives a group, and what the autoscaler is told."""

import dataclasses
import fnmatch
import json

import pytest

from magnum_capi.cli.example import identifier
from magnum_capi.errors import InvalidInput
from magnum_capi.spec import placements
from magnum_capi.spec.catalog import Flavor
from magnum_capi.spec.group import GroupResolver
from magnum_capi.status import outcome
from tests.support.planning import CATALOG, leaves, plan

GPU = {"resources:VGPU": "1"}
OFFERED = {
    "m1.medium": (2, 4096, 40),
    "m1.xlarge": (8, 16384, 40),
    "m1.large-ssd": (4, 8192, 80),
    "m1.large": (4, 8192, 40),
    "m1.tiny": (1, 512, 40),
    "m1.diskless": (32, 65536, 0),
    "m1.metal": (64, 65536, 40, {"resources:CUSTOM_METAL": "1"}),
    "m1.gpu": (16, 16384, 40, GPU),
    "g1.small": (4, 8192, 40, GPU),
    "r1.large": (4, 32768, 40),
}


@dataclasses.dataclass(frozen=True)
class Cloud(type(CATALOG)):
    offered: tuple = tuple(OFFERED)

    def flavor(self, reference, source):
        return Flavor(identifier(reference), reference, *OFFERED[reference])

    def flavors(self, pattern):
        return tuple(self.flavor(name, "") for name in fnmatch.filter(self.offered, pattern))


def planned(flavors, cloud=None, **labels):
    own = {"auto_scaling_enabled": "true", "max_node_count": "9", "autoscaler_flavors": flavors}
    return plan(own | labels, catalog=cloud or Cloud(zone_names=("az1", "az2", "az3", "az4")))


def names(group):
    return [each.flavor.name for each in group.placements if not each.retired]


@pytest.mark.parametrize(
    ("flavors", "labels", "found"),
    [
        ("m1.*", {}, "m1.large m1.xlarge"),
        ("m1.*", {"boot_volume_size": "20"}, "m1.large m1.xlarge m1.diskless"),
        ("m1.* r1.large, m1.large-ssd", {}, "r1.large m1.large-ssd m1.xlarge"),
        ("?1.large m1.medium", {}, "m1.large r1.large"),
        ("none", {}, ""),
    ],
)
def test_a_pattern_takes_one_flavor_of_each_shape_that_can_be_such_a_node(flavors, labels, found):
    assert names(planned(flavors, **labels).record.workers[0]) == ["m1.medium", *found.split()]


def test_a_group_with_gpus_gets_only_flavors_with_gpus():
    cluster = planned("none").with_group(flavor_id="g1.small", labels={"autoscaler_flavors": "*"})
    assert names(cluster.record.workers[-1]) == ["g1.small", "m1.gpu"]


@pytest.mark.parametrize(
    ("flavors", "labels", "words"),
    [
        ("x1.*", {}, r"no flavor's name matches 'x1\.\*'"),
        ("m1.gpu", {}, "differ in their GPUs"),
        ("m1.diskless", {}, "has no disk"),
        ("m1.*", {"fallback_flavors": "m1.large"}, "exclude each other"),
        ("*", {"availability_zones": "az1 az2 az3 az4"}, "16 pairs.* fewer of m1.medium, m1.large"),
    ],
)
def test_what_cannot_work_is_refused(flavors, labels, words):
    with pytest.raises(InvalidInput, match=words):
        planned(flavors, **labels)


@pytest.mark.parametrize(
    ("flavors", "labels", "words"),
    [
        ("g1.*", {}, "names no flavor that suits the group"),
        ("m1.*", {"auto_scaling_enabled": "false"}, "serves only for failover"),
    ],
)
def test_a_label_that_does_less_than_it_says_gets_a_notice(flavors, labels, words):
    cluster = planned(flavors, **labels)
    assert words in " ".join(outcome.notices(cluster.record, cluster.rows))


def test_a_pattern_is_matched_again_only_when_the_label_changes():
    cluster = planned("*.large", Cloud(offered=("m1.large",)))
    [before] = cluster.record.workers

    def again(cloud, **own):
        resolver = GroupResolver(cluster.record.cluster, cluster.row, cloud, cluster.settings)
        machine = before.node.image, before.node.flavor
        return names(resolver.resolve(cluster.rows[before.uuid], own, *machine, before))

    assert again(Cloud()) == ["m1.medium", "m1.large"]
    assert again(Cloud(offered=())) == ["m1.medium"]
    assert again(Cloud(), autoscaler_flavors="?1.large") == ["m1.medium", "m1.large", "r1.large"]


def test_a_spare_node_is_one_of_the_groups_own_flavor():
    def requests(flavors):
        own = {"spare_nodes": "1", "autoscaler_flavors": flavors}
        cluster = planned("none").with_group(flavor_id="m1.large", max_node_count=4, labels=own)
        [payload] = [c for c in cluster.objects("ConfigMap") if "spares.json" in c["data"]]
        return [
            each for each in leaves(json.loads(payload["data"]["spares.json"])) if "cpu" in each
        ]

    assert requests("m1.medium m1.xlarge") == requests("none") != []


def test_a_group_forgets_retired_placements_only_once_they_are_too_many_and_gone():
    [group] = planned("none").record.workers
    old = [dataclasses.replace(group.placement, name=f"old-{n}", retired=True) for n in range(37)]
    full = dataclasses.replace(group, placements=(group.placement, *old))
    kept = placements.pruned(full, {"old-0"}).placements
    assert kept == (group.placement, old[0], *old[3:])
    with pytest.raises(InvalidInput, match="more than 36 pairs"):
        placements.pruned(full, {each.name for each in old[1:]})


def test_the_autoscaler_reacts_at_once():
    found = {leaf.rpartition(".")[2] for leaf in leaves(planned("none").objects("HelmRelease"))}
    assert {"frequent-loops-enabled=true", "bypassed-scheduler-names=default-scheduler"} <= found
