"""A restore of etcd. Its request is an order in the object store, which reaches a node with no API.

No record holds it. So it can begin while an upgrade is stuck, and no restored record repeats it.
"""

from collections.abc import Sequence

from magnum_capi import kinds
from magnum_capi.errors import InvalidInput
from magnum_capi.objects.observed import Machine
from magnum_capi.plan import backups, commits
from magnum_capi.plan.view import View
from magnum_capi.spec import labels, record
from magnum_capi.spec.labels.reading import shown
from magnum_capi.spec.snapshots import Backup, Order, title

# Seconds in which a node must take an order up. One that comes back later changes nothing.
TERM = 900


def check(view: View) -> None:
    if not commits.is_open(view):
        raise InvalidInput("The cluster is being deleted.")
    if not view.record.cluster.etcd.backup_interval:
        raise InvalidInput(
            f"The cluster has no {labels.BACKUP_INTERVAL.name}, so its nodes take no snapshots and "
            "restore none."
        )
    commits.recorded_group(view, view.record.control_plane.uuid)


def unfinished(view: View) -> Order | None:
    last = view.probes.restore
    return last if last and (last.is_open(view.now) or backups.left_out(view)) else None


def order(view: View, found: Sequence[Backup], snapshot: str | None, node: str | None) -> Order:
    """The one that is unfinished, or else a new one."""
    if last := unfinished(view):
        named = not snapshot or _chosen(view, found, snapshot).name == last.snapshot
        if not named or (node and _survivor(view, node).node != last.node):
            raise InvalidInput(
                f"A restore of {title(last.snapshot)} on {last.node} is unfinished. Run this "
                "without --snapshot and --node to finish it."
            )
        return last
    backup, survivor = _chosen(view, found, snapshot), _survivor(view, node)
    assert survivor.node
    # A kubelet registers only as it starts, so a node that the snapshot lacks would stay unknown.
    machines = [
        each
        for each in view.objects.all(kinds.MACHINE, Machine)
        if each.group == survivor.group or each.created > backup.taken
        if each.name != survivor.name
    ]
    return Order(
        id=record.stamp(view.now, view.probes.restore.id if view.probes.restore else 0),
        snapshot=backup.name,
        node=survivor.node,
        retired=tuple(sorted(m.node or m.name for m in machines if m.group == survivor.group)),
        machines=tuple(sorted(each.name for each in machines if not each.deleting)),
        expires=int(view.now) + TERM,
    )


def _chosen(view: View, found: Sequence[Backup], wanted: str | None) -> Backup:
    if not found:
        raise InvalidInput(f"Container {view.names.backups} holds no snapshot.")
    if wanted is None:
        return found[-1]
    start = _plain(wanted)
    matching = [each for each in found if start and _plain(each.name).startswith(start)]
    if len(matching) != 1:
        raise InvalidInput(
            f"{len(matching) or 'No'} snapshots begin with {shown(wanted)}. Name one, such as "
            f"{title((matching or found)[-1].name)}."
        )
    return matching[0]


def _plain(text: str) -> str:
    """A time may be typed as health shows it."""
    return text.strip().upper().removesuffix("UTC").translate(str.maketrans("", "", "-:T "))


def _survivor(view: View, wanted: str | None) -> Machine:
    joined = [each for each in backups.control_plane(view) if each.node]
    if not joined:
        raise InvalidInput("No control plane node is left, and a restore needs one.")
    if wanted is not None:
        fitting = [each for each in joined if wanted.strip().lower() in (each.name, each.node)]
    else:
        fitting = joined if len(joined) == 1 else [each for each in joined if each.ready]
    if not fitting:
        why = (
            "No control plane node is ready"
            if wanted is None
            else f"The control plane has no node {shown(wanted)}"
        )
        raise InvalidInput(
            f"{why}. With --node, name one of these whose server runs: "
            f"{', '.join(sorted(each.name for each in joined))}."
        )
    # Cluster API would soon replace an outdated one.
    return max(fitting, key=lambda each: (not each.outdated, each.created, each.name))
