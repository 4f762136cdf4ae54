"""The management cluster's CustomResourceDefinitions: upstream's, or permissive stand-ins."""

from pathlib import Path

import yaml

from magnum_capi import kinds
from magnum_capi.errors import InvalidInput
from magnum_capi.kinds import ORC_IMAGE, Kind, Object

DEFINITION = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", namespaced=False)
CUSTOM_KINDS = (
    *(
        kind
        for kind in vars(kinds).values()
        if isinstance(kind, Kind) and kind.group.endswith(("x-k8s.io", "fluxcd.io"))
    ),
    Kind(kinds.RESOURCE_SET.api_version, "ClusterResourceSetBinding"),
)
SCALABLE = (kinds.MACHINE_DEPLOYMENT, kinds.MACHINE_SET, kinds.MACHINE_POOL, kinds.CONTROL_PLANE)


def permissive() -> list[Object]:
    return [stand_in(kind) for kind in {*CUSTOM_KINDS, ORC_IMAGE}]


def load(directory: Path, every_version: bool = False) -> list[Object]:
    """Every CRD in the folder's YAML files. Only the real managers convert between versions."""
    if not directory.is_dir():
        raise InvalidInput(f"The CRD folder {directory} does not exist.")
    found = {
        document["metadata"]["name"]: document
        for path in sorted([*directory.glob("*.yaml"), *directory.glob("*.yml")])
        for document in _documents(path)
        if isinstance(document, dict) and document.get("kind") == DEFINITION.name
    }
    if missing := sorted({_name(kind) for kind in CUSTOM_KINDS} - found.keys()):
        raise InvalidInput(f"{directory} has no CRD for {', '.join(missing)}.")
    found.setdefault(_name(ORC_IMAGE), stand_in(ORC_IMAGE))
    return [each if every_version else _cut(each) for each in found.values()]


def _documents(path: Path) -> list[object]:
    try:
        loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
        return list(yaml.load_all(path.read_bytes(), loader))
    except yaml.YAMLError as error:
        raise InvalidInput(f"{path} is not YAML: {error}") from error


def _cut(definition: Object) -> Object:
    name, spec = definition["metadata"]["name"], definition["spec"]
    versions = {version["name"]: version for version in spec["versions"] if version["served"]}
    used = [_version(kind) for kind in CUSTOM_KINDS if _name(kind) == name]
    stored = [version["name"] for version in spec["versions"] if version["storage"]]
    wanted = (used or stored)[0]
    if wanted not in versions:
        raise InvalidInput(f"The CRD {name} does not serve {wanted}, which the driver uses.")
    only = {"versions": [{**versions[wanted], "storage": True}], "conversion": {"strategy": "None"}}
    return {**definition, "spec": {**spec, **only}}


def stand_in(kind: Kind) -> Object:
    subresources: Object = {"status": {}}
    if kind in SCALABLE:
        subresources["scale"] = {
            "specReplicasPath": ".spec.replicas",
            "statusReplicasPath": ".status.replicas",
        }
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    return {
        "apiVersion": DEFINITION.api_version,
        "kind": DEFINITION.name,
        "metadata": {"name": _name(kind)},
        "spec": {
            "group": kind.group,
            "scope": "Namespaced",
            "names": {"kind": kind.name, "plural": kind.plural},
            "versions": [
                {
                    "name": _version(kind),
                    "served": True,
                    "storage": True,
                    "schema": {"openAPIV3Schema": anything},
                    "subresources": subresources,
                }
            ],
        },
    }


def _name(kind: Kind) -> str:
    return f"{kind.plural}.{kind.group}"


def _version(kind: Kind) -> str:
    return kind.api_version.rpartition("/")[2]
