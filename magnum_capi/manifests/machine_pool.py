"""A node group as a MachinePool: the pool, its bootstrap config and the operator's provider pool.

A MachineDeployment clones its templates. A pool uses its two parts as they are, and owns them.
"""

import dataclasses
import json
import re
from collections.abc import Mapping

from magnum_capi import kinds
from magnum_capi.conf import misconfigured
from magnum_capi.kinds import Kind, Object
from magnum_capi.manifests.node_setup import disks, node_setup
from magnum_capi.manifests.render import Renderer, without_unset
from magnum_capi.spec import names
from magnum_capi.spec.model import GroupSpec

OPTION = "machine_pool_template"
_IDENTITY = re.compile(r"[a-z0-9.-]+/[a-z0-9]+ [A-Z][A-Za-z0-9]*")


def hashed(renderer: Renderer, group: GroupSpec) -> GroupSpec:
    """Freezes the provider's pool in the spec, so that no poll needs the operator's file."""
    assert group.pool
    policy = group.node.server_group_policy
    rendered = without_unset(
        renderer.operator_file(
            OPTION,
            group.pool.template,
            group=group,
            pool=group.placement.name,
            disks=disks(group.node),
            server_group=policy and renderer.names.server_group(group.uuid, policy),
        )
    )
    return dataclasses.replace(
        group,
        pool=dataclasses.replace(group.pool, infrastructure=_frozen(rendered, group.pool.template)),
        machine_hash=names.digest(rendered, 8),
        bootstrap_hash=names.digest(_bootstrap(renderer, group), 8),
    )


def provider(group: GroupSpec) -> Kind:
    rendered = _infrastructure(group)
    return Kind(rendered["apiVersion"], rendered["kind"])


def part_names(group: GroupSpec) -> dict[Kind, str]:
    prefix = group.placement.name
    return {
        provider(group): f"{prefix}-{group.machine_hash}",
        kinds.BOOTSTRAP_CONFIG: f"{prefix}-{group.bootstrap_hash}",
    }


def parts(renderer: Renderer, group: GroupSpec) -> list[Object]:
    bodies = (_infrastructure(group), _bootstrap(renderer, group))
    return [
        renderer.placed(body, name, group=group)
        for body, name in zip(bodies, part_names(group).values(), strict=True)
    ]


def pool(renderer: Renderer, group: GroupSpec, replicas: int, labels: Mapping[str, str]) -> Object:
    infrastructure, bootstrap = part_names(group).values()
    return renderer.object(
        "machine-pool",
        group.placement.name,
        group=group,
        replicas=replicas,
        machine_labels=labels,
        provider=provider(group),
        infrastructure=infrastructure,
        bootstrap=bootstrap,
    )


def _bootstrap(renderer: Renderer, group: GroupSpec) -> Object:
    setup = node_setup(renderer, group)
    template = without_unset(
        renderer.mapping("kubeadm-config-template", "spec", group=group, setup=setup)
    )
    kind = kinds.BOOTSTRAP_CONFIG
    return {"apiVersion": kind.api_version, "kind": kind.name, **template["spec"]["template"]}


def _infrastructure(group: GroupSpec) -> Object:
    assert group.pool
    rendered: Object = json.loads(group.pool.infrastructure)
    return rendered


def _frozen(rendered: object, path: str) -> str:
    obj = rendered if isinstance(rendered, dict) else {}
    metadata = obj.get("metadata", {})
    kind = obj.get("kind")
    if not (isinstance(kind, str) and _IDENTITY.fullmatch(f"{obj.get('apiVersion')} {kind}")):
        problem = "it must give one object, with a kind and an apiVersion like group/version"
    elif not isinstance(metadata, dict) or not all(
        key in ("labels", "annotations") and isinstance(value, dict)
        for key, value in metadata.items()
    ):
        problem = "its metadata may hold only labels and annotations, since the driver names it"
    else:
        try:
            return json.dumps(obj, separators=(",", ":"), sort_keys=True)
        except TypeError as error:
            problem = f"quote the dates and keys that YAML does not read as text ({error})"
    raise misconfigured(f"{OPTION}: {path}: {problem}")
