"""A node group's objects: its templates, the object that holds its count, and its health check."""

import dataclasses
import math

from magnum_capi import kinds
from magnum_capi.kinds import Kind, Object
from magnum_capi.manifests import client_ca, machine_pool, origin
from magnum_capi.manifests.node_setup import after_kubeadm, disks, node_setup
from magnum_capi.manifests.render import Renderer, annotated
from magnum_capi.spec import annotations, api_server, names, versions
from magnum_capi.spec.model import GroupSpec, Placement, Volume

# The longest that Cluster API allows. kubeadm's own year would end a cluster that nobody upgrades.
CERTIFICATE_DAYS = 1095
FIRST_MINOR_WITH_CERTIFICATE_DAYS = 31
# Cluster API replaces a control plane node this long before its certificates end.
RENEWAL_DAYS = 60


def kind(group: GroupSpec) -> Kind:
    if group.is_control_plane:
        return kinds.CONTROL_PLANE
    return kinds.MACHINE_POOL if group.pool else kinds.MACHINE_DEPLOYMENT


def template_names(group: GroupSpec) -> dict[Kind, str]:
    if group.pool:
        return {}
    prefix = group.placement.name
    found = {kinds.MACHINE_TEMPLATE: f"{prefix}-{group.machine_hash}"}
    if not group.is_control_plane:
        found[kinds.BOOTSTRAP_TEMPLATE] = f"{prefix}-{group.bootstrap_hash}"
    kept = dict(group.origin.template_names) if group.origin else {}
    return {kind: kept.get(name, name) for kind, name in found.items()}


def hashed(renderer: Renderer, group: GroupSpec) -> GroupSpec:
    """The group with its templates as they render now. Where a hash changes, nodes are replaced."""
    first, *others = group.parts
    placements = (first.placement, *(hashed_placement(renderer, part) for part in others))
    return dataclasses.replace(_hashed(renderer, first), placements=placements)


def hashed_placement(renderer: Renderer, part: GroupSpec) -> Placement:
    part = _hashed(renderer, part)
    return dataclasses.replace(
        part.placement, machine_hash=part.machine_hash, bootstrap_hash=part.bootstrap_hash
    )


def _hashed(renderer: Renderer, group: GroupSpec) -> GroupSpec:
    if group.pool:
        return machine_pool.hashed(renderer, group)
    machine = template(renderer, group, kinds.MACHINE_TEMPLATE)["spec"]
    if group.is_control_plane:
        bootstrap = scalable(renderer, group, 1)["spec"].get("kubeadmConfigSpec")
    else:
        bootstrap = template(renderer, group, kinds.BOOTSTRAP_TEMPLATE)["spec"]
    return dataclasses.replace(
        group, machine_hash=names.digest(machine, 8), bootstrap_hash=names.digest(bootstrap, 8)
    )


def template(renderer: Renderer, group: GroupSpec, which: Kind) -> Object:
    template_name = template_names(group)[which]
    if group.origin:
        # Not pruned, since an empty value may mean something there, such as a port's.
        body = origin.template(group, group.origin, which)
        return renderer.placed(body, template_name, group=group) | {"spec": body["spec"]}
    if which == kinds.BOOTSTRAP_TEMPLATE:
        setup = node_setup(renderer, group)
        return renderer.object("kubeadm-config-template", template_name, group=group, setup=setup)

    def volume_zone(volume: Volume) -> dict[str, str] | None:
        if volume.zone:
            return {"from": "Name", "name": volume.zone}
        zones = renderer.cluster.endpoint.control_plane_zones
        placed = zones if group.is_control_plane else group.node.zone
        return {"from": "Machine"} if placed and group.node.volumes_follow_zone else None

    policy = group.node.server_group_policy
    return renderer.object(
        "openstack-machine-template",
        template_name,
        group=group,
        disks=disks(group.node),
        volume_zone=volume_zone,
        server_group=policy and renderer.names.server_group(group.uuid, policy),
    )


def scalable(renderer: Renderer, group: GroupSpec, replicas: int) -> Object:
    render = {
        kinds.CONTROL_PLANE: _control_plane,
        kinds.MACHINE_DEPLOYMENT: _deployment,
        kinds.MACHINE_POOL: _pool,
    }[kind(group)]
    care = dataclasses.replace(group.care, drain_timeout=group.care.timeout_of_every_drain)
    obj = render(renderer, dataclasses.replace(group, care=care), replicas)
    obj = origin.overlaid(obj, group, group.origin) if group.origin else obj
    return annotated(
        client_ca.trusted(renderer, obj) if group.is_control_plane else obj,
        {annotations.GROUP_NAME: group.name, annotations.REVISION: group.revision},
    )


def most_unhealthy(size: int) -> int:
    """A quarter, rounded up, so that a small group is healed too. A percentage would round down."""
    return max(1, math.ceil(size / 4))


def health_check(renderer: Renderer, group: GroupSpec, most: int) -> Object:
    """It heals nothing while more than ``most`` machines are unhealthy."""
    obj = renderer.object(
        "machine-health-check",
        group.placement.name,
        group=group,
        selector={names.GROUP_UUID_LABEL: group.uuid},
    )
    # A control plane heals one machine at a time, and only while etcd keeps its quorum.
    if not group.is_control_plane:
        remediation = obj["spec"].setdefault("remediation", {})
        remediation.setdefault("triggerIf", {"unhealthyLessThanOrEqualTo": most})
    return obj


def role_label(group: GroupSpec) -> str:
    """A kubelet may not give itself this label, so Cluster API copies it from the Machine."""
    return f"node-role.kubernetes.io/{names.label_value(group.role)}"


def _machine_name(group: GroupSpec) -> str | None:
    prefix = group.placement.machine_prefix
    return prefix and prefix + "-{{ .random }}"


def _control_plane(renderer: Renderer, group: GroupSpec, replicas: int) -> Object:
    long_lived = versions.minor(group.node.image.version) >= FIRST_MINOR_WITH_CERTIFICATE_DAYS
    return renderer.object(
        "kubeadm-control-plane",
        group.placement.name,
        group=group,
        replicas=replicas,
        machine_labels=renderer.labels(group),
        machine_template=template_names(group)[kinds.MACHINE_TEMPLATE],
        setup=node_setup(renderer, group),
        after_kubeadm=after_kubeadm(renderer.cluster.host),
        certificate_days=CERTIFICATE_DAYS if long_lived else None,
        renewal_days=RENEWAL_DAYS if renderer.cluster.endpoint.load_balancer else None,
        machine_name=_machine_name(group),
        audit_policy=api_server.AUDIT_POLICY,
        audit_folder=api_server.AUDIT_FOLDER,
    )


def _pool(renderer: Renderer, group: GroupSpec, replicas: int) -> Object:
    machine_labels = {**renderer.labels(group), role_label(group): ""}
    return machine_pool.pool(renderer, group, replicas, machine_labels)


def _deployment(renderer: Renderer, group: GroupSpec, replicas: int) -> Object:
    own_name, templates = group.placement.name, template_names(group)
    selector = {
        names.CLUSTER_NAME_LABEL: renderer.names.cluster,
        "cluster.x-k8s.io/deployment-name": own_name,
    }
    return renderer.object(
        "machine-deployment",
        own_name,
        group=group,
        replicas=replicas,
        selector=selector,
        machine_name=_machine_name(group),
        machine_labels={**renderer.labels(group), **selector, role_label(group): ""},
        machine_template=templates[kinds.MACHINE_TEMPLATE],
        bootstrap_template=templates[kinds.BOOTSTRAP_TEMPLATE],
    )
