"""Cluster upgrade. One record holds the control plane and every group, so one write commits it."""

import dataclasses
from collections.abc import Collection

from magnum_capi import kinds
from magnum_capi.errors import InvalidInput
from magnum_capi.manifests import addons as addon_manifests
from magnum_capi.manifests.render import Renderer
from magnum_capi.objects.observed import Machine
from magnum_capi.plan import agreement, backups, commits, operation, outbox
from magnum_capi.plan.actions import SaveRecord
from magnum_capi.plan.commits import Commit, Facts, node_templates
from magnum_capi.plan.view import View
from magnum_capi.spec import cluster_api, fields, placements, record
from magnum_capi.spec.cluster import Resolved
from magnum_capi.spec.model import ClusterSpec, GroupSpec
from magnum_capi.spec.record import Kind, Manifest, Record, Releases
from magnum_capi.spec.upgrade import resolve_group_upgrade, resolve_upgrade

MAX_BATCH_SIZE = 5000  # the nodes that a Kubernetes cluster can have


def commit(
    group_uuid: str, template_uuid: str, batch_size: int, view: View, facts: Facts
) -> Commit:
    """A default group stands for the cluster."""
    if view.deleting:
        raise InvalidInput("The cluster is being deleted.")
    catalog = facts.catalog()
    before, named = view.record, view.group_row(group_uuid)
    if not 1 <= batch_size <= MAX_BATCH_SIZE:
        raise InvalidInput(f"max_batch_size cannot be {batch_size}. Use 1 to {MAX_BATCH_SIZE}.")
    check_stores_agree(view)
    if named.is_default:
        old, new = facts.template(view.row.cluster_template_id), facts.template(template_uuid)
        machines = view.objects.all(kinds.MACHINE, Machine)
        running = {each.version for each in machines if each.node and each.version}
        resolved = resolve_upgrade(
            before, view.row, list(view.groups.values()), old, new, catalog, view.settings, running
        )
        if (version := resolved.cluster.version) != before.cluster.version:
            release = facts.control_plane_release()
            cluster_api.check(release, version, running or [before.cluster.version])
        stored = operation.begun(
            before, Kind.UPGRADE, facts.user_id, releases(view, resolved.cluster)
        )
    else:
        image_id, stored = view.group_row(before.control_plane.uuid).image_id, before
        resolved = resolve_group_upgrade(before, view.row, named, image_id, catalog, view.settings)
    stored, changed = _recorded(view, facts, stored, resolved, batch_size)
    node_templates.check_quota(view, changed, catalog)
    keys = backups.new_keys(view, stored.cluster)
    return (*commits.server_groups(changed), *keys, SaveRecord(stored))


def check_stores_agree(view: View) -> None:
    """An upgrade builds on the rows and the record, and would make any of their past the future."""
    commits.recorded_group(view, view.record.control_plane.uuid)
    if not agreement.record_is_current(view):
        raise agreement.refusal(agreement.RECORD_IS_BEHIND)
    living = [group for group in view.record.groups if not view.group_is_deleted(group.uuid)]
    agreement.check_columns(view, living)


def _recorded(
    view: View, facts: Facts, stored: Record, resolved: Resolved, batch_size: int
) -> tuple[Record, list[GroupSpec]]:
    stored = dataclasses.replace(
        stored, cluster=resolved.cluster, columns=resolved.row.columns, inherited=resolved.inherited
    )
    changed = []
    for group, row in resolved.groups:
        care = dataclasses.replace(group.care, max_surge=batch_size)
        group = node_templates.rerendered(
            view, facts, resolved.cluster, dataclasses.replace(group, care=care)
        )
        group = node_templates.stamped(commits.recorded_group(view, group.uuid), group, view.now)
        group = node_templates.within_limits(view, group)
        changed.append(group)
        begun = dataclasses.replace(row, **fields.UPDATE_BEGUN)
        stored = outbox.with_changes(stored.with_group(group), view.group_row(row.uuid), begun)
    placements.check_cluster(stored.workers)
    begun_row = dataclasses.replace(resolved.row, **fields.UPDATE_BEGUN)
    return outbox.with_changes(stored, view.row, begun_row), changed


def releases(view: View, cluster: ClusterSpec, kept: Collection[str] = ()) -> Releases:
    """Only what the record's add-ons have lost has been turned off: see ``spec/carry_over.py``."""
    before, earlier = view.record, view.record.all_releases
    anew = tuple(addon for addon in cluster.addons if addon.name not in kept)
    renderer = Renderer(dataclasses.replace(cluster, addons=anew), view.settings.template_dir)
    wanted = {m.name: m for m in addon_manifests.rendered(renderer, before.credential.id).manifests}
    for name, old in {m.name: m for each in earlier for m in each.manifests}.items():
        _check_target(old, wanted.get(name, old))
    off = {addon.name for addon in before.cluster.addons}.union(*(each.removed for each in earlier))
    removed = off - {addon.name for addon in cluster.addons}
    staying = {each.name: each for each in before.releases.manifests if each.name not in removed}
    asked_at = record.stamp(view.now, *(each.asked_at for each in earlier))
    return Releases(tuple((staying | wanted).values()), asked_at, tuple(sorted(removed)))


def _check_target(old: Manifest, new: Manifest) -> None:
    """``spec/carry_over.py`` holds add-ons in place, but an operator's template can move one."""
    was, now = addon_manifests.target(old), addon_manifests.target(new)
    if changed := [name for name in was if was[name] != now[name]]:
        raise InvalidInput(
            f"The add-on {old.name} would get another {', '.join(changed)}, for which Flux would "
            "uninstall it. The operator must take that change out of helm-release.yaml.j2."
        )
