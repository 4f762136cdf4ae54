"""An operator's restore of etcd. Nothing polls it, so the command follows it to its end."""

from dataclasses import dataclass
from typing import Any

from magnum_capi.engine import loop, probes
from magnum_capi.errors import DriverError, InvalidInput
from magnum_capi.plan import backups, writes
from magnum_capi.plan.actions import Grounds, OrderRestore
from magnum_capi.plan.commits import restore as decide
from magnum_capi.plan.view import View
from magnum_capi.spec.snapshots import Backup, Order, State


@dataclass(frozen=True, slots=True)
class Planned:
    order: Order
    last: Order | None  # the one before, or the same if that is unfinished
    snapshots: tuple[Backup, ...]


def begin(
    context: Any, uuid: str, snapshot: str | None, node: str | None, *, write: bool
) -> Planned:
    def work(view: View) -> Planned:
        view, found = _with_order(view), probes.container(view.names).backups()
        order = decide.order(view, found, snapshot, node)
        if write and order != view.probes.restore:
            loop.commit(context, view, OrderRestore(order))
        return Planned(order, view.probes.restore, found)

    return loop.attempt(uuid, work)


def follow(context: Any, uuid: str, order: Order) -> State:
    """The caller repeats this until the order is done. Then the Machines have been deleted."""

    def work(view: View) -> State:
        view = _with_order(view)
        found = view.probes.restore
        if found and found.id > order.id:
            raise InvalidInput("Another restore has taken the place of this one.")
        # The store may still answer with what it held before.
        found = found if found and found.id == order.id else order
        if found.state is State.FAILED:
            raise DriverError(f"Node {found.node} keeps the data that it had. {found.error[:500]}")
        if not any(each.node == found.node for each in backups.control_plane(view)):
            raise DriverError(f"Node {found.node} has been deleted meanwhile.")
        if found.state is State.DONE:
            loop.commit(context, view, *writes.delete(backups.left_out(view), Grounds.RESTORED))
        elif not found.is_open(view.now):
            lapse = "has not finished" if found.state is State.BEGUN else "has not answered"
            raise DriverError(
                f"Node {found.node} {lapse}, and the order has lapsed. If its server runs, "
                "journalctl -u etcd-backup there says why."
            )
        return found.state

    return loop.attempt(uuid, work)


def _with_order(view: View) -> View:
    decide.check(view)
    key = probes.backup_key(view.names)
    return probes.learned(view, restore=probes.container(view.names).order(key))
