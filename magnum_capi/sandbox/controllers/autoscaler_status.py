"""The ConfigMap in which cluster-autoscaler tells how it is doing."""

import datetime
from dataclasses import dataclass

import yaml

from magnum_capi.kinds import Object
from magnum_capi.sandbox.controllers import conditions, fleet
from magnum_capi.sandbox.controllers.objects import counter, deleting, name


@dataclass
class Group:
    owner: Object
    minimum: int
    maximum: int
    target: int
    machines: list[Object]
    backoff: str | None
    candidates: int = 0

    @property
    def ready(self) -> int:
        return counter(self.owner, "readyReplicas")

    @property
    def scale_up(self) -> str:
        if self.backoff:
            return "Backoff"
        registered = sum(map(fleet.has_node, self.machines)) if self.machines else self.ready
        return "InProgress" if registered < self.target else "NoActivity"


@dataclass(frozen=True)
class Report:
    namespace: str
    started: str | None
    """None while it initializes."""
    groups: list[Group]
    machines: list[Object]
    stale: bool
    override: str | None
    launched: str

    def config_map(self) -> Object:
        moment = datetime.datetime.now(datetime.UTC) - datetime.timedelta(hours=self.stale)
        if not self.started:
            # The real one writes this status once, at its start.
            moment = datetime.datetime.fromisoformat(self.launched)
        time = moment.strftime("%Y-%m-%d %H:%M:%S.%f000 +0000 UTC")
        status = {"time": time, **self._status(moment.strftime("%Y-%m-%dT%H:%M:%SZ"))}
        return {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {
                "name": "cluster-autoscaler-status",
                "namespace": self.namespace,
                "annotations": {"cluster-autoscaler.kubernetes.io/last-updated": time},
            },
            "data": {"status": yaml.safe_dump(status) if self.override is None else self.override},
        }

    def _status(self, probed: str) -> Object:
        times = {"lastProbeTime": self.started and probed, "lastTransitionTime": self.started}
        if not self.started:
            health = {**times, "nodeCounts": _counts([])}
            parts = {"health": health, "scaleUp": {**times}, "scaleDown": {**times}}
            return {"autoscalerStatus": "Initializing", "clusterWide": parts}
        growing = any(group.scale_up == "InProgress" for group in self.groups)
        status = {
            "autoscalerStatus": "Running",
            "clusterWide": {
                "health": {**times, "status": "Healthy", "nodeCounts": _counts(self.machines)},
                "scaleUp": {**times, "status": "InProgress" if growing else "NoActivity"},
                "scaleDown": {**times, **_scale_down(sum(g.candidates for g in self.groups))},
            },
        }
        groups = [_group(group, times) for group in self.groups]
        return {**status, "nodeGroups": groups} if groups else status


def _group(group: Group, times: Object) -> Object:
    owner = group.owner
    backoff = {"errorCode": "timeout", "errorMessage": group.backoff} if group.backoff else {}
    return {
        "name": f"{owner['kind']}/{owner['metadata']['namespace']}/{name(owner)}",
        "health": {
            **times,
            "status": "Healthy",
            "minSize": group.minimum,
            "maxSize": group.maximum,
            "cloudProviderTarget": group.target,
            "nodeCounts": _counts(group.machines, 0 if group.machines else group.ready),
        },
        "scaleUp": {**times, "status": group.scale_up, "backoffInfo": backoff},
        "scaleDown": {**times, **_scale_down(group.candidates)},
    }


def _scale_down(candidates: int) -> Object:
    if candidates:
        return {"status": "CandidatesPresent", "candidates": candidates}
    return {"status": "NoCandidates"}


def _counts(machines: list[Object], without_machine: int = 0) -> Object:
    nodes = [machine for machine in machines if fleet.has_node(machine)]
    ready = sum(conditions.is_true(node, "NodeReady") for node in nodes)
    return {
        "longUnregistered": 0,
        "unregistered": sum(not fleet.has_node(m) and not deleting(m) for m in machines),
        "registered": {
            "notStarted": 0,
            "suspended": 0,
            "ready": ready + without_machine,
            "total": len(nodes) + without_machine,
            "unready": {"resourceUnready": 0, "total": len(nodes) - ready},
        },
    }
