"""CoreDNS and the CNIs. Each CNI moves by at most one of its minors, since Cilium can skip none."""

from magnum_capi.addons.declaration import Core, Declaration, Rewritten, Source, by_minor

# What each minor's kubeadm installs, which the node images hold. Cluster API upgrades CoreDNS only
# to a tag that it is given. It must know that tag, and refuses a lower one than is running.
COREDNS_TAGS = by_minor("v1.11.3", "v1.11.3", "v1.12.0", "v1.12.1", "v1.13.1", "v1.14.2")

# From 3.32 on, Calico's CRDs are a chart of their own, at the same version and source.
CALICO_CRDS, CALICO_CRDS_CHART = "calico-crds", "crd.projectcalico.org.v1"
FIRST_CALICO_WITHOUT_CRDS = (3, 32)

_CALICO = by_minor("v3.30.7", *["v3.31.6"] * 4, "v3.32.1")
CALICO = Declaration(
    name="calico",
    chart="tigera-operator",
    source=Source("calico", "https://docs.tigera.io/calico/charts"),
    namespace="tigera-operator",
    versions=_CALICO,
    images={
        "quay.io/tigera/operator": by_minor("v1.38.13", *["v1.40.13"] * 4, "v1.42.3"),
        "quay.io/calico/apiserver": _CALICO,
        "quay.io/calico/cni": _CALICO,
        "quay.io/calico/kube-controllers": _CALICO,
        "quay.io/calico/node": _CALICO,
        "quay.io/calico/pod2daemon-flexvol": _CALICO,
        "quay.io/calico/typha": _CALICO,
        "quay.io/calico/csi": by_minor("v3.30.7", ""),
        "quay.io/calico/node-driver-registrar": by_minor("v3.30.7", ""),
    },
    switch=Core.NETWORK_DRIVER,
    # The operator writes its defaults into the lists there.
    rewritten=(Rewritten("/spec", {"group": "operator.tigera.io"}),),
)

_CILIUM = by_minor("v1.18.12", *["v1.19.6"] * 4, "v1.20.0")
CILIUM = Declaration(
    name="cilium",
    chart="cilium",
    source=Source("cilium", "https://helm.cilium.io"),
    namespace="kube-system",
    versions={minor: tag.removeprefix("v") for minor, tag in _CILIUM.items()},
    images={
        "quay.io/cilium/cilium": _CILIUM,
        "quay.io/cilium/operator-generic": _CILIUM,
        "quay.io/cilium/cilium-envoy": by_minor(
            *["v1.36.9-1782267392-edeb3f2af56c37c407efa1f63f0b32f595399bbc"] * 5,
            "v1.37.5-1782911245-7cffc778c923f68a77954a53b1a98d6b5353f004",
        ),
    },
    switch=Core.NETWORK_DRIVER,
)

FLANNEL = Declaration(
    name="flannel",
    chart="flannel",
    source=Source("flannel", "https://flannel-io.github.io/flannel"),
    namespace="kube-flannel",
    versions=by_minor("v0.28.9"),
    images={
        "ghcr.io/flannel-io/flannel": by_minor("v0.28.9"),
        "ghcr.io/flannel-io/flannel-cni-plugin": by_minor("v1.9.1-flannel3"),
    },
    switch=Core.NETWORK_DRIVER,
)
