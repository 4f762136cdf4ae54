"""Brings the record and the rows back in line with the running objects. It changes no node."""

import dataclasses
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from magnum_capi.errors import InvalidInput
from magnum_capi.kinds import Object
from magnum_capi.manifests import addons as addon_manifests
from magnum_capi.manifests.render import Renderer
from magnum_capi.objects import size
from magnum_capi.objects.observed import Machine, Scalable
from magnum_capi.plan import agreement, commits, count, credential, guard, migration, writes
from magnum_capi.plan.actions import Action, CreateRow, DestroyRow, SaveRecord
from magnum_capi.plan.commits import hibernate
from magnum_capi.plan.view import View
from magnum_capi.spec import fields
from magnum_capi.spec.fields import GroupRow
from magnum_capi.spec.model import GroupSpec, Limits
from magnum_capi.spec.record import Copy, CredentialRef, Record, Releases, stamp


@dataclass(frozen=True, slots=True)
class Evidence:
    """What the running objects say beyond what a view keeps of them."""

    copies: Mapping[str, Copy]  # by the group's UUID
    releases: Sequence[Object]
    templates: frozenset[str]  # the UUIDs of those that Magnum has


def check_repairable(view: View) -> None:
    commits.check_ours(view)
    if view.deleting:
        raise InvalidInput("The cluster is being deleted, so there is nothing to repair.")
    if view.paused:
        raise InvalidInput(guard.PAUSED)
    if not view.cluster or view.cluster.deleting:
        raise InvalidInput(
            "The management cluster has no Cluster for it, so there are no objects to go by. "
            "Check [magnum_capi] kubeconfig, or restore the cluster's namespace."
        )


def commit(view: View, whole: View, evidence: Evidence) -> commits.Commit:
    """``whole`` is the view as if its record had been migrated, and its outbox delivered."""
    stored = record_of(whole, evidence)
    saved = () if stored == view.stored else (SaveRecord(stored),)
    return (*saved, *rows_of(dataclasses.replace(view, stored=stored)))


def record_of(view: View, evidence: Evidence) -> Record:
    record = view.record if view.has_record else _from_nothing(view, evidence)
    known = dataclasses.replace(view, stored=record)
    if not agreement.record_is_current(known):
        record = dataclasses.replace(record, row_updates=())
    for uuid, copy in evidence.copies.items():
        group = record.group(uuid)
        if not known.group_is_deleted(uuid) and (
            not group or agreement.record_is_behind(known, group)
        ):
            record = _with_copy(record, copy)
    for group in record.groups:
        if scalable := view.scalable(group):
            record = record.with_group(_holding(group, scalable, view.now))
        elif not known.group_is_deleted(group.uuid) and _is_gone(view, group.uuid):
            record = record.without_group(group.uuid)
    # A request to wake, or another schedule, may have reached only some of the groups.
    record = hibernate.spread(record, hibernate.newest(record), view.now)
    columns = json.loads(record.columns)
    if columns["cluster_template_id"] not in evidence.templates:
        # Magnum cannot show a cluster whose template it has lost.
        columns["cluster_template_id"] = view.row.cluster_template_id
        record = dataclasses.replace(record, columns=json.dumps(columns, sort_keys=True))
    return _with_releases(known, record, evidence) if any(agreement.of_addons(known)) else record


def _from_nothing(view: View, evidence: Evidence) -> Record:
    copy = next((each for each in evidence.copies.values() if each.cluster), None)
    if not (copy and copy.cluster):
        raise InvalidInput(
            "The record is lost, and the control plane holds no copy of it. Restore the ConfigMap "
            "magnum-capi-record from a backup."
        )
    held = credential.in_secret(view) or CredentialRef("", view.row.user_id)
    return Record(
        copy.cluster,
        (copy.group,),
        held,
        credential_owners=(held.user_id,),
        columns=copy.columns,
        inherited=copy.inherited,
        releases=Releases(()),
        made=True,
        lacks=(*copy.lacks, "operation"),
    )


def _with_copy(record: Record, copy: Copy) -> Record:
    record = dataclasses.replace(record.with_group(copy.group), lacks=(*record.lacks, *copy.lacks))
    if not copy.cluster:
        return record
    values = {addon.name: addon.operator_values for addon in record.cluster.addons}
    addons = tuple(
        dataclasses.replace(addon, operator_values=values.get(addon.name, addon.operator_values))
        for addon in copy.cluster.addons
    )
    cluster = dataclasses.replace(copy.cluster, addons=addons)
    if cluster.version != record.cluster.version:
        record = dataclasses.replace(record, last_operation=None)  # A later one has overtaken it.
    return dataclasses.replace(
        record, cluster=cluster, columns=copy.columns, inherited=copy.inherited
    )


def _with_releases(view: View, record: Record, evidence: Evidence) -> Record:
    wanted = {addon.name for addon in record.cluster.addons}
    missing = tuple(each for each in record.releases.manifests if each.name in wanted)
    running = migration.running_releases(
        evidence.releases, Releases(missing, record.releases.asked_at)
    )
    if record.operation and record.all_releases[-1].asked_at <= running.asked_at:
        record = record.with_operation(releases=None)
    if len(record.all_releases) == 1:
        # No copy holds the operator's values, or what a refresh has brought.
        renderer = Renderer(record.cluster, view.settings.template_dir)
        live = (addon_manifests.as_it_runs(renderer, obj) for obj in evidence.releases)
        addons = {each.name: each for each in (*record.cluster.addons, *live)}
        cluster = dataclasses.replace(record.cluster, addons=tuple(addons.values()))
        record = dataclasses.replace(record, cluster=cluster)
    return dataclasses.replace(record, releases=running)


def _holding(group: GroupSpec, scalable: Scalable, now: float) -> GroupSpec:
    """The group with bounds that hold all its nodes."""
    limits, live = size.in_force(group, scalable, now).bounds, scalable.desired
    if not limits or live <= limits.high:
        return group
    low = live if limits.low == limits.high else limits.low
    return dataclasses.replace(group, limits=Limits(low, live, stamp(now, group.limits.asked_at)))


def _is_gone(view: View, uuid: str) -> bool:
    """A default group stays, since Magnum needs its row. So does one with a request under way."""
    row = view.groups.get(uuid)
    has_nodes = any(isinstance(o, Scalable | Machine) and o.group == uuid for o in view.objects)
    return not has_nodes and not (row and (row.is_default or row.in_progress))


def rows_of(view: View) -> Iterator[Action]:
    record = view.record
    owner = {"user_id": record.credential.user_id}
    yield from writes.save(view.row, **json.loads(record.columns), **owner)
    # These first, since a group that runs may have the name of one that does not.
    gone = [
        row.uuid
        for row in view.groups.values()
        if not record.group(row.uuid) and not row.failed and _is_gone(view, row.uuid)
    ]
    yield from map(DestroyRow, gone)
    # MySQL's unique key on the name ignores case.
    taken = {row.name.lower() for row in view.groups.values() if row.uuid not in gone}
    for group in record.groups:
        if not view.group_is_deleted(group.uuid) and not agreement.record_is_behind(view, group):
            yield from _row(view, group, taken)


def _row(view: View, group: GroupSpec, taken: set[str]) -> Iterator[Action]:
    row, scalable = view.groups.get(group.uuid), view.scalable(group)
    columns = json.loads(group.columns)
    columns |= {"min_node_count": group.limits.low, "max_node_count": group.limits.high}
    if scalable and not (row and count.is_agreed(view, group)):
        columns["node_count"] = scalable.desired
        # Without this, a count that the autoscaler changes meanwhile would be disputed again.
        if agreed := scalable.state.agreed:
            yield from writes.note(scalable, agreed=agreed | {scalable.desired})
    if row:
        yield from writes.save(row, **columns)
    elif scalable:
        name = f"{group.name[:240]}-{group.uuid[:8]}" if group.name.lower() in taken else group.name
        taken.add(name.lower())
        status = fields.UPDATE_COMPLETE
        yield CreateRow(
            GroupRow(uuid=group.uuid, name=name, role=group.role, status=status, **columns)
        )
