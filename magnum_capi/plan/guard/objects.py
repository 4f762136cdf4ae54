"""Which objects may be made, replaced and labelled."""

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.manifests import addons, autoscaler, machine_pool, metadata_block, spares
from magnum_capi.objects import state
from magnum_capi.objects.observed import Release, Scalable
from magnum_capi.objects.raw import stamp_of
from magnum_capi.plan import batches
from magnum_capi.plan.actions import Create, Label, Ref, Replace
from magnum_capi.plan.guard.objections import Objection, unless
from magnum_capi.plan.view import View
from magnum_capi.spec import annotations, names

_SCALABLE = (kinds.CONTROL_PLANE, kinds.MACHINE_DEPLOYMENT, kinds.MACHINE_POOL)
# These are rendered from the record, and hold no state of their own.
_RENDERED = (
    autoscaler.COMPONENT,
    autoscaler.STATUS_COMPONENT,
    spares.COMPONENT,
    metadata_block.COMPONENT,
)
# Only a patch's typed edits may write these onto an object that runs.
_PATCHED = {annotations.MIN_SIZE, annotations.MAX_SIZE, annotations.BOUNDS_ASKED_AT}


def create(view: View, action: Create) -> Objection | None:
    """A second one would come up empty, beside or in place of the one that holds the data."""
    ref = action.ref
    if ref.kind in (kinds.CLUSTER, kinds.OPENSTACK_CLUSTER):
        return unless(not view.made, Objection.SECOND_CLUSTER)
    if ref.kind in (kinds.NAMESPACE, kinds.SECRET):
        return unless(view.committing, Objection.FOUNDATION)
    if ref.kind in _SCALABLE:
        second = ref.kind == kinds.CONTROL_PLANE and view.has_run
        return unless(not second, Objection.SECOND_CONTROL_PLANE) or _stamp(view, ref, action.obj)
    if ref.kind == kinds.HELM_RELEASE and _component(action.obj) == addons.COMPONENT:
        return None
    return unless(_component(action.obj) in _RENDERED or _is_part(view, ref), Objection.UNKNOWN)


def replace(view: View, action: Replace) -> Objection | None:
    ref, obj = action.ref, action.obj
    found = view.objects.find(ref.kind, ref.name)
    if isinstance(found, Scalable):
        return (
            unless(_asked_at(obj) > found.stamp(annotations.ASKED_AT), Objection.ROLLOUT)
            or _stamp(view, ref, obj)
            or unless(obj["spec"]["replicas"] >= found.desired, Objection.SHRINK)
            or unless(_keeps_evidence(found, obj), Objection.ANNOTATION)
            or unless(_keeps_to_batch(view, found, obj), Objection.BATCH)
        )
    if isinstance(found, Release) and _component(obj) == addons.COMPONENT:
        return unless(_asked_at(obj) >= found.asked_at, Objection.ADDON_CHANGE)
    rendered = ref.kind == kinds.HEALTH_CHECK or _component(obj) in _RENDERED
    return unless(rendered, Objection.UNKNOWN)


def label(action: Label) -> Objection | None:
    """For what ``clusterctl move`` needs, and what it loses."""
    moves = action.labels.keys() == {names.MOVE_LABEL} and not action.annotations
    return unless(moves or action.ref.kind == kinds.NAMESPACE, Objection.LABEL)


def _keeps_evidence(found: Scalable, obj: Object) -> bool:
    noted = {key: value for key, value in obj["metadata"]["annotations"].items() if value}
    old, new = found.state, state.decode(noted) if annotations.STATE in noted else found.state
    same = old.but(awaited=new.awaited, holds=new.holds, waiting=new.waiting) == new
    return same and not _PATCHED & noted.keys()


def _keeps_to_batch(view: View, found: Scalable, obj: Object) -> bool:
    group = view.record.group(found.group or "")
    return batches.replaces_nothing(obj) or not (group and batches.must_wait(view, group, found))


def _is_part(view: View, ref: Ref) -> bool:
    """Whether it belongs to a recorded group, and holds no node itself."""
    if not (group := view.record.group(ref.group or "")):
        return False
    own = (kinds.MACHINE_TEMPLATE, kinds.BOOTSTRAP_TEMPLATE, kinds.HEALTH_CHECK)
    return ref.kind in own or bool(group.pool and ref.kind in machine_pool.part_names(group))


def _stamp(view: View, ref: Ref, obj: Object) -> Objection | None:
    group = view.record.group(ref.group or "")
    return unless(group and _asked_at(obj) == group.asked_at, Objection.STAMP)


def _asked_at(obj: Object) -> int:
    return stamp_of(obj["metadata"].get("annotations"), annotations.ASKED_AT)


def _component(obj: Object) -> object:
    return obj["metadata"]["labels"].get(names.COMPONENT_LABEL)
