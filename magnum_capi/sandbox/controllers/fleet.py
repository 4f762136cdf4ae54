"""What the owners of machines have in common: making, comparing and choosing them."""

import hashlib
import json

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.sandbox.controllers import conditions, knobs
from magnum_capi.sandbox.controllers.objects import (
    CLONED_FROM,
    CLUSTER_NAME,
    CONTROL_PLANE,
    DELETE_MACHINE,
    annotations,
    deleting,
    dig,
    labels,
    name,
    owner_reference,
    suffix,
)
from magnum_capi.sandbox.controllers.scope import Scope

FINALIZER = "machine.cluster.x-k8s.io"
BOOTSTRAPPED_FROM = knobs.PREFIX + "bootstrapped-from"
_HEALTH = ("NodeHealthy", "HealthCheckSucceeded")
NOT_INITIALIZED = "Waiting for Cluster control plane to be initialized"


def template_of_control_plane(plane: Object) -> Object:
    """The control plane's settings, in the shape of a MachineSet's template."""
    spec = plane["spec"]
    own = {
        CLUSTER_NAME: labels(plane)[CLUSTER_NAME],
        CONTROL_PLANE: "",
        f"{CONTROL_PLANE}-name": name(plane),
    }
    config = json.dumps(spec.get("kubeadmConfigSpec"), sort_keys=True).encode()
    return {
        "metadata": {
            "labels": {**labels(spec["machineTemplate"]), **own},
            "annotations": annotations(spec["machineTemplate"]),
        },
        "spec": {
            **spec["machineTemplate"]["spec"],
            "version": spec["version"],
            "bootstrap": {"configRef": {"name": hashlib.sha256(config).hexdigest()[:12]}},
        },
    }


def create(scope: Scope, cluster_name: str, owner: Object, template: Object) -> None:
    naming = owner["spec"].get("machineNaming", {}).get("template")
    title = naming.replace("{{ .random }}", suffix()) if naming else f"{name(owner)}-{suffix()}"
    spec = template["spec"]
    metadata = {
        "name": title,
        "labels": labels(template),
        "annotations": {**annotations(template), **_origins(template)},
        "finalizers": [FINALIZER],
        "ownerReferences": [owner_reference(owner)],
    }
    server = spec["infrastructureRef"]
    server = {**server, "kind": server["kind"].removesuffix("Template"), "name": title}
    config = {"apiGroup": kinds.BOOTSTRAP_TEMPLATE.group, "kind": "KubeadmConfig", "name": title}
    own = {"infrastructureRef": server, "bootstrap": {"configRef": config}}
    scope.create(kinds.MACHINE, metadata, spec={**spec, **own, "clusterName": cluster_name})


def propagate(scope: Scope, machine: Object, template: Object) -> None:
    """Passes on what changes without a new machine."""
    metadata = {"labels": labels(template), "annotations": annotations(template)}
    scope.patch(machine, metadata=metadata, spec={"deletion": template["spec"].get("deletion")})


def differences(machine: Object, template: Object) -> list[str]:
    has, wants = machine["spec"], template["spec"]
    found = [
        f"{title} {has.get(key, '')}, {wants.get(key, '')} required"
        for key, title in (("version", "Version"), ("failureDomain", "Failure domain"))
        if has.get(key) != wants.get(key)
    ]
    origins = _origins(template)
    return found + [
        f"{kind} is not up-to-date"
        for key, kind in ((BOOTSTRAPPED_FROM, "KubeadmConfig"), (CLONED_FROM, "OpenStackMachine"))
        if annotations(machine).get(key) != origins[key]
    ]


def adopt_templates(scope: Scope, cluster: Object, template: Object) -> None:
    """The Cluster owns them, so they outlive the group that used them."""
    for found in filter(None, _templates(scope, template).values()):
        scope.adopt(found, cluster)


def missing_template(scope: Scope, template: Object) -> str:
    missing = [kind for kind, found in _templates(scope, template).items() if not found]
    return f"{' and '.join(missing)} does not exist" if missing else ""


def in_deletion_order(machines: list[Object]) -> list[Object]:
    """A silent node's health is Unknown, so it counts as sound until its health check fails."""

    def fails(machine: Object, condition: str) -> bool:
        return conditions.get(machine, condition).holds is False

    return sorted(
        machines,
        key=lambda machine: (
            not deleting(machine),
            DELETE_MACHINE not in annotations(machine),
            has_node(machine) and not any(fails(machine, each) for each in _HEALTH),
        ),
    )


def has_node(machine: Object) -> bool:
    return bool(dig(machine, "status", "nodeRef"))


def needs_repair(machine: Object) -> bool:
    return conditions.get(machine, "OwnerRemediated").holds is False


def _origins(template: Object) -> dict[str, str]:
    spec = template["spec"]
    return {
        CLONED_FROM: spec["infrastructureRef"]["name"],
        BOOTSTRAPPED_FROM: dig(spec, "bootstrap", "configRef", "name", default=""),
    }


def _templates(scope: Scope, template: Object) -> dict[str, Object | None]:
    spec = template["spec"]
    references = (dig(spec, "bootstrap", "configRef", default={}), spec["infrastructureRef"])
    return {
        kind.name: scope.get(kind, reference["name"])
        for reference in references
        for kind in (kinds.BOOTSTRAP_TEMPLATE, kinds.MACHINE_TEMPLATE)
        if reference.get("kind") == kind.name
    }
