"""Which objects in a cluster's namespace are another cluster's."""

from magnum_capi import kinds
from magnum_capi.objects.observed import Observed, Scalable, Snapshot
from magnum_capi.spec import names
from magnum_capi.spec.names import Location

_OWN_NAMES = (names.RECORD, names.CLOUD_SECRET, names.AUTOSCALER)


def is_foreign(seen: Observed, own: Location) -> bool:
    """One that has lost its labels goes by its name, if it stands for something in the cloud."""
    if seen.cluster:
        return seen.cluster not in (own.uuid, own.cluster)
    in_cloud = isinstance(seen, Scalable) or seen.kind == kinds.OPENSTACK_CLUSTER.name
    return in_cloud and not own.is_in(seen.name)


def divided(objects: Snapshot, own: Location) -> tuple[Snapshot, tuple[Observed, ...]]:
    """The cluster's objects, and its neighbours'. Beside those, what has no label may be theirs."""
    labels = (own.uuid, own.cluster)
    doubtful = [each for each in objects if each.cluster not in labels]
    if not any(is_foreign(each, own) for each in doubtful):
        return objects, ()
    theirs = tuple(
        each
        for each in doubtful
        if each.cluster or not (own.is_in(each.name) or each.name in _OWN_NAMES)
    )
    for each in theirs:
        objects = objects.changed(each.kind, each.name, None)
    return objects, tuple(sorted(theirs, key=lambda each: not is_foreign(each, own)))
