"""Decodes only the fields that ``decode`` reads. Most of an object is managedFields and spec."""

import functools
from collections.abc import Callable
from typing import Any, TypedDict

import msgspec

from magnum_capi import kinds
from magnum_capi.kinds import Kind

# A mapping names the keys to keep, a list holds its items' shape, and ... keeps a value whole.
Shape = Any


def _keys(*names: str, **nested: Shape) -> Shape:
    return dict.fromkeys(names, ...) | nested


_METADATA = _keys(
    *("name", "namespace", "uid", "resourceVersion", "generation", "labels", "annotations"),
    *("creationTimestamp", "deletionTimestamp"),
)
_CONDITIONS = [_keys("type", "status", "reason", "message", "lastTransitionTime")]
_NAME = _keys("name")
_MACHINE = _keys("version", "deletion", infrastructureRef=_NAME, bootstrap=_keys(configRef=_NAME))
_COUNTED = _keys(
    spec=_keys(
        *("replicas", "version"),
        rollout=_keys("before"),
        template=_keys(spec=_MACHINE),
        machineTemplate=_keys(spec=_MACHINE),
    ),
    status=_keys(
        *("observedGeneration", "replicas", "availableReplicas", "upToDateReplicas"),
        conditions=_CONDITIONS,
    ),
)
_WHOLE = _keys("spec", "status", "data", "rules", "subjects")
# The kinds with most objects or the largest. Any other is decoded whole, but for its metadata.
_SHAPES = {
    kinds.CONTROL_PLANE: _COUNTED,
    kinds.MACHINE_DEPLOYMENT: _COUNTED,
    kinds.MACHINE_SET: _COUNTED,
    kinds.MACHINE: _keys(
        spec=_keys("version", "providerID", "failureDomain", infrastructureRef=_NAME),
        status=_keys(
            *("addresses", "certificatesExpiryDate"),
            nodeRef=_NAME,
            conditions=_CONDITIONS,
            deprecated=_keys(v1beta1=_keys("failureMessage")),
        ),
    ),
    kinds.OPENSTACK_SERVER: _keys(
        status=_keys("ready", "instanceState", "instanceID", conditions=_CONDITIONS)
    ),
    kinds.HELM_RELEASE: _WHOLE | _keys(status=_keys("observedGeneration", conditions=_CONDITIONS)),
}


class _Page(msgspec.Struct):
    metadata: dict[str, Any]
    items: list[msgspec.Raw] | None = None


@functools.cache
def page_decoder(kind: Kind) -> Callable[[bytes], Any]:
    """Items are decoded as they are used. A page of live ones would set off full collections."""
    pages = msgspec.json.Decoder(_Page)
    items = msgspec.json.Decoder(_type(_keys(metadata=_METADATA) | _SHAPES.get(kind, _WHOLE)))

    def item(raw: msgspec.Raw) -> Any:
        try:
            return items.decode(raw)
        except msgspec.ValidationError:
            # An object of another shape is to spoil its own cluster only.
            return msgspec.json.decode(raw)

    def page(data: bytes) -> Any:
        found = pages.decode(data)
        return {"metadata": found.metadata, "items": map(item, found.items or ())}

    return page


def _type(shape: Shape) -> Any:
    if isinstance(shape, list):
        return list[_type(shape[0])] | None  # type: ignore[misc]
    if isinstance(shape, dict):
        fields = {key: _type(value) for key, value in shape.items()}
        return TypedDict("Fields", fields, total=False) | None  # type: ignore[operator]
    return Any
