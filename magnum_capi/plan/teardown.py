"""Cluster delete: one order, from any partial state, without reading a label.

The autoscaler and the Cluster go first. The add-ons follow once the Cluster and its kubeconfig are
gone, then the credential, and then the namespace.
"""

import dataclasses
from dataclasses import dataclass

from magnum_capi import kinds
from magnum_capi.errors import Code
from magnum_capi.manifests import autoscaler as autoscaler_manifests
from magnum_capi.objects.observed import Machine, Observed
from magnum_capi.plan import (
    actions,
    backups,
    credential,
    group_teardown,
    row_status,
    signer,
    writes,
)
from magnum_capi.plan.actions import RECORD, Action, Confirm, Grounds, Need, Ref, SaveRecord, Step
from magnum_capi.plan.view import View
from magnum_capi.spec import fields
from magnum_capi.spec.fields import Teardown
from magnum_capi.status import progress
from magnum_capi.status.clock import Clock
from magnum_capi.status.reasons import counted

# Seconds for which a certificate store that fails can hold up a delete.
CERTIFICATE_STORE_PATIENCE = 600
# Seconds for which a cluster's API that does not answer can hold one up.
SERVICES_PATIENCE = 120
ASKING_SERVICES = "Waiting for the cluster's API to say which Services keep their floating IPs."
ADDRESSES_STAY = "The cluster's Services could not be read, so their floating IPs stay."
FORGET = "If it cannot be cleaned up, the operator runs magnum-capi forget."
NOT_HERE = (
    "The management cluster does not have this cluster, whose servers may still be running, so "
    f"nothing is deleted. Ask the operator to check the driver's kubeconfig. {FORGET}"
)
SHARED_NAMESPACE = (
    "Its namespace on the management cluster holds objects of another cluster, which would go with "
    "it. Ask the operator to move them."
)
NAMESPACE_ENDS = (
    "Its namespace on the management cluster is being deleted, and the cloud credential has gone "
    f"with it, so its servers cannot be deleted. {FORGET}"
)


@dataclass(frozen=True, slots=True)
class Stage:
    """The next step, or else what the delete waits for. With neither, nothing is left."""

    step: Step = Step(None, ())
    waiting: str | None = None
    need: Need | None = None

    @property
    def is_empty(self) -> bool:
        return not (self.step.actions or self.waiting or self.need)


def obstacle(view: View) -> str | None:
    """Why the delete cannot finish, if no wait would help."""
    recorded = view.has_record and view.record.deleting
    if view.made and not view.in_cloud:
        # Its absence proves nothing unless this delete has seen it go.
        begun = view.namespace and (view.teardown or recorded)
        if not (begun or view.teardown is Teardown.DONE):
            return NOT_HERE
    if view.in_cloud and view.namespace and view.namespace.deleting and not view.secret:
        return NAMESPACE_ENDS
    return None


def who_must_repeat(view: View) -> str:
    return (
        "The cluster's cloud credential is dead, and nothing can be deleted without one. "
        f"A member of project {view.row.project_id} must repeat the delete. {FORGET}"
    )


def mark_rows(view: View) -> tuple[Action, ...]:
    groups = (a for row in view.groups.values() for a in group_teardown.mark_row(view, row))
    return (*groups, *writes.save(view.row, status=fields.DELETE_IN_PROGRESS, status_reason=None))


def reached(view: View, stage: Teardown) -> tuple[Action, ...]:
    return writes.save(view.row, stack_id=fields.stack_id(view.row.uuid, stage))


def as_read(view: View) -> tuple[Action, ...]:
    """The rows are newer than the objects, and a create or another delete may have gone on."""
    return (
        Confirm(Ref(kinds.NAMESPACE, view.names.home)),
        Confirm(Ref(kinds.CLUSTER, view.names.cluster)),
    )


def start(view: View, clock: Clock) -> Stage:
    """Deletes the autoscaler and all that stands for something in the cloud."""
    begun = () if view.teardown else reached(view, Teardown.BEGUN)
    if view.has_record and view.namespace and not view.namespace.deleting:
        record = dataclasses.replace(view.record, deleting=True)
        # The mark that keeps a floating IP is on its Service alone, which goes with the Cluster.
        if view.cluster and view.cluster.initialized and not view.cluster.deleting:
            if not (services := view.probes.services):
                return Stage(need=Need.SERVICES)
            if services.releasing is None and (asking := _asking_services(view, clock)):
                return asking
            record = dataclasses.replace(record, released_addresses=services.releasing)
        begun += (SaveRecord(record),) if record != view.record else ()
    running = writes.of_component(view, *autoscaler_manifests.RUNNING_COMPONENTS)
    # The Cluster takes the others along. Any that outlive it were made in a race with its delete.
    doomed = [view.cluster] if view.cluster else view.in_cloud
    begun += credential.copies(view) if view.in_cloud else ()
    return Stage(Step(None, (*begun, *writes.delete([*running, *doomed], Grounds.ASKED))))


def _asking_services(view: View, clock: Clock) -> Stage | None:
    """None once it has waited long enough. The row's age is that of its reason."""
    if view.orphan:
        return None
    saved = writes.save(view.row, status_reason=ASKING_SERVICES)
    if not saved and row_status.is_overdue(
        view, view.changed_at(view.row), SERVICES_PATIENCE, clock
    ):
        return None
    return Stage(Step(None, saved), ASKING_SERVICES)


def of_delete(view: View, clock: Clock) -> Stage:
    if view.row.status != fields.DELETE_IN_PROGRESS:
        return Stage(Step(None, mark_rows(view)))
    if view.teardown is Teardown.FORGOTTEN:
        last = _delete_authorities(view)
        return Stage(Step(None, () if last in view.tried else (last,)))
    if why := obstacle(view):
        return _failed(view, why, Code.OPERATION)
    if not (first := start(view, clock)).is_empty:
        return first
    if view.in_cloud and view.probes.credential and not view.probes.credential[1]:
        return _failed(view, who_must_repeat(view), Code.CREDENTIAL)
    stage = _next(view, Grounds.ASKED)
    if not (waiting := stage.waiting):
        return stage
    if view.has_run and not (view.has_record and view.record.released_addresses is not None):
        waiting += f" {ADDRESSES_STAY}"
    if backups.has_key(view):
        waiting += f" {backups.what_stays(view)}"
    saved, limit = writes.save(view.row, status_reason=waiting), view.settings.progress_timeout
    # The row is saved whenever the delete moves, so its age is that of the last progress.
    if not saved and row_status.is_overdue(view, view.changed_at(view.row), limit, clock):
        reason = f"{row_status.stalled(limit, waiting)} {FORGET}"
        code = progress.cause(view.objects.all(kinds.MACHINE, Machine))
        saved = row_status.failure(view, reason, code)
    return Stage(Step(None, saved), waiting)


def of_orphan(view: View, clock: Clock) -> Stage:
    """The same order. What CAPO cannot delete, or does not know of, goes by Magnum's own login."""
    if not (first := start(view, clock)).is_empty:
        return first
    # A server's object can outlive its Machine, and so the Cluster.
    held = view.in_cloud or view.objects.all(kinds.OPENSTACK_SERVER, Observed)
    if held and not view.probes.credential:
        return Stage(need=Need.CREDENTIAL)
    works = bool(view.probes.credential and view.probes.credential[1])
    if view.in_cloud and works and view.objects.all(kinds.MACHINE, Machine):
        return Stage(waiting=_cloud_wait(view))
    if view.probes.leftovers is None:
        return Stage(Step(None, (actions.SweepLeftovers(),)))
    if view.probes.leftovers:
        return Stage(waiting=f"Deleting {', '.join(view.probes.leftovers)}.")
    if held and not works and actions.RemoveFinalizers() not in view.tried:
        return Stage(Step(None, (actions.RemoveFinalizers(),)))
    return _next(view, Grounds.ASKED)


def of_failed_create(view: View) -> Step:
    """Takes back what a create made before it failed, if none of it has ever run."""
    if view.made or view.in_cloud:
        return Step(None, ())
    # A slow create may have made the Cluster since it was read.
    still_missing = Confirm(Ref(kinds.CLUSTER, view.names.cluster))
    return Step(None, (still_missing, *_next(view, Grounds.ABANDONED).step.actions))


def revoke_all(view: View, because: Grounds) -> actions.RevokeAll:
    owners = {view.row.user_id, *(view.record.credential_owners if view.has_record else ())}
    owners.update(view.orphan.credential_owners if view.orphan else ())
    if held := credential.in_secret(view):
        owners.add(held.user_id)
    return actions.RevokeAll(tuple(sorted(owners - {""})), because)


def _delete_authorities(view: View) -> actions.DeleteAuthorities:
    return actions.DeleteAuthorities(Grounds.ASKED, _store_is_overdue(view))


def _delete_unused_certificates(view: View) -> tuple[Action, ...]:
    """Only the record knows of them."""
    unused, last_try = signer.unused(view), bool(view.orphan) or _store_is_overdue(view)
    return (actions.DeleteCertificates(unused, last_try),) if unused else ()


def _store_is_overdue(view: View) -> bool:
    """The row is saved whenever the delete moves, so its age is that of the first failure."""
    return view.now > view.changed_at(view.row) + CERTIFICATE_STORE_PATIENCE


def _failed(view: View, reason: str, code: Code) -> Stage:
    return Stage(Step(None, (*as_read(view), *row_status.failure(view, reason, code))))


def _next(view: View, because: Grounds) -> Stage:
    namespace, secret = view.namespace, view.secret
    done = reached(view, Teardown.DONE) if because is Grounds.ASKED else ()
    # Their ports would keep CAPO from deleting the network.
    unswept = view.probes.load_balancers is None
    sweep = Stage(Step(None, (actions.SweepLoadBalancers(because),)))
    balancers = [f"Waiting for {each}." for each in view.probes.load_balancers or ()]
    if view.in_cloud:
        return sweep if unswept else Stage(waiting=" ".join([_cloud_wait(view), *balancers]))
    if not namespace:
        last: tuple[Action, ...] = (revoke_all(view, because),)
        last += (_delete_authorities(view),) if because is Grounds.ASKED and not view.orphan else ()
        return Stage(Step(None, tuple(action for action in last if action not in view.tried)))
    if namespace.deleting:
        return Stage(
            Step(None, done), None if done else f"Waiting for Namespace {namespace.name} to go."
        )
    # With the kubeconfig gone, Flux lets go of an add-on without trying to uninstall it.
    releases = view.objects.all(kinds.HELM_RELEASE, Observed)
    kubeconfig = view.objects.find(kinds.SECRET, view.names.kubeconfig)
    # No namespace's end takes these along. The other driver's own go with the Cluster.
    shared = (each for each in view.objects if view.names.adopted and each.component)
    if deletes := tuple(dict.fromkeys(writes.delete([kubeconfig, *releases, *shared], because))):
        return Stage(Step(None, deletes))
    if releases:
        return Stage(waiting=f"Waiting for Flux to release HelmRelease {releases[0].name}.")
    if secret and (unswept or balancers):
        return sweep if unswept else Stage(waiting=" ".join(balancers))
    if view.neighbours:
        first = view.neighbours[0]
        return Stage(waiting=f"{SHARED_NAMESPACE} One is {first.kind} {first.name}.")
    if keep := backups.keep_key(view, because):
        return Stage(Step(None, keep))
    sweeps = (actions.SweepSecurityGroups(because), actions.SweepServerGroups(None, because))
    return Stage(
        Step(
            None,
            (
                *_delete_unused_certificates(view),
                *(sweeps if secret else ()),
                *writes.delete([secret], because),
                # Only now can no rotation add an owner.
                Confirm(RECORD),
                revoke_all(view, because),
                *done,
                *writes.delete([namespace], because),
            ),
        )
    )


def _cloud_wait(view: View) -> str:
    first, machines = view.cluster or view.in_cloud[0], view.objects.all(kinds.MACHINE, Machine)
    why = (
        progress.machine_obstacle([machine for machine in machines if machine.deleting])
        or progress.infrastructure_error(view.objects)
        or (view.cluster.deletion if view.cluster else "")
    )
    waiting = f"Deleting {first.kind} {first.name}, {counted(len(machines), 'machine')} left."
    return f"{waiting} {why.rstrip('.')}." if why else waiting
