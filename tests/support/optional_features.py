"""What an operator sets up for MachinePools, and for the autoscaler by ClusterResourceSet."""

import contextlib
from importlib import resources

import yaml

from magnum_capi import kinds
from magnum_capi.kinds import Kind
from magnum_capi.sandbox import crds
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.kube_client import path_of
from magnum_capi.spec import names
from tests.support.waiting import eventually

ETC = resources.files("magnum_capi.etc")
POOL_TEMPLATE = str(ETC / "machine-pool-template.sample")
PROVIDER_POOL = Kind("infrastructure.cluster.x-k8s.io/v1beta1", "ExampleMachinePool")
HOME, MANAGEMENT = "capi", "management"
# One config for both, since each further one costs a restart.
BOTH_ON = {
    "magnum_capi.machine_pool_template": POOL_TEMPLATE,
    "magnum_capi.autoscaler_delivery": "resource_set",
    "magnum_capi.management_cluster": f"{HOME}/{MANAGEMENT}",
}


@contextlib.contextmanager
def set_up(kube):
    """The rights go again afterwards, so that no other test leans on them."""
    if not kube.get(kinds.NAMESPACE, None, HOME):
        kube.create(crds.stand_in(PROVIDER_POOL))
        add_management_cluster(kube)
        eventually(lambda: kube.serves(path_of(PROVIDER_POOL, None)))
    files = ("machine-pools.yaml", "resource-set.yaml")
    texts = [(ETC / file).read_text() for file in files]
    rights = [kube.create(obj) for text in texts for obj in yaml.safe_load_all(text)]
    try:
        yield
    finally:
        for obj in rights:
            kube.delete(obj)


def add_management_cluster(kube):
    kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": HOME}})
    return kube.create(_self_managed_cluster())


def _self_managed_cluster():
    return {
        "apiVersion": kinds.CLUSTER.api_version,
        "kind": kinds.CLUSTER.name,
        "metadata": {
            "name": MANAGEMENT,
            "namespace": HOME,
            "labels": {names.CLUSTER_NAME_LABEL: MANAGEMENT},
            "annotations": {Knob.SELF_MANAGED.key: "true"},
        },
        "spec": {"paused": False},
    }
