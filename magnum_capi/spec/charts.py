"""The charts that the driver knows, and the version of each for a Kubernetes minor."""

from collections.abc import Mapping
from dataclasses import dataclass

CALICO = "calico"
CALICO_CRDS = "calico-crds"
CLOUD_CONTROLLER = "cloud-controller"
CINDER_CSI = "cinder-csi"


@dataclass(frozen=True, slots=True)
class Chart:
    chart: str
    source: str  # a HelmRepository of etc/management.yaml
    namespace: str
    versions: Mapping[int, str]


def _from_1_31(*versions: str) -> Mapping[int, str]:
    return dict(enumerate(versions, start=31))


# A CNI moves by at most one of its own minors per Kubernetes minor, since Cilium can skip none.
BUILT_IN: Mapping[str, Chart] = {
    CALICO: Chart(
        "tigera-operator",
        "calico",
        "tigera-operator",
        _from_1_31("v3.30.7", "v3.31.6", "v3.31.6", "v3.31.6", "v3.31.6", "v3.32.1"),
    ),
    "cilium": Chart(
        "cilium",
        "cilium",
        "kube-system",
        _from_1_31("1.18.12", "1.19.6", "1.19.6", "1.19.6", "1.19.6", "1.20.0"),
    ),
    "flannel": Chart("flannel", "flannel", "kube-flannel", _from_1_31(*["v0.28.9"] * 6)),
    CLOUD_CONTROLLER: Chart(
        "openstack-cloud-controller-manager",
        "cloud-provider-openstack",
        "kube-system",
        _from_1_31("2.31.3", "2.32.0", "2.33.1", "2.34.2", "2.35.0", "2.36.0"),
    ),
    CINDER_CSI: Chart(
        "openstack-cinder-csi",
        "cloud-provider-openstack",
        "kube-system",
        _from_1_31("2.31.7", "2.32.2", "2.33.1", "2.34.3", "2.35.0", "2.36.0"),
    ),
}
