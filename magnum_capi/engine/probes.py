"""The further reads that a plan may need."""

import base64
import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

from magnum_capi import kinds, rows
from magnum_capi.cloud import authorities, credentials, load_balancers, servers
from magnum_capi.cloud.catalog import CloudCatalog
from magnum_capi.cloud.leftovers import Leftovers
from magnum_capi.cloud.logins import ClusterLogin
from magnum_capi.cloud.object_store import Container
from magnum_capi.conf import misconfigured
from magnum_capi.engine import signer
from magnum_capi.engine.runtime import current, management
from magnum_capi.errors import Conflict, CredentialRejected, DriverError, InvalidInput, Unavailable
from magnum_capi.kinds import Object
from magnum_capi.manifests import addons as addon_manifests
from magnum_capi.manifests import autoscaler, etcd
from magnum_capi.manifests import credential as credential_manifests
from magnum_capi.objects.raw import dig
from magnum_capi.plan import credential as credential_plan
from magnum_capi.plan import replacements
from magnum_capi.plan import signer as signer_plan
from magnum_capi.plan.actions import Need
from magnum_capi.plan.view import Services, Unrecorded, View
from magnum_capi.spec import fields, names
from magnum_capi.spec.catalog import Credential, Quota
from magnum_capi.spec.names import Location
from magnum_capi.status.findings import AUTOSCALER, CERTIFICATES, CREDENTIAL


def answered(view: View, need: Need) -> View:
    match need:
        case Need.UNRECORDED:
            return learned(view, unrecorded=_unrecorded(view))
        case Need.SERVICES:
            return learned(view, services=_services(view))
        case Need.CREDENTIAL_USERS:
            workload, held = current().workload(view.names), view.record.credential
            return learned(view, credential_users=workload.credential_users(held.id, view.settings))
        case Need.VOLUMES:
            return learned(view, volume_holders=frozenset(_volume_holders(view)))
        case Need.QUOTA:
            return learned(view, quota=_quota(view.names))
    try:
        if need is Need.CREDENTIAL:
            return learned(view, credential=test_credential(view.names))
        if need is Need.SIGNER:
            return learned(view, signer=(signer_plan.identity(view), signer.is_right(view)))
        check_target(autoscaler.management_cluster(view.settings, view.names) or "")
        return learned(view, resource_set_target=True)
    except DriverError as error:
        subject = {Need.CREDENTIAL: CREDENTIAL, Need.SIGNER: CERTIFICATES}.get(need, AUTOSCALER)
        if subject == AUTOSCALER and isinstance(error, Conflict | Unavailable):
            raise
        return dataclasses.replace(view, failures={**view.failures, subject: error})


def learned(view: View, **answers: Any) -> View:
    return dataclasses.replace(view, probes=dataclasses.replace(view.probes, **answers))


def credential(cluster: Location) -> Credential:
    secret = management().get(kinds.SECRET, cluster.home, names.CLOUD_SECRET)
    if not secret:
        raise CredentialRejected(
            f"The cluster's cloud credential is missing. {credential_plan.CURE}"
        )
    return credential_manifests.from_secret(secret)


def container(cluster: Location) -> Container:
    return Container(credential(cluster), cluster.backups)


def backup_key(cluster: Location) -> bytes:
    secret = management().get(kinds.SECRET, cluster.namespace, names.BACKUP_KEY)
    if not (data := dig(secret, "data", etcd.KEY)):
        raise InvalidInput(
            f"Secret {names.BACKUP_KEY} is gone from namespace {cluster.namespace}. Copy the key "
            "from a control plane node first."
        )
    return base64.b64decode(data)


def test_credential(cluster: Location) -> tuple[str, bool]:
    """The ID in the Secret, if there is one, and whether Keystone takes the credential."""
    credential_id = ""
    try:
        held = credential(cluster)
        credential_id = held.id
        credentials.verify(held)
    except CredentialRejected:
        return credential_id, False
    return credential_id, True


def region(view: View) -> str | None:
    """None if no store says it any more, and the options must."""
    if view.has_record and view.record.region:
        return view.record.region
    try:
        return credential(view.names).region
    except CredentialRejected:
        return None


def leftovers(view: View) -> Leftovers:
    """An adopted cluster's names are not distinct enough to delete by."""
    region = view.record.region if view.has_record else None
    return Leftovers(Location.usual(view.row.uuid), view.row.project_id, region)


def releases(cluster: Location) -> tuple[Object, ...]:
    selector = f"{names.COMPONENT_LABEL}={addon_manifests.COMPONENT}"
    return tuple(management().list(kinds.HELM_RELEASE, cluster.namespace, selector))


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


def _services(view: View) -> Services:
    found = current().workload(view.names).services_releasing_addresses(view.settings)
    if found is None:
        # The answer is not worth a wait if the cloud has no address that it could decide on.
        with contextlib.suppress(DriverError):
            login, own = ClusterLogin(credential(view.names)), view.names.in_services
            if not load_balancers.have_addresses(login, own, view.row.project_id):
                return Services(())
    return Services(found)


def _volume_holders(view: View) -> Iterator[str]:
    """One whose servers cannot be looked up counts too."""
    for group in view.record.workers:
        for part in replacements.stuck(view, whole) if (whole := view.scalable(group)) else ():
            ids = filter(None, (each.server_id for each in view.objects.members(part)))
            with contextlib.suppress(DriverError):
                held = credential(view.names)
                if not servers.any_has_more_volumes(held, ids, len(group.node.volumes)):
                    continue
            yield part.name


def _quota(cluster: Location) -> Quota:
    try:
        return CloudCatalog(ClusterLogin(credential(cluster))).quota()
    except CredentialRejected:
        return {}


def _unrecorded(view: View) -> Unrecorded:
    end = view.record.authorities_end or authorities_end(view.names)
    template = rows.template(view.row.cluster_template_id)
    return Unrecorded(releases(view.names), end, region(view), template.labels)


def authorities_end(cluster: Location) -> int:
    found = (
        management().get(kinds.SECRET, cluster.namespace, f"{cluster.cluster}-{purpose}")
        for purpose in fields.AUTHORITY_REFS
    )
    return authorities.first_end(base64.b64decode(dig(s, "data", "tls.crt") or "") for s in found)
