"""Why a cluster cannot be adopted or given back now, each with its cure."""

from collections.abc import Iterator

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.manifests.group import RENEWAL_DAYS
from magnum_capi.objects import decode
from magnum_capi.objects.observed import Cluster, Machine, Scalable
from magnum_capi.objects.raw import conditions_of, dig
from magnum_capi.objects.site import Site, annotations_of, key_of, labels_of, name_of
from magnum_capi.plan import agreement, hibernation
from magnum_capi.plan.view import View
from magnum_capi.spec import annotations, bounds, fields, versions
from magnum_capi.spec.fields import GroupRow
from magnum_capi.spec.record import Record

_SETTLED = (fields.CREATE_COMPLETE, fields.UPDATE_COMPLETE)


def of_site(view: View, site: Site, *, unhealthy_too: bool) -> Iterator[str]:
    yield from _of_rows(view, f"Wait for {site.peer}, or have it mend that.")
    yield from _of_pause(site)
    if conditions_of(site.cluster).get("TopologyReconciled", {}).get("status") == "False":
        yield "Its topology is not reconciled. Wait for that, or mend what its Cluster says."
    if any(labels_of(each).get("status", "").startswith("pending") for each in site.helm_revisions):
        yield f"Helm release {site.name} is pending. Wait for it, or roll it back."
    version = decode.template_of(site.control_plane)[0]
    if versions.minor(version) < (oldest := versions.SUPPORTED_MINORS[0]):
        yield f"It runs {version}. Have {site.peer} bring it to v1.{oldest}."
    yield from _of_bootstrap(site, site.control_plane["spec"]["kubeadmConfigSpec"])
    yield from _of_nodes(view, site, unhealthy_too)


def of_record(view: View, record: Record, rows: list[GroupRow]) -> Iterator[str]:
    for group, row in zip(record.groups, rows, strict=True):
        if (limits := bounds.of(group)) and limits.clamp(row.node_count) != row.node_count:
            yield (
                f"Node group {row.name} has {row.node_count} nodes, outside its bounds of "
                f"{limits.low} and {limits.high}. Resize it, or change those."
            )
        if max(row.node_count, row.max_node_count or 0) > view.settings.max_group_size:
            yield f"Node group {row.name} can exceed max_group_size. Raise that option."


def of_undo(view: View, site: Site) -> Iterator[str]:
    """The other driver knows nothing of these, and would take them back with new nodes."""
    record, stays = view.record, "It can no longer be given back."
    assert record.adoption
    yield from _of_pause(site)
    if view.deleting:
        yield "It is being deleted. Run adopt without --undo, if that has not finished."
    if record.adoption.move:
        return
    yield from _of_rows(view, "Wait for it, or mend that.")
    if not agreement.record_is_current(view):
        yield agreement.RECORD_IS_BEHIND
    if record.deleted_groups or not all(group.origin for group in record.groups):
        yield f"A node group has been added or deleted. {stays}"
    if record.cluster.client_ca:
        yield f"Its CA has been rotated. {stays}"
    elif any(group.asked_at for group in record.groups):
        yield f"It has been upgraded or put to sleep, or a group's labels have changed. {stays}"
    elif hibernation.sleepers(view):
        yield "It hibernates. Wait until its schedule wakes it."
    if (view.secret and view.secret.asked_at) or record.credential.id != record.adoption.credential:
        yield f"Its credential has been rotated. {stays}"


def _of_rows(view: View, cure: str) -> Iterator[str]:
    if view.row.status not in _SETTLED:
        yield f"It is {view.row.status}. {cure}"
    elif busy := [row for row in view.groups.values() if row.status not in _SETTLED]:
        yield f"Node group {busy[0].name} is {busy[0].status}. {cure}"


def _of_pause(site: Site) -> Iterator[str]:
    cluster = decode.decode(kinds.CLUSTER, site.cluster)
    for obj in (site.cluster, site.infrastructure, *site.scalables):
        if "deletionTimestamp" in obj["metadata"]:
            yield f"{key_of(obj)} is being deleted. Let that finish."
        elif annotations.PAUSED in annotations_of(obj) or (
            obj is site.cluster and isinstance(cluster, Cluster) and cluster.paused
        ):
            yield f"{key_of(obj)} is paused. Resume it."


def _of_bootstrap(site: Site, config: Object) -> Iterator[str]:
    if config.get("format") == "ignition":
        yield "Its nodes boot with Ignition, which this driver lacks. Create a new cluster."
    if any(each["path"].endswith("/cloud.conf") for each in config.get("files", ())):
        yield (
            "Its nodes hold the cloud credential in a file, which no rotation would reach. "
            f"Upgrade it with a current {site.peer}."
        )


def _of_nodes(view: View, site: Site, unhealthy_too: bool) -> Iterator[str]:
    decoded = (decode.decode(kinds.MACHINE, each) for each in site.machines)
    machines = [each for each in decoded if isinstance(each, Machine)]
    for obj in site.scalables:
        found = decode.decode(kinds.BY_NAME[obj["kind"]], obj)
        assert isinstance(found, Scalable)
        own = [each for each in machines if each.owner == name_of(obj)]
        if not found.reconciled or found.rolling or any(each.outdated for each in own):
            yield f"{key_of(obj)} is replacing its nodes. Wait for that."
        elif not unhealthy_too and sum(m.ready and not m.deleting for m in own) != found.desired:
            yield f"{key_of(obj)} has nodes that are not ready. Wait, or give --include-unhealthy."
    renews = dig(site.control_plane, "spec", "rollout", "before", "certificatesExpiryDays")
    soon = view.now + RENEWAL_DAYS * 86400
    if not renews and any(0 < each.certificates_end < soon for each in machines):
        yield (
            f"Its control plane's certificates end within {RENEWAL_DAYS} days, for which this "
            f"driver would replace those nodes at once. Upgrade it with {site.peer} first."
        )
