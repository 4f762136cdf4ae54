"""Reads a cluster's objects directly."""

import dataclasses
from collections.abc import Iterable, Iterator

from magnum_capi import conf, kinds
from magnum_capi.kinds import Kind, Object
from magnum_capi.kube.client import Client
from magnum_capi.objects import decode, slim
from magnum_capi.objects.observed import Observed, Snapshot
from magnum_capi.spec import names
from magnum_capi.spec.features import Features
from magnum_capi.spec.names import Location


def kinds_read() -> tuple[Kind, ...]:
    """What every snapshot holds, in the order of a direct read."""
    return decode.kinds_for(Features.configured(conf.settings()))


def read(client: Client, home: str) -> Snapshot:
    """Asks the API server, once per kind. Also sees objects that have lost their labels."""
    if not (found := client.get(kinds.NAMESPACE, None, home)):
        return Snapshot()
    namespace = list(_decoded(kinds.NAMESPACE, [found]))
    features, snapshot = None, Snapshot(namespace)
    while (needed := _needed(snapshot, features)) != features:
        features, snapshot = needed, Snapshot([*namespace, *_read(client, home, needed)])
    return snapshot


def is_whole(snapshot: Snapshot) -> bool:
    """Whether ``kinds_read`` are all the kinds that this cluster uses."""
    needed = dataclasses.replace(_needed(snapshot), adopted=None)
    return needed == Features.configured(conf.settings())


def _needed(snapshot: Snapshot, known: Features | None = None) -> Features:
    """A cluster may still use what the operator has since turned off, or pointed elsewhere."""
    return snapshot.features.over(known or Features.configured(conf.settings()))


def _read(client: Client, home: str, features: Features) -> Iterator[Observed]:
    if features.management_cluster:
        yield from _resource_set_parts(client, home, features.management_cluster)
    for kind in decode.kinds_for(features)[1:]:
        if features.adopted:
            yield from _decoded(kind, _among_neighbours(client, kind, features.adopted))
        if not features.adopted or kind in (kinds.SECRET, kinds.CONFIG_MAP):
            listed = _listed(client, kind, home)
            yield from _decoded(kind, (each for each in listed if decode.home(kind, each) == home))


def _among_neighbours(client: Client, kind: Kind, own: Location) -> Iterable[Object]:
    # These two go by name, so that a lost label is never taken for the end of the cluster.
    if name := {kinds.CLUSTER: own.cluster, kinds.OPENSTACK_CLUSTER: own.infrastructure}.get(kind):
        return filter(None, [client.get(kind, own.namespace, name)])
    return _listed(client, kind, own.namespace, f"{names.CLUSTER_NAME_LABEL}={own.cluster}")


def _listed(
    client: Client, kind: Kind, namespace: str, selector: str | None = None
) -> Iterator[Object]:
    only = kind in decode.METADATA_ONLY
    for page in client.pages(kind, namespace, selector, only, slim.page_decoder(kind)):
        yield from page["items"] or ()


def _decoded(kind: Kind, objects: Iterable[Object]) -> Iterator[Observed]:
    return filter(None, (decode.decode(kind, obj) for obj in objects))


def _resource_set_parts(client: Client, namespace: str, management_cluster: str) -> list[Observed]:
    name = Location.usual(namespace.removeprefix(names.NAMESPACE_PREFIX)).resource_set
    outside = management_cluster.partition("/")[0]
    return [
        seen
        for kind in (kinds.RESOURCE_SET, kinds.CONFIG_MAP)
        if (obj := client.get(kind, outside, name)) and (seen := decode.decode(kind, obj))
    ]
