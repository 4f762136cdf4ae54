"""New nodes keep a share for the system, and all that is sized by a node knows of it."""

import dataclasses
import json

import pytest

from magnum_capi.spec.annotations import CAPACITY_PREFIX
from magnum_capi.spec.catalog import Flavor
from magnum_capi.spec.model import Baseline
from tests.support.planning import CATALOG, leaves, plan

SCALED = {"auto_scaling_enabled": "true", "max_node_count": "5", "spare_nodes": "1"}


class Sized(type(CATALOG)):
    """A flavor called 4x8192 has those CPUs and MiB."""

    def flavor(self, reference, source):
        sizes = map(int, reference.split("x")) if "x" in reference else (2, 4096)
        return Flavor(reference, reference, *sizes, 40)


def reservations(planned, kind):
    found = (leaf for leaf in leaves(planned.objects(kind)) if "kube-reserved.value" in leaf)
    return [leaf.partition("=")[2] for leaf in found]


def offered(deployment):
    marks = deployment["metadata"]["annotations"]
    return marks[f"{CAPACITY_PREFIX}cpu"], marks[f"{CAPACITY_PREFIX}memory"]


@pytest.mark.parametrize(
    ("flavor", "kept", "left"),
    [
        ("1x1024", "cpu=60m,memory=256Mi", ("940m", "548Mi")),
        ("2x4096", "cpu=70m,memory=665Mi", ("1930m", "3150Mi")),
        ("8x32768", "cpu=92m,memory=2221Mi", ("7908m", "29692Mi")),
        ("64x262144", "cpu=232m,memory=6809Mi", ("63768m", "249893Mi")),
    ],
)
def test_the_kubelet_the_autoscaler_and_a_spare_agree(flavor, kept, left):
    planned = plan(SCALED, catalog=Sized())
    planned = planned.with_group(
        flavor_id=flavor, max_node_count=3, labels=SCALED | {"spare_nodes": "2"}
    )
    assert reservations(planned, "KubeadmConfigTemplate")[-1] == kept
    assert offered(planned.last("MachineDeployment")) == left
    [spares] = (each for each in planned.objects("ConfigMap") if "spares.json" in each["data"])
    [pod] = json.loads(spares["data"]["spares.json"])[-1]["spec"]["template"]["spec"]["containers"]
    for resource, room in zip(("cpu", "memory"), left, strict=True):
        asked = pod["resources"]["limits"][resource]
        assert 0.5 < int(asked.rstrip("mMi")) / int(room.rstrip("mMi")) <= 0.85


def test_each_flavor_of_a_group_and_the_control_plane_have_their_own():
    planned = plan(SCALED | {"fallback_flavors": "8x32768"}, catalog=Sized())
    small, large = "cpu=70m,memory=665Mi", "cpu=92m,memory=2221Mi"
    assert reservations(planned, "KubeadmConfigTemplate") == [small, large]
    assert reservations(planned, "KubeadmControlPlane") == [small, small]


def test_a_cluster_of_an_earlier_driver_stays_as_it_is():
    planned = plan(SCALED)
    old = dict.fromkeys(("worker_baseline", "control_plane_baseline"), Baseline())
    host = dataclasses.replace(planned.record.cluster.host, **old)
    cluster = dataclasses.replace(planned.record.cluster, host=host)
    planned.record = dataclasses.replace(planned.record, cluster=cluster)
    assert reservations(planned, None) == []
    assert offered(planned.last("MachineDeployment")) == ("2", "4096Mi")
