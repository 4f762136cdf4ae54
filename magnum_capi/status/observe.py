"""Reduces an object from the API server to what ``observed`` keeps of it."""

import dataclasses
import functools
from collections.abc import Callable
from datetime import datetime
from sys import intern
from typing import Any

from magnum_capi import kinds
from magnum_capi.kinds import Kind, Object
from magnum_capi.spec import annotations, names, record
from magnum_capi.spec.extras import Extras
from magnum_capi.status import observed

# The order of a direct read matters. A parent comes before its children, so that no child looks
# older than it is. The record comes last, so that no object looks like a stray because it is new.
KINDS: tuple[Kind, ...] = (
    kinds.NAMESPACE,
    kinds.CLUSTER,
    kinds.OPENSTACK_CLUSTER,
    kinds.CONTROL_PLANE,
    kinds.MACHINE_DEPLOYMENT,
    kinds.MACHINE_SET,
    kinds.MACHINE,
    kinds.MACHINE_TEMPLATE,
    kinds.BOOTSTRAP_TEMPLATE,
    kinds.HEALTH_CHECK,
    kinds.HELM_RELEASE,
    kinds.RESOURCE_SET,
    kinds.SERVICE_ACCOUNT,
    kinds.ROLE,
    kinds.ROLE_BINDING,
    kinds.SECRET,
    kinds.CONFIG_MAP,
)
# Of these, ``observe`` reads the metadata alone.
METADATA_ONLY = frozenset(
    {kinds.NAMESPACE, kinds.SECRET, kinds.MACHINE_TEMPLATE, kinds.BOOTSTRAP_TEMPLATE}
)

MESSAGE_LIMIT = 400
_KEPT_ANNOTATIONS = (
    *annotations.AUTOSCALER_PREFIXES,
    annotations.MANAGED_BY,
    annotations.REVISION,
    annotations.AGREED_COUNT,
    annotations.AWAITED,
)
# The reasons that InfrastructureReady has while a server boots, or goes, with nothing wrong.
_ROUTINE = {
    "NotReady",
    "InstanceNotReady",
    "WaitingForClusterInfrastructure",
    "WaitingForBootstrapData",
    "ObjectDeleted",
    "ObjectDoesNotExist",
}

_Base = tuple[str, str, str, str, bool, str | None, str | None]


@functools.cache
def kinds_for(extras: Extras) -> tuple[Kind, ...]:
    """``KINDS`` with those of the optional features, each in its place."""
    found = list(KINDS)
    if extras.machine_pools:
        found.insert(found.index(kinds.MACHINE), kinds.MACHINE_POOL)
    if extras.management_cluster:
        found.insert(found.index(kinds.RESOURCE_SET), kinds.DEPLOYMENT)
    return tuple(found)


def home(kind: Kind, obj: Object) -> str:
    """The namespace of the cluster that the object belongs to."""
    metadata = obj["metadata"]
    own: str = metadata["namespace" if kind.namespaced else "name"]
    return _dig(metadata, "annotations", annotations.HOME) or own


def observe(kind: Kind, obj: Object) -> observed.Seen | None:
    """None for an object that the driver never looks at."""
    metadata = obj["metadata"]
    labels = metadata.get("labels") or {}
    group, component = labels.get(names.GROUP_UUID_LABEL), labels.get(names.COMPONENT_LABEL)
    base = (
        kind.name,
        intern(metadata["name"]),
        metadata["uid"],
        metadata["resourceVersion"],
        "deletionTimestamp" in metadata,
        group and intern(group),
        component and intern(component),
    )
    return _READERS.get(kind, _plain if kind in METADATA_ONLY else _managed)(base, obj)


def fingerprint(obj: Object) -> str:
    """Equal for the object that the driver wrote and the one read back, unless it was edited.

    The annotation covers the whole object as written. The rest is what people edit by hand and
    no API server fills in.
    """
    spec = obj.get("spec") or {}
    return names.digest(
        [
            _dig(obj, "metadata", "annotations", annotations.DIGEST),
            [obj.get(key) for key in ("data", "rules", "subjects")],
            [spec.get(key) or None for key in ("values", "suspend", "postRenderers")],
            [_dig(spec, "chart", "spec", key) for key in ("chart", "version")],
            spec.get("replicas"),
            [
                [container.get(key) for key in ("image", "command", "args")]
                for container in _dig(spec, "template", "spec", "containers") or ()
            ],
        ]
    )


def _dig(data: Any, *path: str) -> Any:
    for key in path:
        data = data.get(key) if data else None
    return data


def _conditions(obj: Object) -> dict[str, Object]:
    return {each["type"]: each for each in _dig(obj, "status", "conditions") or ()}


def _text(message: str) -> str:
    return " ".join(message.replace("\n", "; ").replace("* ", "").split())[:MESSAGE_LIMIT]


def _message(condition: Object | None, *statuses: str) -> str | None:
    """The condition's text, if it has one of these statuses."""
    if not condition or condition["status"] not in statuses:
        return None
    return _text(condition.get("message") or condition.get("reason") or condition["type"])


def _time(text: str | None) -> float:
    return datetime.fromisoformat(text).timestamp() if text else 0.0


def _is_observed(obj: Object) -> bool:
    return bool(_dig(obj, "status", "observedGeneration") == obj["metadata"].get("generation"))


def _plain(base: _Base, obj: Object) -> observed.Seen:
    return observed.Seen(*base)


def _managed(base: _Base, obj: Object) -> observed.Seen:
    metadata = obj["metadata"]
    marks = metadata.get("annotations") or {}
    if annotations.HOME not in marks:
        return observed.Managed(*base, fingerprint(obj))
    requested_at = marks.get(annotations.REQUESTED_AT, "")
    applied = _conditions(obj).get("ResourcesApplied")
    return observed.Carrier(
        *base,
        fingerprint(obj),
        namespace=intern(metadata["namespace"]),
        created=_time(metadata.get("creationTimestamp")),
        requested_at=int(requested_at) if requested_at.isdecimal() else 0,
        applied=applied["status"] == "True" if applied else None,
    )


def _config_map(base: _Base, obj: Object) -> observed.Seen:
    if obj["metadata"]["name"] == names.RECORD:
        marks = obj["metadata"].get("annotations")
        extras = Extras.annotated(marks) if marks else None
        return observed.StoredRecord(*base, _dig(obj, "data", record.KEY) or "", extras)
    return _managed(base, obj)


def _secret(base: _Base, obj: Object) -> observed.Seen | None:
    name = obj["metadata"]["name"]
    if name != names.CLOUD_SECRET and not name.endswith("-kubeconfig"):
        return None
    return observed.Secret(*base, _dig(obj, "metadata", "annotations", annotations.CREDENTIAL))


def _release(base: _Base, obj: Object) -> observed.Seen:
    conditions = _conditions(obj)
    condition = conditions.get("Ready")
    ready = _is_observed(obj) and _dig(condition, "status") == "True"
    # While Flux retries a failed install, Ready goes back to Unknown and Released stays False.
    failure = _message(condition, "False") or _message(conditions.get("Released"), "False")
    message = "" if ready else failure or _message(condition, "Unknown") or "waiting for Flux"
    since = _dig(condition, "lastTransitionTime") or obj["metadata"].get("creationTimestamp")
    if removed_at := obj["metadata"].get("deletionTimestamp"):
        ready, message, since = False, failure or "Flux is uninstalling it", removed_at
    failed = bool(failure) and not ready
    return observed.Release(*base, fingerprint(obj), ready, failed, message, _time(since))


def _deployment(base: _Base, obj: Object) -> observed.Seen:
    conditions = _conditions(obj)
    ready = bool(_dig(obj, "status", "availableReplicas"))
    failure = _message(conditions.get("ReplicaFailure"), "True")
    failure = failure or _message(conditions.get("Progressing"), "False")
    message = "" if ready else failure or "it has no running pod"
    since = _dig(conditions.get("Available"), "lastTransitionTime")
    since = since or obj["metadata"].get("creationTimestamp")
    failed = bool(failure) and not ready
    return observed.Release(*base, fingerprint(obj), ready, failed, message, _time(since))


def _cluster(base: _Base, obj: Object) -> observed.Seen:
    conditions = _conditions(obj)
    host, port = (_dig(obj, "spec", "controlPlaneEndpoint", key) for key in ("host", "port"))
    if host and ":" in host:
        host = f"[{host}]"
    return observed.Cluster(
        *base,
        api_address=f"https://{host}:{port}" if host and port else None,
        infrastructure_ready=bool(
            _dig(obj, "status", "initialization", "infrastructureProvisioned")
        ),
        initialized=bool(_dig(obj, "status", "initialization", "controlPlaneInitialized")),
        unreachable=_message(conditions.get("RemoteConnectionProbe"), "False"),
        deletion=_message(conditions.get("Deleting"), "True") or "",
    )


def _infrastructure(base: _Base, obj: Object) -> observed.Seen:
    errors = [_text(_dig(obj, "status", "failureMessage") or "")]
    errors += [
        _message(condition, "False") or ""
        for name, condition in _conditions(obj).items()
        if name.endswith(("Ready", "Succeeded")) and condition.get("message")
    ]
    return observed.Infrastructure(*base, next(filter(None, errors), None))


def _template(obj: Object) -> tuple[str, str, str]:
    spec = obj["spec"]
    machine = _dig(spec, "template", "spec") or _dig(spec, "machineTemplate", "spec") or {}
    return (
        intern(machine.get("version") or spec.get("version") or ""),
        intern(_dig(machine, "infrastructureRef", "name") or ""),
        intern(_dig(machine, "bootstrap", "configRef", "name") or ""),
    )


def _blocked(conditions: dict[str, Object]) -> str | None:
    scaling = _message(conditions.get("ScalingUp"), "True") or ""
    if "blocked" in scaling:
        return scaling
    return "It is paused" if _message(conditions.get("Paused"), "True") else None


def _scalable(base: _Base, obj: Object) -> observed.Scalable:
    conditions, status = _conditions(obj), obj.get("status") or {}
    return observed.Scalable(
        *base,
        annotations={
            intern(key): intern(value)
            for key, value in (obj["metadata"].get("annotations") or {}).items()
            if key.startswith(_KEPT_ANNOTATIONS)
        },
        desired=obj["spec"].get("replicas", status.get("replicas", 0)),
        template=_template(obj),
        observed=_is_observed(obj),
        replicas=status.get("replicas"),
        ready=status.get("availableReplicas"),
        up_to_date=status.get("upToDateReplicas"),
        rolling=_dig(conditions.get("RollingOut"), "status") == "True",
        unavailable=_message(conditions.get("Available"), "False"),
        blocked=_blocked(conditions),
    )


def _pool(base: _Base, obj: Object) -> observed.Seen:
    """A pool's own conditions say next to nothing. What it knows is in its deprecated status."""
    common = _scalable(base, obj)
    old = _dig(obj, "status", "deprecated", "v1beta1") or {}
    unmet = [each for each in old.get("conditions") or () if each["status"] == "False"]
    errors = [_message(each, "False") for each in unmet if each.get("severity") == "Error"]
    error = next(filter(None, [_text(old.get("failureMessage") or ""), *errors]), None)
    ready = common.ready or 0
    fields = {field.name: getattr(common, field.name) for field in dataclasses.fields(common)}
    fields |= {
        "replicas": common.replicas or 0,
        # Without Machines, the newer counter calls every server ready, even one with no Node.
        "ready": min(ready, old.get("readyReplicas", 0)) if old else ready,
        "blocked": error or common.blocked,
    }
    short_since = max((_time(each.get("lastTransitionTime")) for each in unmet), default=0.0)
    return observed.Pool(**fields, failed=bool(error), short_since=short_since)


def _owner(obj: Object) -> str:
    """The name of the control plane, deployment or pool that this belongs to."""
    labels = obj["metadata"].get("labels") or {}
    keys = (f"cluster.x-k8s.io/{kind}-name" for kind in ("deployment", "control-plane", "pool"))
    return intern(next((labels[key] for key in keys if key in labels), ""))


def _machine_set(base: _Base, obj: Object) -> observed.Seen:
    populated = bool(obj["spec"].get("replicas") or _dig(obj, "status", "replicas"))
    blocked = _blocked(_conditions(obj))
    return observed.MachineSet(*base, _owner(obj), populated, _template(obj), blocked)


def _cloud_error(obj: Object, condition: Object | None) -> str | None:
    if failure := _dig(obj, "status", "deprecated", "v1beta1", "failureMessage"):
        return _text(failure)
    return None if _dig(condition, "reason") in _ROUTINE else _message(condition, "False")


def _machine(base: _Base, obj: Object) -> observed.Seen:
    conditions, metadata = _conditions(obj), obj["metadata"]
    node = _dig(obj, "status", "nodeRef", "name")
    addresses = {a["type"]: a["address"] for a in reversed(_dig(obj, "status", "addresses") or ())}
    changed = _dig(conditions.get("Ready"), "lastTransitionTime")
    return observed.Machine(
        *base,
        owner=_owner(obj),
        version=intern(obj["spec"].get("version", "")),
        created=_time(metadata.get("creationTimestamp")),
        ready=_dig(conditions.get("Ready"), "status") == "True",
        since=_time(metadata.get("deletionTimestamp") or changed),
        outdated=_dig(conditions.get("UpToDate"), "status") == "False",
        node=node and intern(node),
        server_id=(obj["spec"].get("providerID") or "").rpartition("/")[2] or None,
        address=addresses.get("InternalIP") or addresses.get("ExternalIP"),
        silent=bool(node) and _dig(conditions.get("NodeReady"), "reason") == "NodeReadyUnknown",
        cloud_error=_cloud_error(obj, conditions.get("InfrastructureReady")),
        detail=_message(conditions.get("Deleting"), "True")
        or _message(conditions.get("Ready"), "False", "Unknown")
        or "",
    )


_READERS: dict[Kind, Callable[[_Base, Object], observed.Seen | None]] = {
    kinds.CONFIG_MAP: _config_map,
    kinds.SECRET: _secret,
    kinds.HELM_RELEASE: _release,
    kinds.CLUSTER: _cluster,
    kinds.OPENSTACK_CLUSTER: _infrastructure,
    kinds.CONTROL_PLANE: _scalable,
    kinds.MACHINE_DEPLOYMENT: _scalable,
    kinds.MACHINE_POOL: _pool,
    kinds.DEPLOYMENT: _deployment,
    kinds.MACHINE_SET: _machine_set,
    kinds.MACHINE: _machine,
}
