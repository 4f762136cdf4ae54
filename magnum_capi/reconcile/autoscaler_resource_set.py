"""Delivers the autoscaler by a ClusterResourceSet, which restores nothing and removes nothing."""

import dataclasses

from magnum_capi import kinds
from magnum_capi.conf import misconfigured
from magnum_capi.errors import Conflict
from magnum_capi.kinds import Object
from magnum_capi.kube.client import management
from magnum_capi.manifests import autoscaler_resource_set as manifests
from magnum_capi.manifests.autoscaler import DEPLOYMENT_COMPONENT
from magnum_capi.manifests.autoscaler_pod import AutoscalerPod
from magnum_capi.reconcile.run import Run
from magnum_capi.spec import names
from magnum_capi.status import observe
from magnum_capi.status.observed import Carrier, Release, Seen

# Seconds that Cluster API gets to apply the payload before it is asked again.
PATIENCE = 10


def objects(run: Run, pod: AutoscalerPod, reference: str) -> list[Object]:
    """The payload and the resource set. None of them while another autoscaler is still there."""
    resource_set, payload = _carrier(run, kinds.RESOURCE_SET), _carrier(run, kinds.CONFIG_MAP)
    if not resource_set or run.record.management_cluster != reference:
        run.objects.confirm()
        check_target(reference)
        if run.record.management_cluster not in (None, reference) and not withdraw(run):
            return []
        if not _way_is_clear(run):
            return []
        if not run.record.management_cluster:
            run.save_record(dataclasses.replace(run.record, management_cluster=reference))
    namespace = run.snapshot.find(kinds.NAMESPACE, run.names.namespace)
    if not namespace:
        run.objects.confirm()
        raise Conflict("The cluster's namespace has gone.")
    wanted, applied = manifests.deployment(run.renderer, pod), _deployment(run)
    in_place = applied and applied.fingerprint == observe.fingerprint(wanted)
    requested_at = int(run.clock.now)
    if payload and (in_place or not run.clock.passed(payload.requested_at + PATIENCE)):
        requested_at = payload.requested_at
    return manifests.carriers(
        run.renderer, wanted, reference, namespace_uid=namespace.uid, requested_at=requested_at
    )


def withdraw(run: Run) -> bool:
    """Takes the next step in removing this delivery. True once nothing of it is left."""
    carriers = [_carrier(run, kind) for kind in (kinds.RESOURCE_SET, kinds.CONFIG_MAP)]
    for carrier in filter(None, carriers):
        run.objects.delete(carrier)
    # Until the resource set has gone, it may yet apply the Deployment.
    if any(carriers):
        return False
    applied = _deployment(run)
    if applied and applied.component == DEPLOYMENT_COMPONENT and not _removed(run, applied):
        return False
    if run.record.management_cluster:
        run.save_record(dataclasses.replace(run.record, management_cluster=None))
    return True


def release(run: Run) -> Release | None:
    """The Deployment, or what stands for it while it is missing."""
    resource_set = _carrier(run, kinds.RESOURCE_SET)
    if not resource_set or resource_set.deleting:
        return None
    if applied := _deployment(run):
        return applied
    outcome = {
        None: "has yet to apply it",
        True: "is asked to apply it again",
        False: "cannot apply it. Ask the operator to read Cluster API's log",
    }[resource_set.applied]
    return Release(
        *(kinds.DEPLOYMENT.name, names.AUTOSCALER, "", "", False, None, DEPLOYMENT_COMPONENT, ""),
        ready=False,
        failed=resource_set.applied is not None,
        message=f"it is missing, and {resource_set.kind} {resource_set.name} {outcome}",
        since=resource_set.created,
    )


def _carrier(run: Run, kind: kinds.Kind) -> Carrier | None:
    return run.snapshot.get(kind, run.names.resource_set, Carrier)


def _deployment(run: Run) -> Release | None:
    return run.snapshot.get(kinds.DEPLOYMENT, names.AUTOSCALER, Release)


def _way_is_clear(run: Run) -> bool:
    if run.snapshot.find(kinds.HELM_RELEASE, names.AUTOSCALER):
        return False
    # Flux leaves the Deployment of a suspended release behind.
    found = _deployment(run)
    return not found or found.component == DEPLOYMENT_COMPONENT or _removed(run, found)


def _removed(run: Run, deployment: Seen) -> bool:
    run.objects.delete(deployment)
    return not run.objects.fetch(kinds.DEPLOYMENT, deployment.name)


def check_target(reference: str) -> None:
    """A resource set selects Clusters by label alone, and is silent if it matches none."""
    namespace, name = reference.split("/")
    label = f"{names.CLUSTER_NAME_LABEL}={name}"
    matching = management().list(kinds.CLUSTER, namespace, label, metadata_only=True)
    if (found := [each["metadata"]["name"] for each in matching]) != [name]:
        raise misconfigured(
            f"management_cluster: Cluster {reference} must exist, and be the only one in its "
            f"namespace with the label {label}. That label is on: {', '.join(found) or 'none'}."
        )
