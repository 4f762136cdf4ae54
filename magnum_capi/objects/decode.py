"""Reduces an object from the API server to what ``observed`` keeps of it."""

import functools
import zlib
from collections.abc import Callable
from sys import intern

import msgspec

from magnum_capi import kinds
from magnum_capi.kinds import Kind, Object
from magnum_capi.objects import machine_pool, observed, removal, resource_set, servers, state
from magnum_capi.objects.cloud_errors import CloudError
from magnum_capi.objects.raw import (
    Base,
    cloud_words,
    conditions_of,
    dig,
    message_of,
    one_line,
    stamp_of,
    time_of,
)
from magnum_capi.spec import annotations, names, record
from magnum_capi.spec.features import Features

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
    kinds.OPENSTACK_SERVER,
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
# Of these, ``decode`` reads the metadata alone.
METADATA_ONLY = frozenset(
    {kinds.NAMESPACE, kinds.SECRET, kinds.MACHINE_TEMPLATE, kinds.BOOTSTRAP_TEMPLATE}
)

LIST_DROPPED = (
    "The API is open to all, since its load balancer's provider keeps no allow-list. Create a "
    "cluster whose api_server_lb_provider is amphora"
)
_OWNER_LABELS = [f"cluster.x-k8s.io/{k}-name" for k in ("deployment", "control-plane", "pool")]
_SORTED = msgspec.json.Encoder(order="sorted")
_KEPT_ANNOTATIONS = (
    *annotations.AUTOSCALER_PREFIXES,
    annotations.MANAGED_BY,
    annotations.REVISION,
    *state.SEPARATE,
    annotations.ASKED_AT,
    annotations.BOUNDS_ASKED_AT,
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


@functools.lru_cache
def kinds_for(features: Features) -> tuple[Kind, ...]:
    """``KINDS`` with those of the optional features, each in its place."""
    found = list(KINDS)
    if features.machine_pools:
        found.insert(found.index(kinds.MACHINE), kinds.MACHINE_POOL)
    if features.management_cluster:
        found.insert(found.index(kinds.RESOURCE_SET), kinds.DEPLOYMENT)
    return tuple(found)


def home(kind: Kind, obj: Object) -> str:
    """The namespace of the cluster that the object belongs to."""
    metadata = obj["metadata"]
    noted = metadata.get("annotations")
    found: str = (noted and noted.get(annotations.HOME)) or metadata[
        "namespace" if kind.namespaced else "name"
    ]
    return found


def decode(kind: Kind, obj: Object) -> observed.Observed | None:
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
    seen = _READERS.get(kind.name, _managed)(base, obj)
    owner = labels.get(names.CLUSTER_NAME_LABEL) or labels.get(names.CLUSTER_UUID_LABEL)
    if seen and (owner := seen.name if kind == kinds.CLUSTER else owner):
        seen.cluster = intern(owner)
    return seen


def fingerprint(obj: Object) -> int:
    """Equal for the object that the driver wrote and the one read back, unless it was edited.

    The annotation covers the whole object as written. The rest is what people edit by hand and
    no API server fills in.
    """
    spec = obj.get("spec") or {}
    encoded = _SORTED.encode(
        [
            dig(obj, "metadata", "annotations", annotations.DIGEST),
            [obj.get(key) for key in ("data", "rules", "subjects")],
            [spec.get(key) or None for key in ("values", "suspend", "postRenderers")],
            [dig(spec, "chart", "spec", key) for key in ("chart", "version")],
            spec.get("replicas"),
            [
                [container.get(key) for key in ("image", "command", "args")]
                for container in dig(spec, "template", "spec", "containers") or ()
            ],
        ]
    )
    return hash(encoded)  # It never leaves the process.


def _is_reconciled(obj: Object) -> bool:
    return bool(dig(obj, "status", "observedGeneration") == obj["metadata"].get("generation"))


def _plain(base: Base, obj: Object) -> observed.Observed:
    return observed.Observed(*base)


def _managed(base: Base, obj: Object) -> observed.Observed:
    if dig(obj, "metadata", "annotations", annotations.HOME):
        return resource_set.part(base, obj, fingerprint(obj))
    return observed.Managed(*base, fingerprint(obj))


def _features(obj: Object) -> Features | None:
    found = Features.annotated(obj["metadata"].get("annotations") or {})
    return None if found == Features() else found


def _config_map(base: Base, obj: Object) -> observed.Observed:
    if obj["metadata"]["name"] == names.RECORD:
        text = dig(obj, "data", record.KEY) or ""
        return observed.StoredRecord(*base, zlib.compress(text.encode(), 1), _features(obj))
    return _managed(base, obj)


def _secret(base: Base, obj: Object) -> observed.Observed | None:
    name, component = base[1], base[-1]
    holds_credential = name == names.CLOUD_SECRET or component == names.CREDENTIAL_COPY
    is_key = name in (names.ENCRYPTION_KEY, names.BACKUP_KEY)
    if not (holds_credential or is_key or name.endswith("-kubeconfig")):
        return None
    credential = dig(obj, "metadata", "annotations", annotations.CREDENTIAL)
    moves = names.MOVE_LABEL in (obj["metadata"].get("labels") or ())
    return observed.Secret(*base, credential, _asked_at(obj), moves)


def _namespace(base: Base, obj: Object) -> observed.Observed:
    labels = obj["metadata"].get("labels") or ()
    return observed.Namespace(*base, names.CLUSTER_UUID_LABEL in labels, _features(obj))


def _asked_at(obj: Object) -> int:
    return stamp_of(obj["metadata"].get("annotations"), annotations.ASKED_AT)


def _release(base: Base, obj: Object) -> observed.Observed:
    conditions = conditions_of(obj)
    condition = conditions.get("Ready")
    ready = _is_reconciled(obj) and dig(condition, "status") == "True"
    # While Flux retries a failed install, Ready goes back to Unknown and Released stays False.
    failure = message_of(condition, "False") or message_of(conditions.get("Released"), "False")
    message = "" if ready else failure or message_of(condition, "Unknown") or "waiting for Flux"
    since = dig(condition, "lastTransitionTime") or obj["metadata"].get("creationTimestamp")
    if removed_at := obj["metadata"].get("deletionTimestamp"):
        ready, message, since = False, failure or "Flux is uninstalling it", removed_at
    failed = bool(failure) and not ready
    released = conditions.get("Released")
    failed_at = dig(released, "lastTransitionTime") if dig(released, "status") == "False" else None
    interval = dig(obj, "spec", "upgrade", "strategy", "retryInterval")
    return observed.Release(
        *(*base, fingerprint(obj), ready, failed, message, time_of(since)),
        asked_at=_asked_at(obj),
        failing_since=time_of(failed_at),
        retry_interval=interval and intern(interval),
    )


def _cluster(base: Base, obj: Object) -> observed.Observed:
    conditions = conditions_of(obj)
    host, port = (dig(obj, "spec", "controlPlaneEndpoint", key) for key in ("host", "port"))
    if host and ":" in host:
        host = f"[{host}]"
    return observed.Cluster(
        *base,
        api_address=f"https://{host}:{port}" if host and port else None,
        infrastructure_ready=bool(
            dig(obj, "status", "initialization", "infrastructureProvisioned")
        ),
        initialized=bool(dig(obj, "status", "initialization", "controlPlaneInitialized")),
        unreachable=message_of(conditions.get("RemoteConnectionProbe"), "False"),
        deletion=message_of(conditions.get("Deleting"), "True") or "",
        paused=bool(dig(obj, "spec", "paused"))
        or annotations.PAUSED in (obj["metadata"].get("annotations") or ()),
    )


def _infrastructure(base: Base, obj: Object) -> observed.Observed:
    errors = [one_line(dig(obj, "status", "failureMessage") or "")]
    errors += [
        message_of(condition, "False") or ""
        for name, condition in conditions_of(obj).items()
        if name.endswith(("Ready", "Succeeded")) and condition.get("message")
    ]
    made = dig(obj, "status", "ready") and dig(obj, "status", "apiServerLoadBalancer")
    allowed = tuple(dig(obj, "spec", "apiServerLoadBalancer", "allowedCIDRs") or ())
    if made and allowed:
        errors.append("" if made.get("allowedCIDRs") else LIST_DROPPED)
    noted = dig(obj, "metadata", "annotations", annotations.EGRESS_CIDRS)
    egress = None if noted is None else tuple(noted.split())
    error = next(filter(None, errors), None)
    return observed.Infrastructure(*base, error, allowed, egress, CloudError.of(error))


def _machine_spec(obj: Object) -> Object:
    return dig(obj, "spec", "template", "spec") or dig(obj, "spec", "machineTemplate", "spec") or {}


def template_of(obj: Object) -> tuple[str, str, str]:
    spec, machine = obj["spec"], _machine_spec(obj)
    return (
        intern(machine.get("version") or spec.get("version") or ""),
        intern(dig(machine, "infrastructureRef", "name") or ""),
        intern(dig(machine, "bootstrap", "configRef", "name") or ""),
    )


def _blocked(conditions: dict[str, Object]) -> str | None:
    scaling = message_of(conditions.get("ScalingUp"), "True") or ""
    if "blocked" in scaling:
        return scaling
    return "It is paused" if message_of(conditions.get("Paused"), "True") else None


def _scalable(base: Base, obj: Object) -> observed.Scalable:
    conditions, status = conditions_of(obj), obj.get("status") or {}
    noted = obj["metadata"].get("annotations") or {}
    return observed.Scalable(
        *base,
        annotations={
            intern(key): intern(value) if key.startswith(annotations.AUTOSCALER_PREFIXES) else value
            for key, value in noted.items()
            if key.startswith(_KEPT_ANNOTATIONS)
        },
        state=state.decode(noted),
        desired=obj["spec"].get("replicas", status.get("replicas", 0)),
        template=template_of(obj),
        reconciled=_is_reconciled(obj),
        replicas=status.get("replicas"),
        ready=status.get("availableReplicas"),
        up_to_date=status.get("upToDateReplicas"),
        rolling=dig(conditions.get("RollingOut"), "status") == "True",
        unavailable=message_of(conditions.get("Available"), "False"),
        blocked=_blocked(conditions),
        renews=bool(dig(obj, "spec", "rollout", "before", "certificatesExpiryDays")),
        drain_timeout=dig(_machine_spec(obj), "deletion", "nodeDrainTimeoutSeconds"),
    )


def _owner(obj: Object) -> str:
    """The name of the control plane, deployment or pool that this belongs to."""
    labels = obj["metadata"].get("labels") or {}
    return intern(next(filter(None, map(labels.get, _OWNER_LABELS)), ""))


def _machine_set(base: Base, obj: Object) -> observed.Observed:
    populated = bool(obj["spec"].get("replicas") or dig(obj, "status", "replicas"))
    blocked = _blocked(conditions_of(obj))
    return observed.MachineSet(*base, _owner(obj), populated, template_of(obj), blocked)


def _cloud_error(obj: Object, condition: Object | None) -> str | None:
    if failure := dig(obj, "status", "deprecated", "v1beta1", "failureMessage"):
        return one_line(failure)
    if dig(condition, "reason") in _ROUTINE or dig(condition, "status") != "False":
        return None
    return cloud_words(dig(condition, "message") or "") or message_of(condition, "False")


def _machine(base: Base, obj: Object) -> observed.Observed:
    conditions, metadata = conditions_of(obj), obj["metadata"]
    spec, status, ready = obj["spec"], obj.get("status") or {}, conditions.get("Ready") or {}
    node, infrastructure = dig(status, "nodeRef", "name"), dig(spec, "infrastructureRef", "name")
    addresses = {a["type"]: a["address"] for a in reversed(status.get("addresses") or ())}
    noted, kubelet = metadata.get("annotations") or {}, conditions.get("NodeReady") or {}
    mark = noted.get(annotations.DELETE_MACHINE)
    silent = bool(node) and kubelet.get("reason") == "NodeReadyUnknown"
    # Any other Unknown says only that the management cluster cannot see the node.
    dead = silent or (bool(node) and kubelet.get("status") == "False")
    error = _cloud_error(obj, conditions.get("InfrastructureReady"))
    return observed.Machine(
        *base,
        owner=_owner(obj),
        version=intern(spec.get("version", "")),
        created=time_of(metadata.get("creationTimestamp")),
        ready=ready.get("status") == "True",
        since=time_of(metadata.get("deletionTimestamp") or ready.get("lastTransitionTime")),
        outdated=dig(conditions, "UpToDate", "status") == "False",
        node=node and intern(node),
        server_id=(spec.get("providerID") or "").rpartition("/")[2] or None,
        address=addresses.get("InternalIP") or addresses.get("ExternalIP"),
        silent=silent,
        cloud_error=error,
        error_kind=CloudError.of(error),
        detail=message_of(conditions.get("Deleting"), "True")
        or message_of(ready, "False", "Unknown")
        or "",
        infrastructure=None if infrastructure == metadata["name"] else infrastructure,
        marked=mark is not None,
        marked_at=removal.stamp_of(mark) if mark else None,
        dead_since=time_of(kubelet.get("lastTransitionTime")) if dead else 0,
        draining=dig(conditions, "Deleting", "reason") == "DrainingNode"
        and annotations.SKIP_DRAIN not in noted,
        zone=intern(spec.get("failureDomain", "")) or None,
        certificates_end=time_of(status.get("certificatesExpiryDate")),
    )


_BY_KIND: dict[Kind, Callable[[Base, Object], observed.Observed | None]] = {
    **dict.fromkeys(METADATA_ONLY, _plain),
    kinds.CONFIG_MAP: _config_map,
    kinds.SECRET: _secret,
    kinds.NAMESPACE: _namespace,
    kinds.HELM_RELEASE: _release,
    kinds.CLUSTER: _cluster,
    kinds.OPENSTACK_CLUSTER: _infrastructure,
    kinds.CONTROL_PLANE: _scalable,
    kinds.MACHINE_DEPLOYMENT: _scalable,
    kinds.MACHINE_POOL: lambda base, obj: machine_pool.reduced(_scalable(base, obj), obj),
    kinds.DEPLOYMENT: lambda base, obj: resource_set.deployment(base, obj, fingerprint(obj)),
    kinds.MACHINE_SET: _machine_set,
    kinds.MACHINE: _machine,
    kinds.OPENSTACK_SERVER: servers.reduced,
}
_READERS = {kind.name: reader for kind, reader in _BY_KIND.items()}
