"""Reading Kubernetes objects, and Cluster API's well-known keys on them."""

import datetime
import random
import re
from typing import Any

from magnum_capi.kinds import Object

CLUSTER_NAME = "cluster.x-k8s.io/cluster-name"
CONTROL_PLANE = "cluster.x-k8s.io/control-plane"
DEPLOYMENT_NAME = "cluster.x-k8s.io/deployment-name"
POOL_NAME = "cluster.x-k8s.io/pool-name"
DELETE_MACHINE = "cluster.x-k8s.io/delete-machine"
CLONED_FROM = "cluster.x-k8s.io/cloned-from-name"
PAUSED = "cluster.x-k8s.io/paused"


def dig(value: Any, *path: str, default: Any = None) -> Any:
    for key in path:
        if not isinstance(value, dict) or value.get(key) is None:
            return default
        value = value[key]
    return value


def name(obj: Object) -> str:
    return str(obj["metadata"]["name"])


def uid(obj: Object) -> str:
    return str(obj["metadata"]["uid"])


def labels(obj: Object) -> dict[str, str]:
    return obj.get("metadata", {}).get("labels") or {}


def annotations(obj: Object) -> dict[str, str]:
    return obj.get("metadata", {}).get("annotations") or {}


def deleting(obj: Object) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def replicas(obj: Object) -> int:
    return int(obj["spec"].get("replicas", 1))


def counter(obj: Object, key: str) -> int:
    return int(dig(obj, "status", key, default=0))


def owner_reference(owner: Object, controller: bool = True) -> Object:
    reference = {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": name(owner),
        "uid": uid(owner),
    }
    return (
        {**reference, "blockOwnerDeletion": True, "controller": True} if controller else reference
    )


def selects(selector: Object, obj: Object) -> bool:
    found = labels(obj)
    for term in selector.get("matchExpressions", []):
        by_value = term["operator"] in ("In", "NotIn")
        present = found.get(term["key"]) in term["values"] if by_value else term["key"] in found
        if present != (term["operator"] in ("In", "Exists")):
            return False
    return bool(selector.get("matchLabels", {}).items() <= found.items())


def share(amount: int | str, total: int, round_up: bool = False) -> int:
    """A count, or a percentage of the total."""
    if isinstance(amount, int):
        return amount
    hundredths = int(amount.removesuffix("%")) * total
    return -(-hundredths // 100) if round_up else hundredths // 100


def version(text: str) -> tuple[int, ...]:
    return tuple(int(part) for part in text.lstrip("v").partition("-")[0].split(".")[:3])


def seconds(duration: str) -> float:
    """Of a duration as Go writes it."""
    units = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
    parts = re.findall(r"([\d.]+)(ms|[hms])", duration)
    return sum(float(amount) * units[unit] for amount, unit in parts)


def suffix() -> str:
    return "".join(random.choices("bcdfghjklmnpqrstvwxz2456789", k=5))


def now() -> str:
    return datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def age(timestamp: str) -> float:
    then = datetime.datetime.fromisoformat(timestamp)
    return (datetime.datetime.now(datetime.UTC) - then).total_seconds()
