"""What a cluster becomes on another template.

The template's image, version, flavors and labels apply, except where the tenant chose otherwise.
Networks and the API's endpoint stay as they were created, and so does all that the template does
not mention.
"""

import dataclasses
import functools
from collections.abc import Collection, Sequence

from magnum_capi.conf import Settings
from magnum_capi.errors import InvalidInput
from magnum_capi.spec import (
    carry_over,
    endpoint,
    in_force,
    inheritance,
    labels,
    network,
    node,
    versions,
)
from magnum_capi.spec import cluster as cluster_spec
from magnum_capi.spec.catalog import Catalog, Image
from magnum_capi.spec.causes import check_all
from magnum_capi.spec.cluster import Resolved
from magnum_capi.spec.fields import ClusterRow, GroupRow, TemplateRow
from magnum_capi.spec.group import GroupResolver
from magnum_capi.spec.labels import reading
from magnum_capi.spec.labels.label import Scope
from magnum_capi.spec.model import ClusterSpec, GroupSpec, NodeImage
from magnum_capi.spec.record import Record

_CREATION_FIELDS = ("external_network_id", "fixed_network", "fixed_subnet", "dns_nameserver")
_FOLLOWING_FIELDS = ("flavor_id", "master_flavor_id", "docker_volume_size")


def resolve_upgrade(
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
    before, shown = record.cluster, row
    offered = reading.read_leniently(new.labels, settings)

    def checked() -> tuple[str, Image]:
        version, image = version_and_image(record, new, catalog, settings)
        versions.check_upgrade(running or [before.version], version)
        return version, image

    check_all(
        lambda: cluster_spec.check_template(new),
        lambda: _check_network_driver(before, new),
        offered.check,
        checked,
    )
    version, image = checked()
    own_labels = before.own_labels
    row, named = in_force.of(before, shown), dataclasses.replace(row, cluster_template_id=new.uuid)
    new_shown = in_force.following(named, own_labels, old.labels, new.labels)
    old = carry_over.template(old, record.inherited)
    inherited = carry_over.unmentioned(old, new)
    new = carry_over.template(new, inherited)
    own_fields = tuple(
        name
        for name in _FOLLOWING_FIELDS
        if name in before.own_fields or getattr(row, name) != getattr(old, name)
    )
    new_row = _cluster_row(row, own_labels, own_fields, old, new, version)
    new_row, secured = _secured(before, new_row, new, settings)
    cluster = _cluster(record, new_row, old, new, version, catalog, settings)
    cluster = dataclasses.replace(
        cluster.noting(*secured, *carry_over.notices(inherited, row)),
        in_force=in_force.difference(new_shown, new_row),
        own_labels=own_labels,
        own_fields=own_fields,
    )
    cluster = carry_over.addons(record, cluster, settings)
    cluster = carry_over.control_plane(before, cluster)
    resolver = GroupResolver(cluster, new_shown, catalog, settings)
    replacements = _replacements(offered.get(labels.GROUP_IMAGES) or (), group_rows)
    clusters_image = next(each.image_id for each in group_rows if each.is_control_plane)

    def move(group: GroupSpec, shown_row: GroupRow) -> tuple[GroupSpec, GroupRow]:
        actual = in_force.of(group, shown_row)
        own = dict(group.own_labels)
        if actual.is_default:
            moved = _default_group_row(actual, own, row, new_row)
        else:
            shown_row = in_force.following(shown_row, own, shown.labels, new_shown.labels)
            moved = dataclasses.replace(actual, labels=shown_row.labels)
        same_image = group.node.image.id == record.control_plane.node.image.id
        if reference := replacements.get(group.uuid):
            node_image = resolver.own_image(catalog.image(reference, labels.GROUP_IMAGES.name))
        elif same_image or (clusters_image and actual.image_id == clusters_image):
            reference, node_image = new.image_id, node.image_of(image, version)
        else:
            reference, node_image = actual.image_id, _kept_image(group, actual, resolver)
        moved = dataclasses.replace(moved, image_id=reference)
        if moved.flavor_id == actual.flavor_id:
            flavor = node.refreshed(group.node.flavor, moved, catalog)
        else:
            flavor = node.flavor_of(moved, catalog)
        shown_row = moved if moved.is_default else shown_row
        resolved = resolver.resolve(moved, own, node_image, flavor, group)
        return in_force.noted(resolved, shown_row, moved), shown_row

    groups = check_all(
        *(
            functools.partial(move, group, each)
            for each in group_rows
            if (group := record.group(each.uuid)) and not group.deleting
            if not each.deleting
        )
    )
    return Resolved(cluster, new_shown, tuple(groups), inherited)


def version_and_image(
    record: Record, new: TemplateRow, catalog: Catalog, settings: Settings
) -> tuple[str, Image]:
    image = catalog.image(new.image_id, "image_id")
    tag = reading.read_leniently(new.labels, settings).get(labels.KUBE_TAG)
    if not tag and image.id == record.control_plane.node.image.id:
        tag = versions.parse(record.cluster.version)
    return versions.of_upgrade(new.name, tag, image), image


def resolve_group_upgrade(
    record: Record,
    row: ClusterRow,
    group_row: GroupRow,
    image_id: str | None,
    catalog: Catalog,
    settings: Settings,
) -> Resolved:
    """Moves one group onto the cluster's image, which the template calls ``image_id``."""
    group = record.group(group_row.uuid)
    if not group or group.deleting:
        raise InvalidInput(f"Node group {group_row.name!r} has no nodes to upgrade.")
    resolver = GroupResolver(record.cluster, row, catalog, settings)
    moved = dataclasses.replace(in_force.of(group, group_row), image_id=image_id)
    image = resolver.living_image(record.control_plane.node.image, image_id)
    flavor = node.refreshed(group.node.flavor, moved, catalog)
    own = dict(group.own_labels)
    resolved = in_force.noted(resolver.resolve(moved, own, image, flavor, group), group_row, moved)
    return Resolved(record.cluster, row, ((resolved, group_row),), record.inherited)


def _check_network_driver(cluster: ClusterSpec, new: TemplateRow) -> None:
    if network.driver(new) != cluster.network.driver:
        raise InvalidInput(
            f"Template {new.name!r} has network_driver {network.driver(new)}. Use one with "
            f"{cluster.network.driver}, as the cluster has."
        )


def _cluster_row(
    row: ClusterRow,
    own_labels: Collection[str],
    own_fields: Collection[str],
    old: TemplateRow,
    new: TemplateRow,
    version: str,
) -> ClusterRow:
    had = reading.canonical(row.labels)
    merged = inheritance.followed(row.labels, own_labels, old.labels, new.labels)
    for name, label in labels.TABLE.by_name.items():
        # What only creation reads stays as it was.
        if label.scope is Scope.CREATION or label in (labels.MIN_NODES, labels.MAX_NODES):
            merged.pop(name, None)
            merged.update({name: had[name]} if name in had else {})
    if labels.KUBE_TAG.name in merged:
        merged[labels.KUBE_TAG.name] = version
    taken = {name: getattr(new, name) for name in _FOLLOWING_FIELDS if name not in own_fields}
    return dataclasses.replace(
        row, cluster_template_id=new.uuid, labels=row.labels if merged == had else merged, **taken
    )


def _secured(
    cluster: ClusterSpec, row: ClusterRow, template: TemplateRow, settings: Settings
) -> tuple[ClusterRow, list[str]]:
    """Earlier releases let ``--labels`` displace what the template restricts or secures."""
    missing = inheritance.securing(template.labels, row.labels, settings)
    if cluster.endpoint.private or not cluster.endpoint.floating_ip:
        missing.pop(labels.API_FLOATING_IP.name, None)
    # Without a load balancer, a change to the control plane would have every upgrade refused.
    held = {
        name: text
        for name, text in missing.items()
        if cluster.endpoint.load_balancer and labels.TABLE.by_name[name].scope is not Scope.CREATION
    }
    said = [inheritance.held_notice(held)] if held else []
    if lacking := [name for name in missing if name not in held]:
        said.append(
            f"The cluster was created without its template's {', '.join(lacking)}, which only a "
            "new cluster can get."
        )
    return dataclasses.replace(row, labels={**held, **row.labels}), said


def _default_group_row(
    row: GroupRow, own: Collection[str], old: ClusterRow, new: ClusterRow
) -> GroupRow:
    followed = inheritance.followed(row.labels, own, old.labels, new.labels)
    return dataclasses.replace(
        row,
        flavor_id=new.master_flavor_id if row.is_control_plane else new.flavor_id,
        docker_volume_size=new.docker_volume_size,
        labels=new.labels if followed == reading.canonical(new.labels) else followed,
    )


def _cluster(
    record: Record,
    row: ClusterRow,
    old: TemplateRow,
    new: TemplateRow,
    version: str,
    catalog: Catalog,
    settings: Settings,
) -> ClusterSpec:
    before = record.cluster
    site = reading.of_site(before.site_labels, settings)
    given = reading.read(row.labels, settings, limited=False).over(site)
    was, now = (reading.read(each.labels, settings, limited=False) for each in (old, new))
    _check_privacy(before, old, new, was, now)
    cloud = carry_over.Services(catalog, before)
    cluster = cluster_spec.resolve(row, new, given, version, before, cloud, settings, record)
    notices = cloud.notices
    fixed = [field for field in _CREATION_FIELDS if getattr(old, field) != getattr(new, field)]
    fixed += [
        label.name
        for label in labels.TABLE.labels
        if label.scope is Scope.CREATION and was.get(label) != now.get(label)
    ]
    if fixed:
        notices.append(f"The cluster keeps the {', '.join(fixed)} that it was created with.")
    return cluster.noting(*notices)


def _check_privacy(
    cluster: ClusterSpec,
    old: TemplateRow,
    new: TemplateRow,
    was: reading.Labels,
    now: reading.Labels,
) -> None:
    exposed = cluster.endpoint.floating_ip and not cluster.endpoint.private
    hidden = exposed and endpoint.is_public(old, was) and not endpoint.is_public(new, now)
    allowed = set(endpoint.allow_list(now))
    if hidden or (allowed and allowed != set(endpoint.allow_list(was))):
        setting = "no floating IP" if hidden else f"another {labels.API_ALLOWED.name}"
        cure = "create a new cluster" if hidden else "run `openstack coe cluster label set` first"
        raise InvalidInput(
            f"Template {new.name!r} asks for {setting}, and an upgrade cannot change who reaches "
            f"the API. Use a template that leaves that as it is, or {cure}."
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


def _kept_image(group: GroupSpec, row: GroupRow, resolver: GroupResolver) -> NodeImage:
    if versions.minor(group.node.image.version) != versions.minor(resolver.cluster.version):
        raise InvalidInput(
            f"Node group {group.name!r} has its own image, which would stay at "
            f"{group.node.image.version}. Name its new image on the template, in the label "
            f"{labels.GROUP_IMAGES.name}={group.name}:<image>."
        )
    return resolver.living_image(group.node.image, row.image_id)
