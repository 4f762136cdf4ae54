"""Delivers the autoscaler by a ClusterResourceSet, which restores nothing and removes nothing."""

import dataclasses
from collections.abc import Iterator

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.manifests import autoscaler as manifests
from magnum_capi.manifests.autoscaler import DEPLOYMENT_COMPONENT
from magnum_capi.manifests.autoscaler_pod import AutoscalerPod
from magnum_capi.objects import decode
from magnum_capi.objects.observed import Release, ResourceSetPart
from magnum_capi.plan import writes
from magnum_capi.plan.actions import Grounds, SaveRecord, Step
from magnum_capi.plan.view import View
from magnum_capi.spec import names
from magnum_capi.status.clock import Clock
from magnum_capi.status.findings import AUTOSCALER

# Seconds that Cluster API gets to apply the payload before it is asked again.
PATIENCE = 10


def target_is_checked(view: View, reference: str) -> bool:
    return _is_in_place(view, reference) or bool(view.probes.resource_set_target)


def preparation(view: View, reference: str) -> Iterator[Step]:
    """Clears the way, and notes in the record where the resource set will be."""
    if _is_in_place(view, reference):
        return
    if view.record.management_cluster not in (None, reference):
        yield from withdrawal(view)
    elif view.objects.find(kinds.HELM_RELEASE, names.AUTOSCALER):
        return
    elif left := _left_by_flux(view):
        yield Step(AUTOSCALER, writes.delete([left], Grounds.SUPERSEDED))
    elif not view.record.management_cluster:
        noted = dataclasses.replace(view.record, management_cluster=reference)
        yield Step(AUTOSCALER, (SaveRecord(noted),))


def objects(view: View, pod: AutoscalerPod, reference: str, clock: Clock) -> list[Object]:
    """The payload and the resource set. None of them while another autoscaler is still there."""
    other = view.objects.find(kinds.HELM_RELEASE, names.AUTOSCALER) or _left_by_flux(view)
    is_clear = view.record.management_cluster == reference and not other
    if not view.namespace or not (_is_in_place(view, reference) or is_clear):
        return []
    payload = _part(view, kinds.CONFIG_MAP)
    wanted, applied = manifests.deployment(view.renderer, pod), _deployment(view)
    current = applied and applied.fingerprint == decode.fingerprint(wanted)
    requested_at = int(view.now)
    if payload and (current or not clock.elapsed(PATIENCE, payload.requested_at)):
        requested_at = payload.requested_at
    return manifests.resource_set(
        view.renderer,
        wanted,
        reference,
        namespace_uid=view.namespace.uid,
        requested_at=requested_at,
    )


def withdrawal(view: View) -> Iterator[Step]:
    """The next step in removing this delivery."""
    # Until the resource set has gone, it may yet apply the Deployment.
    if left := _parts(view) or _applied(view):
        yield Step(AUTOSCALER, writes.delete(left, Grounds.SUPERSEDED))
    elif view.record.management_cluster:
        yield Step(
            AUTOSCALER, (SaveRecord(dataclasses.replace(view.record, management_cluster=None)),)
        )


def is_gone(view: View) -> bool:
    return not (_parts(view) or _applied(view) or view.record.management_cluster)


def release(view: View) -> Release | None:
    """The Deployment, or what stands for it while it is missing."""
    resource_set = _part(view, kinds.RESOURCE_SET)
    if not resource_set or resource_set.deleting:
        return None
    if applied := _deployment(view):
        return applied
    outcome = {
        None: "has yet to apply it",
        True: "is asked to apply it again",
        False: "cannot apply it. Ask the operator to read Cluster API's log",
    }[resource_set.applied]
    return Release(
        *(kinds.DEPLOYMENT.name, names.AUTOSCALER, "", "", False, None, DEPLOYMENT_COMPONENT, 0),
        ready=False,
        failed=resource_set.applied is not None,
        message=f"it is missing, and {resource_set.kind} {resource_set.name} {outcome}",
        since=resource_set.created,
    )


def _is_in_place(view: View, reference: str) -> bool:
    return bool(_part(view, kinds.RESOURCE_SET)) and view.record.management_cluster == reference


def _part(view: View, kind: kinds.Kind) -> ResourceSetPart | None:
    return view.objects.get(kind, view.names.resource_set, ResourceSetPart)


def _parts(view: View) -> list[ResourceSetPart]:
    return [part for kind in (kinds.RESOURCE_SET, kinds.CONFIG_MAP) if (part := _part(view, kind))]


def _deployment(view: View) -> Release | None:
    return view.objects.get(kinds.DEPLOYMENT, names.AUTOSCALER, Release)


def _applied(view: View) -> list[Release]:
    found = _deployment(view)
    return [found] if found and found.component == DEPLOYMENT_COMPONENT else []


def _left_by_flux(view: View) -> Release | None:
    """Flux leaves the Deployment of a suspended release behind."""
    found = _deployment(view)
    return found if found and found.component != DEPLOYMENT_COMPONENT else None
