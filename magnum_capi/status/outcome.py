"""A cluster's status, derived from its node groups'."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from magnum_capi.errors import Code
from magnum_capi.spec import address_ranges, bounds, fields, labels
from magnum_capi.spec.fields import ClusterRow, GroupRow, StatusRow
from magnum_capi.spec.model import GroupSpec
from magnum_capi.spec.record import Record
from magnum_capi.status.reasons import REASON_LIMIT, coded, decoded, failure_codes, sentence

_CREATING = (fields.CREATE_IN_PROGRESS, fields.CREATE_FAILED)
_GROUPS_NAMED = 5
_NOT_SCALING = (
    "Autoscaling is off, so the bounds scale nothing. To turn it on, set the group's label "
    f"{labels.AUTO_SCALING.name} to true."
)
_NO_ZONE = "From zero, it will not grow for a pod that has a volume. Set label availability_zones."
_MEND_BY_UPGRADE = "To mend that, upgrade the cluster, if only to the template that it has."
_MEND_BY_HAND = (
    "No upgrade can replace this node. Move to a new cluster, or mend the node as the driver's "
    "troubleshooting page shows."
)
_NOT_REVOKED = (
    "Kubeconfigs and certificates from before the cluster's first ca rotate cannot be revoked, "
    "since its own CAs signed them. If one has leaked, move to a new cluster."
)
_STALLED = (
    "The last upgrade or edit has stalled, and is not finished. Mend the cause, or upgrade to a "
    "corrected template or back to the old one."
)


def derive(
    cluster: ClusterRow,
    groups: Sequence[GroupRow],
    remarks: Iterable[str],
    *,
    never_made: Collection[str] = (),
    stalled: Collection[str] = (),
    recovered: bool = False,
) -> tuple[str, str | None]:
    """The failures of two kinds of groups, given by UUID, do not hold the cluster in a failure.

    Those ``never_made`` were refused, and stay in view until they are deleted. Those ``stalled``
    need an upgrade, which Magnum accepts only of a complete cluster. With ``recovered``, the
    cluster's own failure was a timeout that has now ended.
    """
    operation = "CREATE" if cluster.status in _CREATING else "UPDATE"
    waiting = [group for group in groups if group.in_progress]
    excused = {*never_made, *(stalled if operation == "UPDATE" else ())}
    failures = [group for group in groups if group.failed and group.uuid not in excused]
    if cluster.failed and (waiting or failures):
        return cluster.status, cluster.status_reason
    if waiting:
        return f"{operation}_IN_PROGRESS", _reasons(waiting)
    if failures:
        codes = [code for group in failures for code in decoded(group.status_reason)[1]]
        return f"{operation}_FAILED", coded(_reasons(failures), codes)
    ends = cluster.in_progress or cluster.failed or recovered
    if not ends and tells_of_failure(cluster):
        return cluster.status, cluster.status_reason
    if cluster.status == fields.CREATE_COMPLETE:
        operation = "CREATE"
    status = f"{operation}_COMPLETE" if ends else cluster.status
    refused = None if recovered or stalled or operation == "CREATE" else last_failure(cluster)
    # Magnum gives a refused request's reason to both the group and the cluster.
    told = (None, cluster.status_reason if refused else None)
    others = _reasons(g for g in groups if g.failed and g.status_reason not in told)
    if lead := _STALLED if stalled else refused:
        return status, keeping_codes(cluster, f"{lead} {others}")
    return status, " ".join(filter(None, [others, *remarks])) or None


def tells_of_failure(row: StatusRow) -> bool:
    """That reason stays until the next operation. Any other of a complete cluster is renewed."""
    return bool(decoded(row.status_reason)[1])


def shows_notices(row: ClusterRow) -> bool:
    is_whole = len(row.status_reason or "") < REASON_LIMIT
    return is_whole and not (row.in_progress or row.failed or tells_of_failure(row))


def failed(operation: str, reason: str, *codes: Code) -> dict[str, str]:
    """The columns of a row whose operation has failed."""
    return {"status": f"{operation}_FAILED", "status_reason": coded(reason, codes)}


def last_failure(row: StatusRow) -> str | None:
    """What stays of a refused request once the row is complete again."""
    if not row.failed or not row.status_reason:
        return None
    return f"The last request failed: {sentence(decoded(row.status_reason)[0])}"


def keeping_codes(row: StatusRow, text: str) -> str:
    """By these a client tells a failure that is over from a success."""
    return coded(text.strip(), failure_codes(row.status_reason))


def notices(record: Record, rows: Mapping[str, GroupRow]) -> list[str]:
    of_groups = (
        (g.name, t) for g in record.workers for t in group_notices(record, g, rows.get(g.uuid))
    )
    crowded = address_ranges.notices(
        record.cluster.network, (record.control_plane, *record.workers), rows
    )
    exposed = _by_text(_unawaited_volumes(record))
    return [
        *([_NOT_REVOKED] if (ca := record.cluster.client_ca) and ca.retrofitted else []),
        *exposed,
        *_of_adoption(record),
        *(each.text for each in record.cluster.notices),
        *crowded,
        *_by_text(of_groups),
    ]


def _of_adoption(record: Record) -> Iterator[str]:
    if adoption := record.adoption:
        yield (
            f"The cluster keeps the add-ons that {adoption.peer} installed "
            f"({', '.join(adoption.addons) or 'none was found'}), and no upgrade changes them. Its "
            "adopted groups keep their settings, but for the version, image, flavor and zones."
        )


def _unawaited_volumes(record: Record) -> Iterator[tuple[str, str]]:
    cluster = record.cluster
    for group in (record.control_plane, *record.workers):
        node, baseline = group.node, cluster.host.baseline(group.is_control_plane)
        if (node.etcd_volume or node.container_volume) and not baseline.await_volumes:
            stays = group.is_control_plane and not cluster.endpoint.load_balancer
            yield (
                group.name,
                f"If a volume is late at a reboot, {'etcd' if node.etcd_volume else 'containerd'} "
                f"starts without its data. {_MEND_BY_HAND if stays else _MEND_BY_UPGRADE}",
            )


def group_notices(record: Record, group: GroupSpec, row: GroupRow | None) -> list[str]:
    found, limits, scaled = list(group.notices), group.limits, bounds.autoscaled(group)
    if row and not group.scaling.enabled and limits.high and limits.low < limits.high:
        found.append(_NOT_SCALING)
    own = {*(record.cluster.own_labels or ()), *dict(group.own_labels or ())}
    defaulted = dict(record.cluster.site_labels).keys() - own
    found += (f"Label {name} {text}" for name, text in _idle_labels(group) if name not in defaulted)
    unplaced = not (group.node.zone or group.zones or group.scaling.only_zone)
    if scaled and not scaled.low and unplaced and record.cluster.storage:
        found.append(_NO_ZONE)
    return found


def _idle_labels(group: GroupSpec) -> Iterator[tuple[str, str]]:
    scaling, scaled = group.scaling, bounds.autoscaled(group)
    asked = {labels.SCHEDULE.name: scaling.windows, labels.SPARES.name: scaling.spares}
    for name, value in asked.items():
        if value and not scaled:
            yield name, "has no effect while the group is not autoscaled."
    if scaled and any(window.minimum > scaled.high for window in scaling.windows):
        yield labels.SCHEDULE.name, f"raises the minimum only to the maximum, {scaled.high}."
    has_others = any(each.rank and not each.retired for each in group.placements)
    if scaling.flavors and not has_others:
        yield labels.FLAVORS.name, "names no flavor that suits the group, other than its own."
    elif scaling.flavors and not scaled:
        yield labels.FLAVORS.name, "serves only for failover while the group is not autoscaled."
    elif has_others and not (scaling.failover or scaling.flavors):
        yield labels.FALLBACKS.name, f"has no effect without {labels.FAILOVER.name}."


def _by_text(texts: Iterable[tuple[str, str]]) -> list[str]:
    """Each text once, with the groups that it is about."""
    about: dict[str, list[str]] = {}
    for name, text in texts:
        about.setdefault(sentence(text), []).append(name)
    return [f"{_groups(names)}: {text}" for text, names in about.items()]


def _groups(names: Sequence[str]) -> str:
    more = f" and {len(names) - _GROUPS_NAMED} more" if len(names) > _GROUPS_NAMED else ""
    return f"Node group{'s' if names[1:] else ''} {', '.join(names[:_GROUPS_NAMED])}{more}"


def _reasons(groups: Iterable[GroupRow]) -> str:
    return " ".join(
        _by_text((g.name, decoded(g.status_reason)[0] or "Request received") for g in groups)
    )
