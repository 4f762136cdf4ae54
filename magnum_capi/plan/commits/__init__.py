"""What each request commits: a pure function from a view and facts to actions, in their order."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from magnum_capi.errors import InvalidInput
from magnum_capi.plan import agreement, guard, reconcile
from magnum_capi.plan.actions import Action, MakeServerGroup, Plan
from magnum_capi.plan.view import View
from magnum_capi.spec.catalog import Catalog, Credential
from magnum_capi.spec.cluster_api import Release
from magnum_capi.spec.fields import TemplateRow
from magnum_capi.spec.model import GroupSpec

Commit = tuple[Action, ...]


@dataclass(frozen=True, slots=True)
class Facts:
    """What a request may know besides its view. Those that cost a read are only read if called."""

    user_id: str  # of whoever asks
    project_id: str
    catalog: Callable[[], Catalog]
    template: Callable[[str], TemplateRow]
    control_plane_release: Callable[[], Release | None]
    credential_works: Callable[[], bool]
    project_takes_logins: Callable[[], bool]
    authority_key_bits: int
    magnum_label_defaults: Mapping[str, str]


def check_ours(view: View) -> None:
    if view.foreign:
        raise guard.Objection.FOREIGN.error


def check_open(view: View) -> None:
    """Refuses a request for a cluster that is not there, or that is to be left alone."""
    check_ours(view)
    if view.paused:
        raise guard.Objection.PAUSED.error
    _ = view.record  # Raises if it is missing or damaged.
    if view.made and (not view.cluster or view.cluster.deleting):
        raise InvalidInput(reconcile.MISSING_CLUSTER)


def is_open(view: View) -> bool:
    """False once a delete has overtaken the request, which is no reason to report a failure."""
    if not view.deleting:
        check_open(view)
    return not view.deleting


def preparation(view: View) -> Plan:
    """Makes the record whole, and does what earlier requests have left in it."""
    return reconcile.preparation(view) if is_open(view) else Plan()


def recorded_group(view: View, uuid: str) -> GroupSpec:
    """A request that built on an outdated record would take the group back in time."""
    group, name = view.record.group(uuid), view.group_row(uuid).name
    if view.group_is_deleted(uuid):
        raise InvalidInput(f"Node group {name} is being deleted.")
    if not group and any(each.group == uuid for each in view.objects):
        raise InvalidInput(f"Node group {name}: {agreement.NOT_RECORDED}")
    if not group:
        raise InvalidInput(f"Node group {name} was never made. Delete it and create it again.")
    if agreement.record_is_behind(view, group):
        raise agreement.refusal(agreement.RECORD_IS_BEHIND)
    if group.is_control_plane and view.has_run and not view.scalable(group):
        raise agreement.refusal(agreement.ETCD_IS_LOST)
    return group


def server_groups(groups: Iterable[GroupSpec], using: Credential | None = None) -> Commit:
    """They come before the record, since any pass may start a node once that is saved."""
    return tuple(
        MakeServerGroup(group.uuid, policy, using)
        for group in groups
        if (policy := group.node.server_group_policy)
    )
