"""Keeps a group's count, its bounds and Magnum's row in step, without fighting whoever scales."""

import dataclasses

from magnum_capi.errors import InvalidInput
from magnum_capi.manifests import group as manifests
from magnum_capi.manifests.scaling import autoscaler_annotations
from magnum_capi.reconcile.run import Run
from magnum_capi.spec import annotations, bounds, fields
from magnum_capi.spec.fields import GroupRow
from magnum_capi.spec.model import GroupSpec
from magnum_capi.status import count, outcome, progress
from magnum_capi.status.clock import epoch
from magnum_capi.status.observed import Scalable
from magnum_capi.status.progress import Awaited

# Magnum saves a resize before it calls the driver. For this many seconds a poll leaves a shrink to
# that call, which alone knows the nodes to remove, and a refusal, which Magnum then takes back.
HANDOVER = 30


def check_resize(run: Run, group: GroupSpec, row: GroupRow, node_count: int) -> None:
    if owner := count.owner(run.scalable(group)):
        raise InvalidInput(
            f"The count of node group {group.name} is managed by {owner}. Scale it there, or ask "
            f"the operator to remove the annotation {annotations.MANAGED_BY}."
        )
    wanted = dataclasses.replace(row, node_count=node_count)
    bounds.check(run.record.cluster, group, wanted, run.settings)


def follow(run: Run, group: GroupSpec, scalable: Scalable) -> bool:
    """What a poll does. False while a resize is left to the conductor that received it."""
    row = run.group_row(group.uuid)
    if not count.of(scalable, row.node_count, bounds.of(group, row)).resize_pending:
        agree(run, group, None)
        return True
    refusal = None
    try:
        check_resize(run, group, row, row.node_count)
    except InvalidInput as error:
        refusal = error.tenant_text
    shrinking = row.in_progress and row.node_count < scalable.desired
    if (refusal or shrinking) and not run.clock.passed(epoch(row.updated_at) + HANDOVER):
        return False
    if outcome.lifted(row):
        # After a refusal Magnum puts back the count that it read, however old. Nobody asks for it.
        agree(run, group, None)
        return True
    if refusal and row.in_progress:
        run.save_group(row.uuid, status=fields.UPDATE_FAILED, status_reason=refusal)
    agree(run, group, None if refusal else row.node_count, awaited=row.in_progress and not refusal)
    return not refusal


def agree(run: Run, group: GroupSpec, requested: int | None, *, awaited: bool = False) -> None:
    """Brings the object and the row to the requested count, or else to the live one.

    The two cannot be written at once. So the object first lists both the row's old count and its
    new one as agreed, and a crash or a race in between is never taken for a resize.
    """
    row, scalable = run.group_row(group.uuid), run.scalable(group)
    assert scalable
    current = count.of(scalable, row.node_count, bounds.of(group, row))
    target = current.target(requested)
    wanted = _autoscaler_annotations(run, group, row, scalable)
    if awaited:
        earlier = Awaited.of(scalable) or Awaited(target, 0)
        since = int(run.clock.now)
        wanted[annotations.AWAITED] = str(dataclasses.replace(earlier, count=target, since=since))
    in_doubt = current.agreed | {current.stored, target}
    if current.follows_live:
        wanted[annotations.AGREED_COUNT] = count.written(in_doubt)
    _write(run, group, wanted, target)
    if current.stored != target or (current.follows_live and len(in_doubt) > 1):
        if run.scalable(group) is scalable:
            # No write has shown that the list is still the object's, and the row is newer.
            run.objects.confirm_unchanged(manifests.kind(group), scalable.name)
        run.claim_group(row.uuid, node_count=target)
    if current.follows_live:
        _write(
            run, group, {annotations.AGREED_COUNT: str(target) if current.shared else None}, target
        )


def _autoscaler_annotations(
    run: Run, group: GroupSpec, row: GroupRow, scalable: Scalable
) -> dict[str, str | None]:
    """All that the object should have, and None for each that it should not."""
    limits = bounds.autoscaled(group, row)
    if count.owner(scalable):
        # The new owner may have hints of its own. Without bounds, our autoscaler reads none.
        return dict.fromkeys((annotations.MIN_SIZE, annotations.MAX_SIZE))
    stray = (key for key in scalable.annotations if key.startswith(annotations.AUTOSCALER_PREFIXES))
    wanted: dict[str, str | None] = dict.fromkeys(stray)
    if limits:
        awaited = Awaited.of(scalable)
        rolling = bool(awaited and awaited.rollout) or progress.is_rolling(run.snapshot, scalable)
        wanted |= autoscaler_annotations(run.record.cluster, group, limits, rolling=rolling)
    return wanted


def _write(run: Run, group: GroupSpec, wanted: dict[str, str | None], replicas: int) -> None:
    scalable = run.scalable(group)
    assert scalable
    changes = {
        key: value for key, value in wanted.items() if scalable.annotations.get(key) != value
    }
    if replicas != scalable.desired:
        run.objects.patch(scalable, changes, {"replicas": replicas})
    elif changes:
        run.objects.patch(scalable, changes)
