"""The cluster's autoscaler exists exactly while some group is autoscaled."""

from collections.abc import Iterator

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.manifests import autoscaler as manifests
from magnum_capi.manifests import autoscaler_pod
from magnum_capi.manifests.autoscaler import management_cluster
from magnum_capi.objects.observed import Release
from magnum_capi.plan import resource_set, retry_interval, writes
from magnum_capi.plan.actions import Grounds, Need, Step
from magnum_capi.plan.view import View
from magnum_capi.spec import annotations, gpu, names, versions
from magnum_capi.spec.model import GroupSpec
from magnum_capi.status import health, progress
from magnum_capi.status.clock import Clock
from magnum_capi.status.findings import AUTOSCALER


def autoscaled_groups(view: View) -> list[GroupSpec]:
    return [
        group
        for group in view.record.workers
        if view.size(group).autoscaled and not view.group_is_deleted(group.uuid)
    ]


def release(view: View) -> Release | None:
    """What delivers the autoscaler now, whatever the option says."""
    by_helm = view.objects.get(kinds.HELM_RELEASE, view.names.autoscaler, Release)
    return by_helm or resource_set.release(view)


def steps(view: View, clock: Clock) -> Iterator[Step | Need]:
    if not autoscaled_groups(view):
        found = writes.of_component(view, manifests.COMPONENT, manifests.STATUS_COMPONENT)
        yield Step(AUTOSCALER, writes.delete(found, Grounds.SUPERSEDED))
        yield from resource_set.withdrawal(view)
        return
    if not (minor := running_minor(view)):
        return
    kubeconfig = view.objects.find(kinds.SECRET, view.names.kubeconfig)
    assert kubeconfig
    pod = autoscaler_pod.pod(
        view.record, minor, kubeconfig.resource_version, view.settings, _shapes(view)
    )
    wanted: list[Object] = manifests.common(view.renderer, view.record, pod)
    # Nothing is delivered while the other delivery is on its way out: two would fight.
    if reference := management_cluster(view.settings, view.names):
        if not resource_set.target_is_checked(view, reference):
            yield from () if AUTOSCALER in view.failures else [Need.RESOURCE_SET_TARGET]
            return
        yield from resource_set.preparation(view, reference)
        wanted += resource_set.objects(view, pod, reference, clock)
    elif resource_set.is_gone(view):
        rendered = manifests.release(view.renderer, pod, view.settings)
        wanted.append(retry_interval.paced(view, rendered, clock))
    else:
        yield from resource_set.withdrawal(view)
    kept = {(obj["kind"], obj["metadata"]["name"]) for obj in wanted}
    found = writes.of_component(view, manifests.COMPONENT)
    for obj in wanted:
        yield Step(AUTOSCALER, writes.keep(view, obj))
    unwanted = (each for each in found if (each.kind, each.name) not in kept)
    yield Step(AUTOSCALER, writes.delete(unwanted, Grounds.SUPERSEDED))


def _shapes(view: View) -> str:
    """Until it restarts, the autoscaler judges an empty group by the last node that it saw there.

    So the pod follows the objects, and once more when a rollout has taken the last old node. A
    group that no request has changed is left out, or each new one would restart the pod.
    """
    found = {}
    parts = (part for group in autoscaled_groups(view) for part in group.parts)
    for part in (each for each in parts if not each.placement.retired):
        if (live := view.scalable(part)) and live.stamp(annotations.ASKED_AT):
            noted = live.annotations
            capacity = {k: v for k, v in noted.items() if k.startswith(annotations.CAPACITY_PREFIX)}
            has_plugin = bool(part.scaling.gpus and gpu.operator(view.record.cluster))
            rolling = progress.is_rolling(view.objects, live)
            found[live.name] = None if rolling else (live.template, capacity, has_plugin)
    return names.digest(found) if found else ""


def pending(view: View) -> str | None:
    """What is still to come, once nothing is left to write."""
    if not autoscaled_groups(view):
        return None
    if not running_minor(view):
        return "The autoscaler waits for the control plane"
    if not (installed := release(view)):
        return "The autoscaler waits for its predecessor to go"
    return None if installed.ready else health.not_ready(installed)


def running_minor(view: View) -> int | None:
    """None until the workload API answers, since the autoscaler exits if it does not."""
    kubeconfig = view.objects.find(kinds.SECRET, view.names.kubeconfig)
    control_plane = view.scalable(view.record.control_plane)
    if not (view.cluster and view.cluster.initialized and kubeconfig and control_plane):
        return None
    return versions.minor(progress.running_version(view.objects, control_plane))
