"""What a poll or an upgrade would change, found by running it as a rehearsal."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from magnum.common.context import RequestContext, make_admin_context

from magnum_capi import kinds, rehearsal
from magnum_capi.cloud.client import Client
from magnum_capi.cloud.logins import ClusterLogin
from magnum_capi.kube.client import management
from magnum_capi.kube.overlay import Overlay
from magnum_capi.manifests import autoscaler as autoscaler_manifests
from magnum_capi.manifests import finished
from magnum_capi.reconcile import addons, credential, polls, upgrade
from magnum_capi.reconcile.objects import Objects
from magnum_capi.reconcile.run import Run, attempt, everything, from_cache
from magnum_capi.spec import names
from magnum_capi.spec.fields import StatusRow
from magnum_capi.spec.model import GroupSpec
from magnum_capi.spec.names import Names
from magnum_capi.status import changes, progress
from magnum_capi.status.changes import Change, Field
from magnum_capi.status.observed import Snapshot


@dataclass(frozen=True, slots=True)
class Replacement:
    """A group whose nodes would be replaced, and the node settings that would differ."""

    group: str
    nodes: int
    fields: tuple[Field, ...]


@dataclass(frozen=True, slots=True)
class Preview:
    objects: tuple[Change, ...] = ()
    rows: tuple[Change, ...] = ()
    cloud: tuple[str, ...] = ()
    # What the driver holds back until the control plane runs the new version.
    later: tuple[Change, ...] = ()
    replacements: tuple[Replacement, ...] = ()
    refused: tuple[str, ...] = ()

    @property
    def changes_something(self) -> bool:
        return bool(self.objects or self.rows or self.cloud)


def look(uuid: str, cached: Snapshot | None = None) -> Run:
    """The cluster as it is."""
    cluster = Names(uuid)
    objects = everything(cluster) if cached is None else Objects(cluster, cached, direct=False)
    return Run(make_admin_context(all_tenants=True), objects)


def of_poll(now: Run) -> Preview:
    """As in a real poll, only a cluster that seems to need a change is read again."""
    context, uuid = now.context, now.names.uuid
    return _rehearse(
        now, lambda: from_cache(context, uuid, now.snapshot, _poll) or attempt(context, uuid, _poll)
    )


def of_upgrade(now: Run, template_uuid: str, batch_size: int) -> Preview:
    """The upgrade of the whole cluster, and the poll that follows it."""
    uuid, group = now.names.uuid, now.record.control_plane.uuid
    member = _as_project_member(now)

    def steps() -> Run:
        upgrade.upgrade(member, uuid, template_uuid, group, batch_size)
        return attempt(now.context, uuid, _poll)

    return _rehearse(now, steps)


def _poll(run: Run) -> Run:
    polls.reconcile_unless_deleting(run)
    return run


def _as_project_member(run: Run) -> RequestContext:
    """Names must resolve as they do for the tenant, who sees less than Magnum's own user."""
    token = Client(ClusterLogin(credential.current(run.objects))).token()
    return RequestContext(auth_token=token.auth_token, project_id=token.project_id, is_admin=False)


def _rehearse(before: Run, steps: Callable[[], Run]) -> Preview:
    overlay = Overlay(management())
    with rehearsal.begun(overlay) as noted:
        after = steps()
    written = [changes.of_object(each.before, each.after) for each in overlay.writes.values()]
    objects = tuple(filter(None, written))
    rows = {row.uuid: row for row in (before.row, *before.group_rows.values())}
    saved = [_row_change(rows[uuid], row) for uuid, row in noted.rows.items() if uuid in rows]
    recorded = bool(objects) and before.has_record and after.has_record
    done = {(change.kind, change.name) for change in objects}
    later = _releases(before, after) if recorded else ()
    return Preview(
        objects=objects,
        rows=tuple(filter(None, saved)),
        cloud=tuple(dict.fromkeys(noted.cloud)),
        later=tuple(change for change in later if (change.kind, change.name) not in done),
        replacements=tuple(_replacements(before, after)) if recorded else (),
        refused=tuple(f"{subject}: {text}" for subject, text in after.refused.items()),
    )


def _row_change(before: StatusRow, after: StatusRow | None) -> Change | None:
    kind = "node group" if hasattr(before, "node_count") else "cluster"
    if not after:
        return Change("delete", kind, before.name)
    unsaid = dict.fromkeys(("updated_at", "status_reason"))
    old, new = (dataclasses.asdict(row) | unsaid for row in (before, after))
    differing = changes.fields(old, new)
    return Change("update", kind, before.name, differing) if differing else None


def _releases(before: Run, after: Run) -> list[Change]:
    """How the add-ons and the autoscaler differ between the two records."""
    if before.record.cluster == after.record.cluster:
        return []
    old, new = _finished_releases(before), _finished_releases(after)
    return list(filter(None, (changes.of_object(old.get(k), new.get(k)) for k in {**old, **new})))


def _finished_releases(run: Run) -> dict[tuple[str, str], kinds.Object]:
    return {
        (obj["kind"], obj["metadata"]["name"]): obj
        for obj in finished.objects(run.record, run.group_rows, run.settings)
        if obj["metadata"]["labels"].get(names.COMPONENT_LABEL)
        in (addons.COMPONENT, autoscaler_manifests.COMPONENT)
    }


def _replacements(before: Run, after: Run) -> Iterator[Replacement]:
    for group in after.record.groups:
        was = before.record.group(group.uuid)
        old, new = before.scalable(group), after.scalable(group)
        if not (was and old and new) or group.deleting:
            continue
        # A control plane has no bootstrap template, and a zone is in none.
        differing = changes.fields(_node_settings(was), _node_settings(group))
        nodes = len(progress.machines_of(before.snapshot, old.name)) or old.replicas or 0
        if nodes and (differing or old.template != new.template):
            yield Replacement(group.name, nodes, differing)


def _node_settings(group: GroupSpec) -> dict[str, Any]:
    hashes = {"machine_hash": group.machine_hash, "bootstrap_hash": group.bootstrap_hash}
    version = {"version": group.node.image.version, "zone": group.node.zone}
    rendered = {"image": group.node.image.id, "flavor": group.node.flavor.name}
    return hashes | version | rendered
