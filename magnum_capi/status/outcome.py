"""A cluster's status, derived from its node groups'."""

from collections.abc import Collection, Iterable, Sequence

from magnum_capi.spec import fields
from magnum_capi.spec.fields import ClusterRow, GroupRow, StatusRow
from magnum_capi.spec.record import Record
from magnum_capi.status.reasons import sentence

TIMED_OUT = "Timed out"
_REFUSED = "The last request failed: "


def derive(
    cluster: ClusterRow,
    groups: Sequence[GroupRow],
    counted: Collection[str],
    remarks: Iterable[str],
) -> tuple[str, str | None]:
    """Only the failures of the ``counted`` groups hold the cluster in a failed state.

    The others were refused before anything was made, and stay in view until they are deleted.
    """
    operation = "CREATE" if cluster.status == fields.CREATE_IN_PROGRESS else "UPDATE"
    waiting = [group for group in groups if group.in_progress]
    failed = [group for group in groups if group.failed and group.uuid in counted]
    if (cluster.failed and (waiting or failed)) or not (
        waiting or failed or cluster.in_progress or cluster.failed
    ):
        return cluster.status, cluster.status_reason
    if waiting:
        return f"{operation}_IN_PROGRESS", _reasons(waiting)
    if failed:
        return f"{operation}_FAILED", _reasons(failed)
    refusal = lifted(cluster)
    refused = [g for g in groups if g.failed and (g.status_reason or "") not in (refusal or "")]
    return f"{operation}_COMPLETE", " ".join(
        filter(None, [refusal, _reasons(refused), *remarks])
    ) or None


def lifted(row: StatusRow) -> str | None:
    """What stays of a failure's reason once things have converged: a refusal, not a timeout."""
    if not row.failed or not row.status_reason or TIMED_OUT in row.status_reason:
        return None
    return _REFUSED + sentence(row.status_reason)


def notices(record: Record) -> list[str]:
    of_groups = [_about(group.name, text) for group in record.workers for text in group.notices]
    return [*record.cluster.notices, *of_groups]


def _about(group_name: str, text: str) -> str:
    return f"Node group {group_name}: {sentence(text)}"


def _reasons(groups: Iterable[GroupRow]) -> str:
    return " ".join(_about(each.name, each.status_reason or "Request received") for each in groups)
