"""What a reconcile or an upgrade would change."""

import dataclasses

from magnum_capi.engine import observe, preview
from magnum_capi.engine.preview import Preview
from magnum_capi.errors import DriverError, InvalidInput, Unavailable
from magnum_capi.fleet import inventory, survey
from magnum_capi.operations import common
from magnum_capi.plan import commits, health, reconcile
from magnum_capi.plan.actions import MakeServerGroup, Step
from magnum_capi.plan.commits import upgrade
from magnum_capi.plan.view import View


@dataclasses.dataclass(frozen=True, slots=True)
class Entry:
    name: str
    uuid: str
    plan: Preview
    error: str | None = None  # why it has no plan


def of_all() -> list[Entry]:
    clusters, entries = inventory.own_clusters(), []
    with survey.reading(len(clusters)) as observed:
        for row in clusters:
            try:
                entries.append(Entry(row.name or "", row.uuid, _of_reconcile(observed(row.uuid))))
            except Unavailable:
                raise
            except DriverError as error:
                entries.append(Entry(row.name or "", row.uuid, Preview(), error.operator_text))
    return entries


def of_one(reference: str, template: str | None, batch_size: int) -> Preview:
    cluster = inventory.own_cluster(reference)
    now = observe.everything(cluster.uuid)
    if template is None:
        return _of_reconcile(now)
    _check_reconciled(now)
    return of_upgrade(now, inventory.own_template(template, cluster.project_id).uuid, batch_size)


def of_upgrade(now: View, template_uuid: str, batch_size: int) -> Preview:
    """The upgrade of the whole cluster, and the plan that follows it."""
    try:
        commits.check_open(now)
        view, _ = preview.settled(now, reconcile.preparation)
        master = view.record.control_plane.uuid
        asked = upgrade.commit(master, template_uuid, batch_size, view, common.facts(None, view))
    except InvalidInput as error:
        raise InvalidInput(f"This upgrade would be refused. {error.operator_text}") from None
    view, plan = preview.settled(dataclasses.replace(preview.as_if_saved(view, asked), tried=()))
    in_cloud = Step(None, tuple(each for each in asked if isinstance(each, MakeServerGroup)))
    return preview.of(now, view, dataclasses.replace(plan, steps=(in_cloud, *plan.steps)))


def _check_reconciled(now: View) -> None:
    if now.deleting:
        raise InvalidInput("The cluster is being deleted, so nothing reconciles it.")
    commits.check_ours(now)
    _ = now.record  # A missing or damaged one is an error here, and not a lack of changes.


def _of_reconcile(now: View) -> Preview:
    _check_reconciled(now)
    planned = preview.of(now, *preview.settled(now))
    paused = (f"cluster: {health.why_unknown(now)}",) if now.paused else ()
    return dataclasses.replace(planned, refused=(*planned.refused, *paused))
