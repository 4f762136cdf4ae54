"""Decides whether a changed group gets new templates, and with them new nodes."""

import dataclasses

from magnum_capi.errors import InvalidInput
from magnum_capi.manifests import group as manifests
from magnum_capi.manifests.render import Renderer
from magnum_capi.reconcile import machine_pool
from magnum_capi.reconcile.run import Run
from magnum_capi.spec.model import ClusterSpec, GroupSpec


def prepared(run: Run, cluster: ClusterSpec, group: GroupSpec) -> GroupSpec:
    """The group with its templates rendered anew."""
    before = run.record.group(group.uuid)
    machine_pool.check_renderable(before or group, group)
    group = manifests.hashed(Renderer(cluster, run.settings.template_dir), group)
    if before and group.pool and _nodes(before) != _nodes(group):
        machine_pool.check_empty(run, group)
    if not before or not group.is_control_plane or cluster.endpoint.load_balancer:
        return group
    if _nodes(before) != _nodes(group):
        raise InvalidInput(
            "This would replace the control plane's node, and the API's address would go with it, "
            "since the cluster has no load balancer. Create a cluster with master_lb_enabled."
        )
    return group


def edited(run: Run, before: GroupSpec, after: GroupSpec) -> GroupSpec:
    """An edit that leaves the nodes' settings alone keeps the templates that they have."""
    machine_pool.check_kind(before, after)
    care = dataclasses.replace(after.care, max_surge=before.care.max_surge)
    after = dataclasses.replace(
        after, care=care, machine_hash=before.machine_hash, bootstrap_hash=before.bootstrap_hash
    )
    # A control plane's bootstrap settings are inline, so every write of it renders them.
    untouched = after.revision == before.revision or not after.is_control_plane
    if after.node == before.node and untouched:
        return dataclasses.replace(after, pool=before.pool)
    return prepared(run, run.record.cluster, after)


def _nodes(group: GroupSpec) -> tuple[str, ...]:
    return group.machine_hash, group.bootstrap_hash, group.node.image.version
