"""What only an operator asks for: to repair, to forget, to refresh, and to delete an orphan."""

from typing import Any

from magnum_capi import kinds, rows
from magnum_capi.cloud import credentials
from magnum_capi.engine import loop, observe, preview, probes
from magnum_capi.engine.preview import Preview
from magnum_capi.engine.runtime import management
from magnum_capi.errors import Misconfigured, Unavailable
from magnum_capi.objects.observed import Scalable
from magnum_capi.operations import common
from magnum_capi.plan import commits, reconcile, teardown
from magnum_capi.plan.actions import Plan, Step
from magnum_capi.plan.commits import delete, refresh
from magnum_capi.plan.commits import repair as repairs
from magnum_capi.plan.view import Orphan, View
from magnum_capi.spec import annotations, names, record
from magnum_capi.spec.addons.refresh import Overrides
from magnum_capi.spec.record import Copy
from magnum_capi.status.clock import Clock


def repair(context: Any, uuid: str, *, write: bool) -> Preview:
    """Gives the plan, with the disagreements that are left after it."""

    def work(view: View) -> Preview:
        repairs.check_repairable(view)
        whole = preview.settled(view, reconcile.preparation)[0] if view.has_record else view
        evidence = repairs.Evidence(
            copies(view), probes.releases(view.names), rows.template_uuids()
        )
        planned = repairs.commit(view, whole, evidence)
        _, left = preview.settled(preview.as_if_saved(view, planned))
        shown = preview.of(view, view, Plan((Step(None, planned),), faults=left.faults))
        if write:
            loop.commit(context, view, *planned)
        return shown

    return loop.attempt(uuid, work)


def forget(context: Any, uuid: str, *, write: bool) -> list[str]:
    """Gives what may be left."""
    known = observe.rows_alone(uuid)
    commits.check_ours(known)
    try:
        view = observe.everything(uuid)
    except (Unavailable, Misconfigured) as error:
        if known.row.operation != "DELETE":
            raise
        left = [f"Namespace {known.names.home}, which cannot be read: {error.operator_text}"]
    else:
        delete.check_hopeless(view, common.facts(context, view))
        left = delete.left_on_management_cluster(view)
    if write:
        common.commit(context, uuid, delete.forget, observe.rows_alone)
    return [*left, *delete.left_in_cloud(known)]


def refresh_of(view: View, overrides: Overrides) -> refresh.Refresh:
    """For a view whose record is whole. Nothing is written."""
    secret = management().get(kinds.SECRET, view.names.home, names.CLOUD_SECRET)
    trust = refresh.Trust(secret, credentials.ca_bundle(), credentials.verifies())
    return refresh.resolved(view, overrides, trust)


def describe_orphan(orphan: Orphan) -> list[str]:
    """What a delete would remove, besides the credentials."""
    view = _observe_orphan(orphan)
    namespace = [f"namespace {view.names.home}, with all in it"] if view.namespace else []
    return [*namespace, *probes.leftovers(view).describe()]


def delete_orphan(context: Any, orphan: Orphan) -> str | None:
    """Nothing polls it, so the caller repeats this. Gives what it waits for, or None at the end."""

    def work(view: View) -> str | None:
        view, plan = loop.converge(context, view, reconcile.of_orphan)
        for error in plan.errors.values():
            raise error
        stage = teardown.of_orphan(view, Clock(view.now))
        return None if stage.is_empty else stage.waiting or "Deleting its objects."

    return loop.attempt(orphan.uuid, work, lambda _: _observe_orphan(orphan))


def _observe_orphan(orphan: Orphan) -> View:
    view = observe.orphan(orphan)
    delete.check_orphan(view)
    return view


def copies(view: View) -> dict[str, Copy]:
    """The groups' copies of the record, by UUID."""
    found = []
    for each in view.objects:
        if isinstance(each, Scalable) and each.group and not each.deleting:
            live = management().get(kinds.BY_NAME[each.kind], view.names.namespace, each.name)
            held = live["metadata"].get("annotations", {}) if live else {}
            if annotations.RECORD_COPY in held:
                found.append((each.group, record.load_copy(held[annotations.RECORD_COPY])))
    # Of a group's several objects, the one with the newest copy wins.
    found.sort(key=lambda each: (each[1].group.asked_at, each[1].group.limits.asked_at))
    # A copy of another group's object, made by hand, brings that group's copy along.
    return {uuid: copy for uuid, copy in found if copy.group.uuid == uuid}
