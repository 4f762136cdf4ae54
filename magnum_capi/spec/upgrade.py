"""What a cluster becomes on another template.

The template's image, version, flavors and labels apply, except where the tenant chose otherwise.
Networks and the API's endpoint stay as they were created, and so does all that the template does
not mention.
"""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import TypeVar

from magnum_capi.conf import Settings
from magnum_capi.errors import InvalidInput
from magnum_capi.spec import cluster as cluster_spec
from magnum_capi.spec import kept, labels, network, node, reading, versions
from magnum_capi.spec.catalog import Catalog
from magnum_capi.spec.cluster import Foundation, Resolved
from magnum_capi.spec.fields import ClusterRow, GroupRow, TemplateRow
from magnum_capi.spec.group import GroupResolver
from magnum_capi.spec.label import Scope
from magnum_capi.spec.model import ClusterSpec, GroupSpec, NodeImage
from magnum_capi.spec.record import Record

T = TypeVar("T")

_CREATION_FIELDS = ("external_network_id", "fixed_network", "fixed_subnet", "dns_nameserver")


def plan_upgrade(
    record: Record,
    row: ClusterRow,
    group_rows: Sequence[GroupRow],
    old: TemplateRow,
    new: TemplateRow,
    catalog: Catalog,
    settings: Settings,
    running: Collection[str] = (),
) -> Resolved:
    """``running`` holds the nodes' versions. With none, the record's counts."""
    before = record.cluster
    cluster_spec.check_template(new)
    if network.driver(new) != before.network.driver:
        raise InvalidInput(
            f"Template {new.name!r} has network_driver {network.driver(new)}. Use one with "
            f"{before.network.driver}, as the cluster has."
        )
    offered = reading.read(new.labels, settings)
    image = catalog.image(new.image_id, "image_id")
    tag = offered.get(labels.KUBE_TAG)
    if not tag and image.id == record.control_plane.node.image.id:
        tag = versions.parse(before.version)
    version = versions.choose(tag, image)
    versions.check_upgrade(running or [before.version], version)

    old = kept.template(old, record.inherited)
    inherited = kept.unmentioned(old, new)
    new = kept.template(new, inherited)
    new_row = _cluster_row(row, old, new, version)
    cluster = _cluster(before, new_row, old, new, version, catalog, settings)
    notices = (*cluster.notices, *kept.notices(inherited, row))
    cluster = kept.addons(record, dataclasses.replace(cluster, notices=notices), settings)
    cluster = kept.control_plane(before, cluster)
    resolver = GroupResolver(cluster, new_row, catalog, settings)
    replacements = _replacements(offered.get(labels.GROUP_IMAGES) or (), group_rows)
    groups = []
    for group_row in group_rows:
        group = record.group(group_row.uuid)
        if not group or group.deleting or group_row.operation == "DELETE":
            continue
        moved = _group_row(group_row, row, new_row)
        if reference := replacements.get(group_row.uuid):
            node_image = resolver.own_image(catalog.image(reference, labels.GROUP_IMAGES.name))
        elif group.node.image.id == record.control_plane.node.image.id:
            reference, node_image = new.image_id, node.image_of(image, version)
        else:
            reference, node_image = group_row.image_id, _kept_image(group, version)
        moved = dataclasses.replace(moved, image_id=reference)
        same_flavor = moved.flavor_id == group_row.flavor_id
        flavor = group.node.flavor if same_flavor else node.flavor_of(moved, catalog)
        groups.append((resolver.resolve(moved, node_image, flavor), moved))
    return Resolved(cluster, new_row, tuple(groups), inherited)


def plan_group_upgrade(
    record: Record, row: ClusterRow, group_row: GroupRow, catalog: Catalog, settings: Settings
) -> Resolved:
    """Moves one group onto the cluster's image."""
    group = record.group(group_row.uuid)
    if not group or group.deleting:
        raise InvalidInput(f"Node group {group_row.name!r} has no nodes to upgrade.")
    resolver = GroupResolver(record.cluster, row, catalog, settings)
    moved = resolver.resolve(group_row, record.control_plane.node.image, group.node.flavor)
    return Resolved(record.cluster, row, ((moved, group_row),), record.inherited)


def _follow(own: T, old: T, new: T) -> T:
    """A value that the tenant left as it was inherited follows its source."""
    return new if own == old else own


def _follow_labels(
    own: Mapping[str, str], old: Mapping[str, str], new: Mapping[str, str]
) -> dict[str, str]:
    followed = {key: _follow(own.get(key), old.get(key), new.get(key)) for key in {**own, **new}}
    return {key: value for key, value in followed.items() if value is not None}


def _cluster_row(row: ClusterRow, old: TemplateRow, new: TemplateRow, version: str) -> ClusterRow:
    own, was, now = (reading.canonical(each.labels) for each in (row, old, new))
    merged = _follow_labels(own, was, now)
    for name, label in labels.TABLE.by_name.items():
        # What only creation reads stays as it was, so that the labels keep telling the truth.
        if label.scope is Scope.CREATION or label in (labels.MIN_NODES, labels.MAX_NODES):
            merged.pop(name, None)
            merged.update({name: own[name]} if name in own else {})
    if labels.KUBE_TAG.name in merged:
        merged[labels.KUBE_TAG.name] = version
    return dataclasses.replace(
        row,
        cluster_template_id=new.uuid,
        labels=row.labels if merged == own else merged,
        flavor_id=_follow(row.flavor_id, old.flavor_id, new.flavor_id) or row.flavor_id,
        master_flavor_id=_follow(row.master_flavor_id, old.master_flavor_id, new.master_flavor_id)
        or row.master_flavor_id,
        docker_volume_size=_follow(
            row.docker_volume_size, old.docker_volume_size, new.docker_volume_size
        ),
    )


def _group_row(row: GroupRow, old: ClusterRow, new: ClusterRow) -> GroupRow:
    if row.is_default:
        flavor = new.master_flavor_id if row.is_control_plane else new.flavor_id
        row = dataclasses.replace(row, flavor_id=flavor, docker_volume_size=new.docker_volume_size)
        if row.labels == old.labels:
            return dataclasses.replace(row, labels=new.labels)
    own, was, now = (reading.canonical(each.labels) for each in (row, old, new))
    followed = _follow_labels(own, was, now)
    return row if followed == own else dataclasses.replace(row, labels=followed)


def _cluster(
    before: ClusterSpec,
    row: ClusterRow,
    old: TemplateRow,
    new: TemplateRow,
    version: str,
    catalog: Catalog,
    settings: Settings,
) -> ClusterSpec:
    site = reading.read(dict(before.site_labels), settings, limited=False)
    given = reading.read(row.labels, settings, limited=False).over(site)
    foundation = Foundation(
        before.network,
        before.endpoint,
        before.host.ssh_user,
        before.host.ssh_keys,
        before.site_labels,
    )
    was, now = (reading.read(each.labels, settings, limited=False) for each in (old, new))
    _check_privacy(before, old, new, was, now)
    cloud = kept.Services(catalog, before)
    cluster = cluster_spec.resolve(row, new, given, version, foundation, cloud, settings)
    notices = list(cloud.notices)
    fixed = [field for field in _CREATION_FIELDS if getattr(old, field) != getattr(new, field)]
    fixed += [
        label.name
        for label in labels.TABLE.labels
        if label.scope is Scope.CREATION and was.get(label) != now.get(label)
    ]
    if fixed:
        notices.append(f"The cluster keeps the {', '.join(fixed)} that it was created with.")
    return dataclasses.replace(cluster, notices=(*cluster.notices, *notices))


def _check_privacy(
    cluster: ClusterSpec,
    old: TemplateRow,
    new: TemplateRow,
    was: reading.Labels,
    now: reading.Labels,
) -> None:
    def is_public(template: TemplateRow, given: reading.Labels) -> bool:
        by_label = given.get(labels.API_FLOATING_IP)
        return template.floating_ip_enabled if by_label is None else by_label

    hidden = cluster.endpoint.floating_ip and is_public(old, was) and not is_public(new, now)
    allowed = now.get(labels.API_ALLOWED)
    if hidden or (allowed and allowed != was.get(labels.API_ALLOWED)):
        setting = "no floating IP" if hidden else f"another {labels.API_ALLOWED.name}"
        raise InvalidInput(
            f"Template {new.name!r} asks for {setting}, and an upgrade cannot change who reaches "
            "the API. Use a template that leaves that as it is, or create a new cluster."
        )


def _replacements(entries: Sequence[str], group_rows: Sequence[GroupRow]) -> dict[str, str]:
    """The image that label nodegroup_images names for each group, by the group's UUID."""
    return {
        row.uuid: entry.removeprefix(f"{key}:")
        for entry in entries
        for row in group_rows
        for key in (row.name, row.uuid)
        if entry.startswith(f"{key}:") and not row.is_control_plane
    }


def _kept_image(group: GroupSpec, version: str) -> NodeImage:
    if versions.minor(group.node.image.version) != versions.minor(version):
        raise InvalidInput(
            f"Node group {group.name!r} has its own image, which would stay at "
            f"{group.node.image.version}. Name its new image on the template, in the label "
            f"{labels.GROUP_IMAGES.name}={group.name}:<image>."
        )
    return group.node.image
