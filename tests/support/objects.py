"""The smallest objects that the driver's cache selects."""

from magnum_capi.spec.names import CLUSTER_NAME_LABEL, CLUSTER_UUID_LABEL


def namespace(names):
    metadata = {"name": names.namespace, "labels": {CLUSTER_UUID_LABEL: names.uuid}}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


def labelled(kind, names, name, **fields):
    labels = {CLUSTER_UUID_LABEL: names.uuid, CLUSTER_NAME_LABEL: names.cluster}
    metadata = {"name": name, "namespace": names.namespace, "labels": labels}
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, **fields}
