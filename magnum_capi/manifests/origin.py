"""An adopted group's objects: copies of the other driver's, with another image, flavor or zone."""

import json

from magnum_capi import kinds
from magnum_capi.kinds import Kind, Object
from magnum_capi.objects.raw import dig
from magnum_capi.spec import names, versions
from magnum_capi.spec.model import GroupSpec, Origin

# From then on, an API server that is given --cloud-provider does not start.
_FIRST_MINOR_WITHOUT_PROVIDER = 33


def template(group: GroupSpec, origin: Origin, kind: Kind) -> Object:
    spec = (
        _machine(group, origin) if kind == kinds.MACHINE_TEMPLATE else json.loads(origin.bootstrap)
    )
    return {"apiVersion": kind.api_version, "kind": kind.name, "spec": spec}


def overlaid(obj: Object, group: GroupSpec, origin: Origin) -> Object:
    """The driver's own control plane or deployment, with what must stay as it was."""
    spec, theirs = obj["spec"], dict(origin.machine_labels)
    if group.is_control_plane:
        spec["kubeadmConfigSpec"] = _kubeadm(group, origin)
    elif group.placement.name == origin.name:
        # With any other, the deployment would lose sight of its machines and make more.
        spec["selector"] = {"matchLabels": dict(origin.selector)}
    else:
        theirs = {k: v for k, v in theirs.items() if k not in dict(origin.selector)}
    metadata = spec["machineTemplate" if group.is_control_plane else "template"]["metadata"]
    metadata["labels"] = {**theirs, **metadata["labels"], **node_labels(group)}
    return obj


def node_labels(group: GroupSpec) -> dict[str, str]:
    own = {names.ADOPTED_GROUP_LABEL: names.label_value(group.name)}
    return {} if group.is_control_plane else own


def _machine(group: GroupSpec, origin: Origin) -> Object:
    spec: Object = json.loads(origin.machine)
    server, node = spec["template"]["spec"], group.node
    if node.image.id != origin.image_id:
        server["image"] = {"id": node.image.id}
    if node.flavor.id != origin.flavor_id:
        server.pop("flavor", None)
        server["flavorID"] = node.flavor.id
    devices = (dig(each, "storage", "volume") for each in server.get("additionalBlockDevices", ()))
    for volume in filter(None, (server.get("rootVolume"), *devices)):
        bound = origin.zone and dig(volume, "availabilityZone", "name") == origin.zone
        if bound and node.zone != origin.zone:
            volume["availabilityZone"] = {"from": "Machine"}
    return spec


def _kubeadm(group: GroupSpec, origin: Origin) -> Object:
    config: Object = json.loads(origin.bootstrap)
    api_server = dig(config, "clusterConfiguration", "apiServer") or {}
    if versions.minor(group.node.image.version) >= _FIRST_MINOR_WITHOUT_PROVIDER:
        kept = [
            each for each in api_server.pop("extraArgs", ()) if each["name"] != "cloud-provider"
        ]
        api_server.update({"extraArgs": kept} if kept else {})
        if not api_server:
            config.get("clusterConfiguration", {}).pop("apiServer", None)
    return config
