"""One node group's spec, from its row and the labels in force for it."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass

from magnum_capi.conf import Settings
from magnum_capi.errors import InvalidInput
from magnum_capi.spec import (
    autoscaler,
    bounds,
    flavors,
    gpu,
    in_force,
    inheritance,
    labels,
    node,
    node_metadata,
    placements,
    versions,
)
from magnum_capi.spec.addons import optional_addons
from magnum_capi.spec.catalog import Catalog, Image
from magnum_capi.spec.causes import with_all_causes
from magnum_capi.spec.fields import ClusterRow, GroupRow
from magnum_capi.spec.labels import reading
from magnum_capi.spec.labels.label import Scope
from magnum_capi.spec.labels.reading import Labels
from magnum_capi.spec.model import (
    DEFAULT_DRAIN_TIMEOUT,
    CareSpec,
    ClusterSpec,
    GroupSpec,
    Hibernation,
    NodeFlavor,
    NodeImage,
    NodeSpec,
    Override,
    Placement,
    PoolSpec,
    ScalingSpec,
)


@dataclass(frozen=True, slots=True)
class GroupResolver:
    """Resolves the groups of one cluster."""

    cluster: ClusterSpec
    shown: ClusterRow  # as Magnum holds it, and copies it into a new group's row
    catalog: Catalog
    settings: Settings

    @property
    def cluster_row(self) -> ClusterRow:
        return in_force.of(self.cluster, self.shown)

    def new(self, row: GroupRow, image: NodeImage) -> tuple[GroupSpec, GroupRow]:
        """A new group, and its row with the bounds and the count that it starts with."""
        sent = inheritance.sent(row.labels, self.shown.labels)
        own = reading.read_leniently(sent, self.settings)

        def resolved() -> GroupSpec:
            own.check()
            return self.resolve(row, sent, image, node.flavor_of(row, self.catalog))

        group = with_all_causes(
            resolved,
            lambda: node.flavor_of(row, self.catalog),
            lambda: node.check(row, self._given(row, own), self.catalog),
            lambda: placements.zones(self._given(row, own), self.catalog),
            lambda: flavors.named(self._given(row, own), self.catalog),
            lambda: bounds.check_limits(row, self.settings),
        )
        if group.pool and not group.pool.template:
            raise InvalidInput(
                f"Label {labels.MACHINE_POOL.name} cannot be true: OpenStack's Cluster API "
                "provider has no MachinePool, and the operator has named no other in "
                "[magnum_capi] machine_pool_template. Set the label to false."
            )
        if group.scaling.enabled:
            row = bounds.at_creation(row, self._given(row, own) if row.is_default else own)
            group = dataclasses.replace(group, limits=bounds.limits_of(row))
        elif (
            row.is_default
            and not row.is_control_plane
            and self._given(row, own).has_own(labels.MAX_NODES)
        ):
            notice = (
                f"Label {labels.MAX_NODES.name} has no effect without {labels.AUTO_SCALING.name}."
            )
            group = dataclasses.replace(group, notices=(*group.notices, notice))
        bounds.check(self.cluster, group, row, self.settings)
        placements.check_maximum(group)
        return group, row

    def resolve(
        self,
        row: GroupRow,
        own_labels: Mapping[str, str],
        image: NodeImage,
        flavor: NodeFlavor,
        before: GroupSpec | None = None,
    ) -> GroupSpec:
        columns, names = row.columns, self.cluster.names
        if not row.docker_volume_size:
            row = dataclasses.replace(row, docker_volume_size=self.cluster_row.docker_volume_size)
        own = reading.read(own_labels, self.settings, limited=False)
        given, scaling = self._given(row, own), ScalingSpec()
        notices = [*own.notices, *node_metadata.notices(row)]
        notices += [
            f"Label {label.name} has no effect on a node group: it is the cluster's."
            for label in own.given
            if not label.scope.is_for_groups
            if not (row.is_control_plane and label.name in optional_addons.LABELS)
        ]
        notices += self._not_inherited(row, own)
        if not row.is_control_plane:
            scaling = autoscaler.scaling(given, flavor)
        if scaling.enabled and len(self.catalog.zones()) == 1:
            scaling = dataclasses.replace(scaling, only_zone=self.catalog.zones()[0])
        if (
            autoscaler.STARTUP_OPTION in dict(scaling.options)
            and given.has_own(labels.STARTUP_TIME)
            and versions.minor(image.version) < autoscaler.FIRST_MINOR_WITH_STARTUP_OPTION
        ):
            notices.append(f"Label {labels.STARTUP_TIME.name} has no effect before v1.35.")
        name = names.control_plane if row.is_control_plane else names.group(row.uuid)
        nodes = self._nodes(row, given, image, flavor, before)
        prefix = names.machine_prefix(self.cluster.name, row.name)
        placement = before.placement if before else Placement(name, None, flavor, prefix)
        pooled = given[labels.MACHINE_POOL] and not row.is_control_plane
        group = GroupSpec(
            uuid=row.uuid,
            name=row.name,
            role=row.role,
            node=nodes,
            scaling=scaling,
            care=self._care(row, given),
            notices=tuple(notices),
            pool=PoolSpec(self.settings.machine_pool_template or "") if pooled else None,
            placements=(dataclasses.replace(placement, zone=nodes.zone, flavor=flavor),),
            limits=bounds.limits_of(row),
            columns=columns,
            own_labels=tuple(reading.canonical(own_labels).items()),
            origin=before.origin if before else None,
            hibernation=Hibernation(
                given.get(labels.HIBERNATION_SCHEDULE) or (),
                row.is_control_plane or given[labels.HIBERNATION_EXEMPT],
                before.hibernation.override if before else Override(),
            ),
        )
        if row.is_control_plane:
            return group
        group = gpu.labelled(placements.placed(group, before, given, self.catalog), self.cluster)
        notices += gpu.notices(group, self.cluster, given)
        return dataclasses.replace(group, notices=tuple(notices))

    def own_image(self, image: Image) -> NodeImage:
        """A group's image that is not the cluster's. It may lag by patch releases."""
        version = versions.of_image(image)
        wanted = versions.parse(self.cluster.version)
        if version and version.minor == wanted.minor and version.patch is None:
            version = None
        if version and (version.minor != wanted.minor or version > wanted):
            raise InvalidInput(
                f"Field image_id: {image.name!r} holds Kubernetes {version}, and the cluster has "
                f"{wanted}. Use an image of that version, or of an earlier v1.{wanted.minor}."
            )
        return node.image_of(image, str(version or wanted))

    def living_image(self, recorded: NodeImage, reference: str | None) -> NodeImage:
        """The recorded image, or else the one that the operator has put under its name."""
        if node.living(recorded, self.catalog):
            return recorded
        return self.own_image(self.catalog.image(reference or recorded.id, "image_id"))

    def _nodes(
        self,
        row: GroupRow,
        given: Labels,
        image: NodeImage,
        flavor: NodeFlavor,
        before: GroupSpec | None,
    ) -> NodeSpec:
        if before:
            node.check_cinder(before.node, self.catalog)
        if before and before.origin:
            zone = node.zone_of(row, given, self.catalog)
            return dataclasses.replace(before.node, image=image, flavor=flavor, zone=zone)
        zones = self.cluster.endpoint.control_plane_zones
        used_zones = {each.zone for each in before.node.volumes if each.zone} if before else ()
        return node.resolve(row, given, image, flavor, self.catalog, zones, used_zones)

    def _given(self, row: GroupRow, own: Labels) -> Labels:
        for_groups = {k: v for k, v in own.given.items() if k.scope.is_for_groups}
        found = self._of_cluster().over(reading.of_site(self.cluster.site_labels, self.settings))
        inherited = {
            k: v for k, v in found.given.items() if row.is_default or k.scope is not Scope.WORKERS
        }
        return Labels(for_groups, refused=own.refused).over(
            Labels(inherited, defaulted=found.defaulted)
        )

    def _of_cluster(self) -> Labels:
        return reading.read(self.cluster_row.labels, self.settings, limited=False)

    def _not_inherited(self, row: GroupRow, own: Labels) -> list[str]:
        """Magnum has copied these into the row, where they would seem to be in force."""
        shown = reading.canonical(row.labels)
        return [
            f"Label {label.name} has the cluster's value, which is for default-worker alone. "
            "To use it here, write the value in quotes."
            for label, value in self._of_cluster().given.items()
            if label.scope is Scope.WORKERS and value and not row.is_default
            if label.name in shown and label not in own.given
        ]

    def _care(self, row: GroupRow, given: Labels) -> CareSpec:
        # Without a load balancer, the API's address would go with the replaced machine.
        replaceable = self.cluster.endpoint.load_balancer or not row.is_control_plane
        drain = given.get(labels.DRAIN_TIMEOUT)
        return CareSpec(
            auto_healing=given[labels.AUTO_HEALING] and replaceable,
            startup_timeout=given[labels.STARTUP_TIMEOUT],
            unhealthy_timeout=given[labels.HEALING_TIMEOUT],
            drain_timeout=DEFAULT_DRAIN_TIMEOUT if drain is None else drain,
            ready_nodes_wait=drain is None,
            detach_timeout=given[labels.DETACH_TIMEOUT],
        )
