"""Reads a cluster's objects directly."""

from magnum_capi import conf, kinds
from magnum_capi.kinds import Kind
from magnum_capi.kube.client import Client
from magnum_capi.objects import decode, slim
from magnum_capi.objects.observed import Observed, Snapshot, StoredRecord
from magnum_capi.spec import names
from magnum_capi.spec.features import Features


def kinds_read() -> tuple[Kind, ...]:
    """What every snapshot holds, in the order of a direct read."""
    return decode.kinds_for(Features.configured(conf.settings()))


def read(client: Client, namespace: str) -> Snapshot:
    """Asks the API server, once per kind. Also sees objects that have lost their labels."""
    features = Features.configured(conf.settings())
    snapshot = _read(client, namespace, features)
    while (needed := _needed(snapshot, features)) != features:
        features, snapshot = needed, _read(client, namespace, needed)
    return snapshot


def is_whole(snapshot: Snapshot) -> bool:
    """Whether ``kinds_read`` are all the kinds that this cluster uses."""
    features = Features.configured(conf.settings())
    return _needed(snapshot, features) == features


def _needed(snapshot: Snapshot, known: Features) -> Features:
    """A cluster may still use what the operator has since turned off, or pointed elsewhere."""
    stored = snapshot.get(kinds.CONFIG_MAP, names.RECORD, StoredRecord)
    return stored.features.over(known) if stored and stored.features else known


def _read(client: Client, namespace: str, features: Features) -> Snapshot:
    found = []
    for kind in decode.kinds_for(features):
        if kind != kinds.NAMESPACE:
            only = kind in decode.METADATA_ONLY
            pages = client.pages(kind, namespace, None, only, slim.page_decoder(kind))
            objects = [obj for page in pages for obj in page["items"] or ()]
        elif itself := client.get(kind, None, namespace):
            objects = [itself]
        else:
            return Snapshot()
        found += [
            seen
            for obj in objects
            if decode.home(kind, obj) == namespace and (seen := decode.decode(kind, obj))
        ]
        if kind == kinds.NAMESPACE and features.management_cluster:
            found += _resource_set_parts(client, namespace, features.management_cluster)
    return Snapshot(found)


def _resource_set_parts(client: Client, namespace: str, management_cluster: str) -> list[Observed]:
    name = names.Location.usual(namespace.removeprefix(names.NAMESPACE_PREFIX)).resource_set
    outside = management_cluster.partition("/")[0]
    return [
        seen
        for kind in (kinds.RESOURCE_SET, kinds.CONFIG_MAP)
        if (obj := client.get(kind, outside, name)) and (seen := decode.decode(kind, obj))
    ]
