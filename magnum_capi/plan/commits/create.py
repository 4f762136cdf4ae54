"""Cluster create. All is resolved before the first write, and the record is the commit."""

import dataclasses
from collections.abc import Mapping

from magnum_capi.errors import DriverError
from magnum_capi.manifests import addons as addon_manifests
from magnum_capi.manifests import cluster as manifests
from magnum_capi.manifests import credential as credential_manifests
from magnum_capi.manifests import group as group_manifests
from magnum_capi.manifests import user_data
from magnum_capi.manifests.render import Renderer
from magnum_capi.plan import backups, commits, row_status, writes
from magnum_capi.plan.actions import Create, SaveRecord
from magnum_capi.plan.commits import Commit, Facts
from magnum_capi.plan.view import View
from magnum_capi.spec import cluster_api, hibernation, quota
from magnum_capi.spec.catalog import Credential, KeyPair
from magnum_capi.spec.cluster import Resolved, resolve_create
from magnum_capi.spec.fields import GroupRow
from magnum_capi.spec.model import ClientCA
from magnum_capi.spec.record import CredentialRef, Record

FEDERATED = (
    "The cluster's credential is of a single sign-on user. It lapses between logins unless that "
    "user has a role in the project directly, and not only through a mapped group."
)


def resolved(view: View, facts: Facts, client_ca: ClientCA) -> Resolved:
    found = resolve_create(
        view.row,
        facts.template(view.row.cluster_template_id),
        list(view.groups.values()),
        facts.catalog(),
        view.settings,
        facts.magnum_label_defaults,
    )
    cluster_api.check(facts.control_plane_release(), found.cluster.version)
    needed = quota.of_cluster(found.cluster, ((g, row.node_count) for g, row in found.groups))
    quota.check(needed, facts.catalog(), (group for group, _ in found.groups))
    cluster = dataclasses.replace(found.cluster, client_ca=client_ca)
    renderer = Renderer(cluster, view.settings.template_dir)
    groups = tuple((group_manifests.hashed(renderer, group), row) for group, row in found.groups)
    for group, _ in groups:
        user_data.check(renderer, group, facts.authority_key_bits)
    return dataclasses.replace(found, cluster=cluster, groups=groups)


def start_of(view: View, row: GroupRow, **more: str) -> Commit:
    """Saves the bounds and the count that a new group starts with."""
    columns = {key: getattr(row, key) for key in ("node_count", "min_node_count", "max_node_count")}
    return writes.save(view.group_row(row.uuid), **columns, **more)


def commit(
    view: View, found: Resolved, held: Credential, authorities: Mapping[str, KeyPair], end: int
) -> Commit:
    """``end`` is when the first of the authorities ends."""
    # Whoever creates a cluster within its sleeping hours wants it now.
    cluster, awake = (
        found.cluster,
        hibernation.override(found.groups[0][0].hibernation, False, view.now),
    )
    groups = tuple(hibernation.overridden(group, awake) for group, _ in found.groups)
    renderer = Renderer(cluster, view.settings.template_dir)
    record = Record(
        cluster.noting(FEDERATED) if held.federated else cluster,
        groups,
        CredentialRef(held.id, held.user_id),
        credential_owners=(held.user_id,),
        columns=view.row.columns,
        releases=addon_manifests.rendered(renderer, held.id),
        region=held.region,
        authorities_end=end,
        certificates=tuple(sorted(view.row.certificates)),
    )
    foundation = (
        manifests.namespace(renderer, held.owner),
        credential_manifests.secret(renderer, held),
        *manifests.authorities(renderer, authorities),
    )
    return (
        # Nobody else makes these, so one that exists comes from the first try of a retry.
        *(Create(obj, unless_present=True) for obj in foundation),
        *backups.new_keys(view, cluster),
        # After the Secret, through which a clean-up finds its way back to them.
        *commits.server_groups(groups, held),
        SaveRecord(record),
    )


def failure(error: DriverError, view: View, _: Facts) -> Commit:
    return () if view.deleting else row_status.failure(view, error.tenant_text, error.code)
