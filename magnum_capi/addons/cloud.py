"""The add-ons that call OpenStack."""

from magnum_capi.addons.declaration import (
    Core,
    Declaration,
    Need,
    Rewritten,
    Source,
    Switch,
    by_minor,
)

_SOURCE = Source(
    "cloud-provider-openstack", "https://kubernetes.github.io/cloud-provider-openstack"
)
_PROVIDER, _CSI = "registry.k8s.io/provider-os", "registry.k8s.io/sig-storage"

# The Helm values in the cloud Secret. An upgrade does not write that again, so there are no more.
CLOUD_CONFIG_VALUES = "cloud-controller-values.yaml"
CINDER_VALUES = "cinder-csi-values.yaml"

_RELEASES = by_minor("v1.31.3", "v1.32.0", "v1.33.1", "v1.34.1", "v1.35.0", "v1.36.0")
CLOUD_CONTROLLER = Declaration(
    name="cloud-controller",
    chart="openstack-cloud-controller-manager",
    source=_SOURCE,
    namespace="kube-system",
    versions=by_minor("2.31.3", "2.32.0", "2.33.1", "2.34.2", "2.35.0", "2.36.0"),
    images={f"{_PROVIDER}/openstack-cloud-controller-manager": _RELEASES},
    switch=Core.ALWAYS,
    secret_values=CLOUD_CONFIG_VALUES,
)

# Before 1.34 the plug-ins find Cinder only as volumev3 and Manila only as sharev2, which a catalog
# need not list. They speak only CSI, and the sidecars of 1.34 run on Kubernetes 1.20 and later.
_PLUGINS = by_minor(*["v1.34.1"] * 4, "v1.35.0", "v1.36.0")
CINDER_CSI = Declaration(
    name="cinder-csi",
    chart="openstack-cinder-csi",
    source=_SOURCE,
    namespace="kube-system",
    versions=by_minor(*["2.34.3"] * 4, "2.35.0", "2.36.0"),
    images={
        f"{_PROVIDER}/cinder-csi-plugin": _PLUGINS,
        f"{_CSI}/csi-attacher": by_minor("v4.10.0"),
        f"{_CSI}/csi-node-driver-registrar": by_minor("v2.15.0"),
        f"{_CSI}/csi-provisioner": by_minor("v5.3.0"),
        f"{_CSI}/csi-resizer": by_minor("v1.14.0"),
        f"{_CSI}/csi-snapshotter": by_minor("v8.4.0"),
        f"{_CSI}/livenessprobe": by_minor("v2.17.0"),
    },
    switch=Core.VOLUMES,
    secret_values=CINDER_VALUES,
)

# A chart that holds whatever objects its values list.
_RAW = Source("dysnix", "https://dysnix.github.io/charts")
_RAW_VERSIONS = by_minor("v0.3.2")

KEYSTONE_AUTH = Declaration(
    name="keystone-auth",
    chart="raw",
    source=_RAW,
    namespace="kube-system",
    versions=_RAW_VERSIONS,
    images={f"{_PROVIDER}/k8s-keystone-auth": _RELEASES},
    switch=Switch(
        "keystone_auth_enabled",
        "Let the project's members log in with Keystone tokens, where the operator allows it. A "
        "change replaces the control plane's nodes.",
        needs=Need.KEYSTONE_ALLOWED,
        replaces_nodes=True,
    ),
    secret_values=CLOUD_CONFIG_VALUES,
)

_MANILA = Switch(
    "manila_csi_enabled",
    "Install Manila CSI, for ReadWriteMany volumes over NFS or CephFS.",
    needs=Need.MANILA,
)
MANILA_CSI = Declaration(
    name="manila-csi",
    chart="openstack-manila-csi",
    source=_SOURCE,
    namespace="kube-system",
    versions=by_minor(*["2.34.1"] * 4, "2.35.0", "2.36.0"),
    images={
        f"{_PROVIDER}/manila-csi-plugin": _PLUGINS,
        f"{_CSI}/csi-node-driver-registrar": by_minor("v2.15.0"),
        f"{_CSI}/csi-provisioner": by_minor("v5.3.0"),
        f"{_CSI}/csi-resizer": by_minor("v1.14.0"),
        f"{_CSI}/csi-snapshotter": by_minor(*["v8.3.0"] * 4, "v8.4.0"),
    },
    switch=_MANILA,
    # The chart gives its aggregated roles an empty list of rules.
    rewritten=(Rewritten("/rules", {"kind": "ClusterRole", "name": ".*plugin"}),),
)

# Manila's plug-in leaves the mounting to this one.
MANILA_NFS = Declaration(
    name="manila-nfs",
    chart="csi-driver-nfs",
    source=Source(
        "csi-driver-nfs",
        "https://raw.githubusercontent.com/kubernetes-csi/csi-driver-nfs/master/charts",
    ),
    namespace="kube-system",
    versions=by_minor("4.13.4"),
    images={
        f"{_CSI}/nfsplugin": by_minor("v4.13.4"),
        f"{_CSI}/csi-node-driver-registrar": by_minor("v2.17.0"),
        f"{_CSI}/livenessprobe": by_minor("v2.19.0"),
    },
    switch=_MANILA,
)

# The same for native CephFS. Only a cluster that has such share types gets it.
MANILA_CEPHFS = Declaration(
    name="manila-cephfs",
    chart="ceph-csi-cephfs",
    source=Source("ceph-csi", "https://ceph.github.io/csi-charts"),
    namespace="kube-system",
    versions=by_minor("3.17.1"),
    images={
        "quay.io/cephcsi/cephcsi": by_minor("v3.17.1"),
        f"{_CSI}/csi-node-driver-registrar": by_minor("v2.16.0"),
    },
    switch=_MANILA,
)

# Manila's chart can carry neither storage classes nor their Secret.
MANILA_CLASSES = Declaration(
    name="manila-classes",
    chart="raw",
    source=_RAW,
    namespace="kube-system",
    versions=_RAW_VERSIONS,
    images={},
    switch=_MANILA,
    secret_values=CLOUD_CONFIG_VALUES,
)
