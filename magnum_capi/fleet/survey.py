"""Gathers what ``magnum-capi status`` shows: Magnum's rows beside the live objects."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from magnum_capi import rows
from magnum_capi.engine import observe, preview, runtime
from magnum_capi.engine.runtime import management
from magnum_capi.errors import Code, DriverError
from magnum_capi.fleet import inventory, trial
from magnum_capi.objects.changes import Change
from magnum_capi.objects.history import CountChange
from magnum_capi.objects.observed import Release
from magnum_capi.objects.state import SEPARATE
from magnum_capi.operations import operator
from magnum_capi.plan import autoscaler, guard, hibernation, reconcile
from magnum_capi.plan.actions import Plan
from magnum_capi.plan.commits import refresh
from magnum_capi.plan.view import MISSING_RECORD, View
from magnum_capi.spec import annotations, in_force
from magnum_capi.spec.addons.refresh import Overrides
from magnum_capi.spec.fields import GroupRow
from magnum_capi.spec.names import home
from magnum_capi.status import capacity, health, progress, usage
from magnum_capi.status.capacity import Held
from magnum_capi.status.findings import (
    AUTOSCALER,
    UNHEALTHY,
    UNKNOWN,
    Trouble,
    group_subject,
    reported,
)
from magnum_capi.status.reasons import failure_codes
from magnum_capi.status.usage import Usage

# The driver notes this down in the course of any scaling.
_BOOKKEEPING = {f"metadata.annotations[{key}]" for key in (annotations.STATE, *SEPARATE)}


@dataclass(slots=True)
class GroupState:
    name: str
    uuid: str
    role: str
    status: str
    reason: str | None
    health: str | None
    node_count: int  # Magnum's
    min_node_count: int
    max_node_count: int | None
    autoscaled: bool | None = None
    managed_by: str | None = None
    desired: int | None = None
    ready: int | None = None
    version: str | None = None
    blocked: str | None = None
    image: str | None = None  # as the template or the tenant named it
    image_id: str | None = None
    placements: dict[str, int] = field(default_factory=dict)  # if it has several
    usage: list[Usage] = field(default_factory=list)
    holds: list[Held] = field(default_factory=list)
    history: tuple[CountChange, ...] = ()  # the oldest first


@dataclass(slots=True)
class ClusterState:
    """What is None could not be read, and ``error`` says why."""

    name: str
    uuid: str
    project_id: str
    namespace: str
    version: str | None
    status: str
    reason: str | None
    health: str
    health_reasons: Mapping[str, str]
    groups: list[GroupState]
    template: str | None = None
    template_uuid: str | None = None
    image: str | None = None  # the control plane's
    autoscaler: str | None = None  # off, missing, pending, failed or ready
    autoscaler_detail: str | None = None
    addons: dict[str, str] = field(default_factory=dict)
    addon_versions: dict[str, str] = field(default_factory=dict)
    behind: dict[str, str] | None = None  # what a refresh would change, by add-on
    behind_error: str | None = None  # why that is not known
    trials: list[str] = field(default_factory=list)  # the commands that have yet to see it healthy
    paused: bool | None = None
    asleep: bool | None = None
    faults: list[str] = field(default_factory=list)
    troubles: list[Trouble] = field(default_factory=list)
    drift: list[str] | None = None
    disagreements: list[str] = field(default_factory=list)
    error: str | None = None

    @property
    def why_attention(self) -> str | None:
        """The first thing that the operator should look at."""
        failure = self.status.endswith("_FAILED") and (self.reason or self.status)
        unhealthy = (self.faults or [self.health]) if self.health == UNHEALTHY else []
        autoscaler = self.autoscaler == "failed" and self.autoscaler_detail
        # Failover hides these from the tenant, who could do nothing about them.
        full = (str(each) for g in self.groups for each in g.holds if each.code is not Code.QUOTA)
        drift = (f"drift: {each}" for each in self.drift or ())
        found = (self.error, failure, *self.disagreements, *unhealthy, autoscaler, *full, *drift)
        return next((each for each in found if each), None)


def gather(clusters: list[Any]) -> tuple[list[ClusterState], DriverError | None]:
    """Also gives the error if the management cluster is out of reach. The rows are still there."""
    templates = {each.uuid: each.name for each in inventory.templates()}
    states = [_from_rows(cluster, templates) for cluster in clusters]
    try:
        management().request("GET", "/api")
    except DriverError as outage:
        for state in states:
            state.error = "The management cluster cannot be read."
        return states, outage
    with reading(len(states)) as observed:
        for state in states:
            try:
                _add_live(state, observed(state.uuid))
            except DriverError as error:
                state.error = error.operator_text
    return states, None


@contextlib.contextmanager
def reading(clusters: int) -> Iterator[Callable[[str], View]]:
    """Gives what observes a cluster. If there are several, one list of each kind serves all."""
    try:
        yield _observed if clusters > 1 else observe.everything
    finally:
        runtime.current().stop()


def _observed(uuid: str) -> View:
    """As in a poll, only a cluster that seems to need something is read again."""
    if (cached := runtime.current().cached(home(uuid))) is not None:
        view = observe.of(uuid, cached, fresh=False)
        if (plan := reconcile.plan(view)).is_empty and not plan.faults:
            return view
    return observe.everything(uuid)


def _from_rows(cluster: Any, templates: Mapping[str, str]) -> ClusterState:
    reasons = cluster.health_status_reason or {}
    failed = (cluster.status or "").endswith("_FAILED")
    codes = failure_codes(cluster.status_reason) if failed else []
    groups = [
        GroupState(
            name=row.name,
            uuid=row.uuid,
            role=row.role,
            status=row.status,
            reason=row.status_reason,
            health=reasons.get(group_subject(row.name).key),
            node_count=row.node_count,
            min_node_count=row.min_node_count,
            max_node_count=row.max_node_count,
            image=row.image_id,
        )
        for row in rows.groups(cluster.uuid)
    ]
    return ClusterState(
        name=cluster.name or "",
        uuid=cluster.uuid,
        project_id=cluster.project_id,
        namespace=home(cluster.uuid),
        version=cluster.coe_version,
        status=cluster.status or UNKNOWN,
        reason=cluster.status_reason,
        health=cluster.health_status or UNKNOWN,
        health_reasons=reasons,
        groups=groups,
        template=templates.get(cluster.cluster_template_id),
        template_uuid=cluster.cluster_template_id,
        image=next((group.image for group in groups if group.role == "master"), None),
        faults=list(map(str, reported(reasons))),
        troubles=[Trouble.of(code) for code in codes],
    )


def _add_live(state: ClusterState, view: View) -> None:
    if view.foreign:
        state.error = guard.FOREIGN
        return
    if view.stored is None:
        # A create that is young or was refused has none, and nor has the end of a delete.
        if view.row.operation == "UPDATE" or view.row.status.endswith("_COMPLETE"):
            state.error = MISSING_RECORD
        return
    # A record of format 1 gets its bounds in the course of this.
    whole, plan = (view, Plan()) if view.deleting else preview.settled(view)
    planned, view = preview.of(view, whole, plan), whole
    for group in state.groups:
        if row := view.groups.get(group.uuid):
            _add_group(group, row, view)
    state.addons = {each.name: _release_state(each) for each in view.addons}
    release = autoscaler.release(view)
    if release:
        state.autoscaler = _release_state(release)
        polled = state.health_reasons.get(AUTOSCALER.key)
        state.autoscaler_detail = polled if release.ready else health.not_ready(release)
    else:
        state.autoscaler = "missing" if autoscaler.autoscaled_groups(view) else "off"
    drifted = [str(change) for change in planned.objects if not _is_bookkeeping(change)]
    state.drift = [*drifted, *(f"refused: {text}" for text in planned.refused)]
    state.disagreements = list(planned.disagreements)
    state.paused, state.asleep = view.paused, bool(hibernation.sleepers(view))
    state.trials = [each.command for each in view.record.trials]
    state.addon_versions = refresh.chart_versions(view.record.releases)
    faults = trial.faults(view)
    state.faults = list(dict.fromkeys(map(str, faults)))
    state.troubles = sorted({*state.troubles, *(Trouble.of(fault.code) for fault in faults)})
    if not (view.record.lacks or view.deleting):
        try:
            state.behind = {
                lag.name: lag.summary for lag in operator.refresh_of(view, Overrides()).lags
            }
        except DriverError as error:
            # A typo in the operator's files harms no running cluster, and must hide none.
            state.behind_error = error.operator_text


def _add_group(state: GroupState, row: GroupRow, view: View) -> None:
    group = view.record.group(row.uuid)
    if not group:
        return
    state.image, state.image_id = in_force.of(group, row).image_id, group.node.image.id
    scalable = view.scalable(group)
    state.managed_by = view.size(group).owner
    state.autoscaled = view.size(group).autoscaled
    if scalable:
        state.desired, state.ready = scalable.desired, scalable.ready or 0
        state.version = progress.running_version(view.objects, scalable)
        state.placements, state.history = capacity.placed(group, scalable), scalable.state.history
        state.usage = usage.of(view.objects, group, scalable)
        state.holds = capacity.held(group, scalable, view.now)
        machines = view.objects.members(scalable)
        state.blocked = scalable.blocked or progress.machine_obstacle(machines) or None


def _release_state(release: Release) -> str:
    return "ready" if release.ready else "failed" if release.failed else "pending"


def _is_bookkeeping(change: Change) -> bool:
    return bool(change.fields) and all(each.path in _BOOKKEEPING for each in change.fields)
