"""Adoption as a change that goes through the fleet."""

from collections.abc import Collection

from magnum_capi.driver import ENTRY_POINT
from magnum_capi.errors import InvalidInput
from magnum_capi.fleet import inventory
from magnum_capi.fleet.waves import Job, Unfit
from magnum_capi.objects import changes
from magnum_capi.objects.site import Peer
from magnum_capi.operations import adopt
from magnum_capi.plan import guard
from magnum_capi.plan.adoption import resolving
from magnum_capi.plan.commits.refresh import Lag
from magnum_capi.plan.view import View
from magnum_capi.spec import bounds
from magnum_capi.spec.fields import GroupRow

_CHANGES = {
    Peer.CHART: "Its Helm release is hidden, and the janitor is told to keep its volumes.",
    Peer.TOPOLOGY: "Its Cluster loses the topology, and keeps the objects that were made from it.",
}
_ALWAYS = (
    "No node is replaced. It gets this driver's health checks, and a copy of its template.",
    "The first upgrade copies each group's templates, with only the new version, image and flavor.",
)
_PRIVATE = "Its API has no floating IP. Keep whatever lets the management cluster reach it."


class AdoptJob(Job):
    command = "adopt"

    def __init__(self, own_templates: Collection[str], unhealthy_too: bool = False) -> None:
        self._own_templates, self._unhealthy_too = own_templates, unhealthy_too

    def whole(self, view: View) -> View:
        return view

    prepared = whole

    def is_urgent(self, changes: tuple[Lag, ...]) -> bool:
        return True  # Only its objects can say how it is, and the survey asks them.

    def changes(self, view: View) -> tuple[tuple[Lag, ...], tuple[str, ...]]:
        if not adopt.is_due(view):
            return (), ()
        if view.row.foreign and view.row.cluster_template_id in self._own_templates:
            raise InvalidInput(guard.FOREIGN)
        found = adopt.survey(view, unhealthy_too=self._unhealthy_too)
        peer, scaled = found.site.peer, any(map(bounds.autoscaled, found.record.workers))
        lags = [Lag(peer, "adopt"), Lag("autoscaler", "replace" if scaled else "stop")]
        was, now = (
            {row.name: _counts(row) for row in rows} for rows in (view.groups.values(), found.rows)
        )
        lags += (
            [Lag("node groups", "correct", stale)] if (stale := changes.fields(was, now)) else []
        )
        staying = ", ".join(resolving.addons(found.site)) or "none was found"
        notes = [_CHANGES[peer], *_ALWAYS, f"Its add-ons stay with {peer}: {staying}."]
        notes += [] if found.record.cluster.endpoint.floating_ip else [_PRIVATE]
        return tuple(lags), tuple(notes)

    def begin(self, view: View, planned: tuple[Lag, ...]) -> None:
        try:
            self.changes(view)
        except InvalidInput as error:
            raise Unfit(error.operator_text) from None
        adopt.adopt(
            inventory.admin(), view.row.uuid, ENTRY_POINT, unhealthy_too=self._unhealthy_too
        )


def _counts(row: GroupRow) -> dict[str, int | None]:
    return {key: getattr(row, key) for key in ("node_count", "min_node_count", "max_node_count")}
