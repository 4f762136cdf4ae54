"""The keys of a cluster's data, the health of its snapshots, and what a restore leaves out."""

from collections.abc import Iterator
from dataclasses import dataclass

from magnum_capi import kinds
from magnum_capi.errors import Code
from magnum_capi.objects.history import moment
from magnum_capi.objects.observed import Machine
from magnum_capi.plan.actions import Grounds, KeepKey, MakeKey
from magnum_capi.plan.view import View
from magnum_capi.spec import etcd, names
from magnum_capi.spec.model import ClusterSpec
from magnum_capi.spec.snapshots import State
from magnum_capi.status.clock import Clock
from magnum_capi.status.findings import BACKUP, KEYS, Fault, Findings

# Seconds that a snapshot may be late, and that a new control plane has for its first.
GRACE = 3600


@dataclass(frozen=True, slots=True)
class Listing:
    newest: float = 0  # as last seen. 0: none was.
    error: str | None = None


def new_keys(view: View, cluster: ClusterSpec) -> tuple[MakeKey, ...]:
    """For a commit. They come before the record, since any pass may start a node after that."""
    had = etcd.keys(view.record.cluster.etcd) if view.has_record else ()
    return tuple(MakeKey(name, cluster) for name in etcd.keys(cluster.etcd) if name not in had)


def missing_keys(view: View) -> Iterator[Fault]:
    for name in etcd.keys(view.record.cluster.etcd):
        if not view.objects.find(kinds.SECRET, name):
            text = (
                f"Secret {name} is gone from the management cluster, so no control plane node can "
                "be made. Ask the operator to copy the key from one that runs."
            )
            yield Fault(KEYS, Code.KEYS, text)


def has_key(view: View) -> bool:
    return bool(view.objects.find(kinds.SECRET, names.BACKUP_KEY))


def keep_key(view: View, because: Grounds) -> tuple[KeepKey, ...]:
    """Until this pass has done so. A create that is abandoned has taken no snapshot."""
    due = because is Grounds.ASKED and has_key(view) and KeepKey() not in view.tried
    return (KeepKey(),) if due else ()


def what_stays(view: View) -> str:
    container = view.names.backups
    return f"Its snapshots stay in container {container}, whose README says how to read them."


def check(view: View, findings: Findings, listing: Listing, clock: Clock) -> None:
    interval = view.record.cluster.etcd.backup_interval
    # Older nodes may be from before the snapshots were turned on.
    able = [each.created for each in control_plane(view) if not each.outdated]
    due = max(listing.newest and listing.newest + interval, min(able, default=0))
    # For a moment after the request, Cluster API still takes those for up to date.
    due = max(due, view.record.control_plane.asked_at / 1000)
    late = bool(due) and clock.passed(due + GRACE)
    if listing.newest:
        text = f"The last snapshot of etcd is of {moment(listing.newest)}."
    else:
        text = "No snapshot of etcd is known."
    if listing.error:
        text += f" The snapshots cannot be listed: {listing.error}"
    elif late:
        text += " One is overdue. On the control plane, journalctl -u etcd-backup says why."
    findings.note(BACKUP, text, fault=late)


def control_plane(view: View) -> list[Machine]:
    found = view.scalable(view.record.control_plane)
    return [each for each in view.objects.members(found) if not each.deleting] if found else []


def left_out(view: View) -> list[Machine]:
    """The Machines that a finished restore replaces, as long as the one with its data lives."""
    order = view.probes.restore
    if not order or order.state is not State.DONE:
        return []
    if not any(each.node == order.node for each in control_plane(view)):
        return []
    named = (m for m in view.objects.all(kinds.MACHINE, Machine) if m.name in order.machines)
    return [each for each in named if not each.deleting and each.node != order.node]
