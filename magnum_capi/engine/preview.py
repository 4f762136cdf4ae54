"""A plan as the commands show it. Nothing here writes."""

import dataclasses
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from magnum_capi import kinds
from magnum_capi.cloud import server_groups
from magnum_capi.engine import loop, probes
from magnum_capi.engine.runtime import management
from magnum_capi.errors import DriverError
from magnum_capi.kinds import Object
from magnum_capi.manifests import finished
from magnum_capi.manifests import group as group_manifests
from magnum_capi.objects import changes, decode
from magnum_capi.objects.changes import Change, Field
from magnum_capi.objects.observed import Scalable
from magnum_capi.objects.raw import dig
from magnum_capi.plan import actions, agreement, reconcile
from magnum_capi.plan.actions import RECORD, Action, Plan
from magnum_capi.plan.group import living
from magnum_capi.plan.view import View
from magnum_capi.spec import annotations
from magnum_capi.spec.addons import merged
from magnum_capi.spec.fields import GroupRow, StatusRow
from magnum_capi.spec.model import ClusterSpec, GroupSpec
from magnum_capi.spec.record import Record
from magnum_capi.status.findings import Fault, group_subject


@dataclass(frozen=True, slots=True)
class Replacement:
    """A group whose nodes would be replaced, and the node settings that would differ."""

    group: str
    nodes: int
    fields: tuple[Field, ...]


@dataclass(frozen=True, slots=True)
class Removal:
    group: str
    nodes: int


@dataclass(frozen=True, slots=True)
class Preview:
    objects: tuple[Change, ...] = ()
    rows: tuple[Change, ...] = ()
    cloud: tuple[str, ...] = ()
    # What the driver holds back until the control plane runs the new version.
    later: tuple[Change, ...] = ()
    replacements: tuple[Replacement, ...] = ()
    removals: tuple[Removal, ...] = ()
    uninstalls: tuple[str, ...] = ()
    refused: tuple[str, ...] = ()
    disagreements: tuple[str, ...] = ()

    @property
    def replaced(self) -> int:
        return sum(each.nodes for each in self.replacements)

    @property
    def removed(self) -> int:
        return sum(each.nodes for each in self.removals)

    @property
    def changes_something(self) -> bool:
        return bool(self.objects or self.rows or self.cloud)


def settled(view: View, planner: loop.Planner = reconcile.plan) -> tuple[View, Plan]:
    """The first plan that touches more than the record and the rows, and the view that it has."""
    plan = planner(view)
    for _ in range(loop.MAX_ROUNDS):
        in_stores = (actions.SaveRecord, actions.SaveRow, actions.Confirm)
        if plan.is_empty or not all(isinstance(action, in_stores) for action in plan.actions):
            break
        view = as_if_saved(view, plan.actions)
        for need in plan.needs:
            view = probes.answered(view, need)
        plan = planner(view)
    return view, plan


def as_if_saved(view: View, planned: Iterable[Action]) -> View:
    """The view with these changes to the record and the rows."""
    for action in planned:
        groups: dict[str, Any] = dict(view.groups)
        if isinstance(action, actions.SaveRecord):
            view = dataclasses.replace(view, stored=action.record)
        elif isinstance(action, actions.SaveRow) and action.uuid == view.row.uuid:
            view = dataclasses.replace(view, row=dataclasses.replace(view.row, **action.columns))
        elif isinstance(action, actions.SaveRow):
            groups[action.uuid] = dataclasses.replace(groups[action.uuid], **action.columns)
        elif isinstance(action, actions.CreateRow):
            groups[action.row.uuid] = action.row
        elif isinstance(action, actions.DestroyRow):
            del groups[action.uuid]
        view = dataclasses.replace(view, groups=groups, tried=(*view.tried, action))
    return view


def of(before: View, view: View, plan: Plan) -> Preview:
    """What would differ from ``before``, once ``view`` is saved and its plan is applied."""
    after = as_if_saved(view, plan.actions)
    objects = (*_record_change(before, after), *_object_changes(view, plan.actions))
    done = {(change.kind, change.name) for change in objects}
    later = _releases(before, after) if before.has_record and after.has_record else []
    errors = {Fault.of(*each) for each in plan.errors.items()}
    return Preview(
        objects=objects,
        rows=tuple(_row_changes(before, after)),
        cloud=tuple(text for action in plan.actions for text in _cloud_change(view, action)),
        later=tuple(change for change in later if (change.kind, change.name) not in done),
        replacements=tuple(_replacements(before, after, plan)),
        removals=tuple(_removals(after, plan)),
        uninstalls=tuple(
            dict.fromkeys(
                change.name
                for change in (*objects, *later)
                if (change.action, change.kind) == ("delete", kinds.HELM_RELEASE.name)
            )
        ),
        refused=tuple(str(fault) for fault in plan.faults if fault in errors),
        disagreements=tuple(str(fault) for fault in plan.faults if fault not in errors),
    )


def _object_changes(view: View, planned: Iterable[Action]) -> Iterator[Change]:
    net: dict[actions.Ref, tuple[Object | None, Object | None]] = {}
    for action in planned:
        if isinstance(action, actions.Write):
            if action.ref not in net:
                live = None if isinstance(action, actions.Create) else _live(view, action.ref)
                net[action.ref] = (live, live)
            net[action.ref] = (net[action.ref][0], _written(net[action.ref][1], action))
    yield from filter(None, (changes.of_object(*versions) for versions in net.values()))


def _live(view: View, ref: actions.Ref) -> Object | None:
    return management().get(ref.kind, view.namespace_of(ref), ref.name)


def _written(live: Object | None, action: actions.Write) -> Object | None:
    if isinstance(action, actions.Create):
        return action.obj
    if isinstance(action, actions.Delete) or not live:
        return None
    if isinstance(action, actions.Replace):
        return _defaulted(live, action.obj)
    if isinstance(action, actions.Label):
        return action.onto(live)
    return dict(merged(live, action.body(decode.decode(action.ref.kind, live))))


def _defaulted(live: Object, obj: Object) -> Object:
    """With what the API server and its webhooks would fill in, which is then no difference."""
    wanted = changes.replaced(live, obj)
    try:
        return management().replace(wanted, dry_run=True)
    except DriverError:
        return wanted


def _record_change(before: View, after: View) -> Iterator[Change]:
    if not after.has_record or after.stored == before.stored:
        return
    if not before.has_record:
        yield Change("update" if before.stored else "create", RECORD.kind.name, RECORD.name)
        return
    differing = changes.fields(_outline(before.record), _outline(after.record))
    yield Change("update", RECORD.kind.name, RECORD.name, differing)


def _outline(record: Record) -> dict[str, Any]:
    """What an operator looks for in a record. The whole would fill pages."""

    def group(each: GroupSpec) -> dict[str, Any]:
        limits = {"min": each.limits.low, "max": each.limits.high}
        return {"version": each.node.image.version, "flavor": each.node.flavor.name, **limits}

    manifests = record.releases.manifests
    charts = {each.name: dig(json.loads(each.text), "spec", "chart", "spec") for each in manifests}
    return {
        "version": record.cluster.version,
        "groups": {each.name: group(each) for each in record.groups},
        "addons": {name: dig(chart, "version") for name, chart in charts.items()},
    }


def _row_changes(before: View, after: View) -> Iterator[Change]:
    def columns(row: StatusRow) -> dict[str, Any]:
        return dataclasses.asdict(row) | dict.fromkeys(("updated_at", "status_reason"))

    old, new = ({row.uuid: row for row in (v.row, *v.groups.values())} for v in (before, after))
    for uuid, row in (old | new).items():
        kind = "node group" if isinstance(row, GroupRow) else "cluster"
        if uuid not in old or uuid not in new:
            yield Change("create" if uuid in new else "delete", kind, row.name)
        elif differing := changes.fields(columns(old[uuid]), columns(row)):
            yield Change("update", kind, row.name, differing)


def _cloud_change(view: View, action: Action) -> Iterator[str]:
    if isinstance(action, actions.MakeServerGroup):
        name = view.names.server_group(action.group, action.policy)
        if not server_groups.exists(probes.credential(view.names), name):
            yield f"make server group {name} in Nova"
    elif isinstance(action, actions.Revoke):
        yield from (f"revoke application credential {each.id}" for each in action.credentials)
    elif isinstance(action, actions.ReplaceSigner):
        yield "put the client CA's key into Magnum's certificate store"
    elif isinstance(action, actions.DeleteCertificates):
        yield from (f"delete certificate {each}" for each in action.references)
    elif isinstance(action, actions.RevokeAll):
        yield f"revoke the application credentials named {view.names.cloud_prefix}*"
    elif isinstance(action, actions.SweepServerGroups):
        yield f"delete the server groups named {view.names.cloud_prefix}{action.group or ''}*"


def _releases(before: View, after: View) -> list[Change]:
    """How the add-ons and the autoscaler differ once the control plane runs the new version."""
    if not (after.record.operation and after.record.operation.releases):
        return []
    running = dataclasses.replace(
        before.record, releases=after.record.releases, last_operation=None
    )
    both = (finished.releases(each, after.settings) for each in (running, after.record))
    old, new = ({(obj["kind"], obj["metadata"]["name"]): obj for obj in each} for each in both)
    found = []
    for key in {**old, **new}:
        was, now = old.get(key), new.get(key)
        if was and now and was != now and (live := _live(before, actions.Ref.of(was))):
            was, now = _defaulted(live, was), _defaulted(live, now)
        found.append(changes.of_object(was, now))
    return list(filter(None, found))


def _replacements(before: View, after: View, plan: Plan) -> Iterator[Replacement]:
    """By the record, since one plan holds only the first of the placements that will roll."""
    for group in living(after):
        if group_subject(group.name) in plan.errors or agreement.record_is_behind(after, group):
            continue
        earlier = (before.has_record and before.record.group(group.uuid)) or group
        was = {part.placement.name: part for part in earlier.parts}
        clusters = ((before if before.has_record else after).record.cluster, after.record.cluster)
        shared = changes.fields(*(_shared_settings(each, group) for each in clusters))
        for part in group.parts:
            old = before.scalable(part)
            if not old or old.annotations.get(annotations.REVISION) == part.revision:
                continue
            # A control plane has no bootstrap template, and a zone is in none.
            differing = changes.fields(*map(_node_settings, (was.get(old.name, part), part)))
            wanted = (part.node.image.version, *group_manifests.template_names(part).values())
            nodes = len(before.objects.members(old)) or old.replicas or 0
            if nodes and (differing or wanted != old.template[: len(wanted)]):
                title = f" in {part.placement.title}" if len(group.placements) > 1 else ""
                yield Replacement(group.name + title, nodes, differing + shared)


def _removals(view: View, plan: Plan) -> Iterator[Removal]:
    for action in plan.actions:
        if isinstance(action, actions.Patch | actions.Delete):
            found = view.objects.get(action.ref.kind, action.ref.name, Scalable)
            left = action.spec.get("replicas") if isinstance(action, actions.Patch) else 0
            if found and left is not None and found.desired > left:
                row = view.groups.get(found.group or "")
                yield Removal(row.name if row else found.name, found.desired - left)


def _shared_settings(cluster: ClusterSpec, group: GroupSpec) -> dict[str, Any]:
    """What the group's nodes get from the cluster."""
    host, api = cluster.host, cluster.api_server
    of_api = dataclasses.asdict(api) | {"arguments": dict(api.arguments)}
    return dataclasses.asdict(host.baseline(group.is_control_plane)) | {
        "proxy": dict(host.proxy_environment),
        "insecure_registry": host.insecure_registry,
        "image_registry": host.image_registry,
        "api_server": of_api if group.is_control_plane else None,
        "etcd": dataclasses.asdict(cluster.etcd) if group.is_control_plane else None,
    }


def _node_settings(group: GroupSpec) -> dict[str, Any]:
    node = group.node
    return dataclasses.asdict(node) | {
        "image": node.image.id,
        "version": node.image.version,
        "flavor": node.flavor.name,
        "labels": dict(node.labels),
        "kubelet_arguments": dict(node.kubelet_arguments),
        "machine_hash": group.machine_hash,
        "bootstrap_hash": group.bootstrap_hash,
    }
