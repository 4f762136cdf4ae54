"""The fleet's state in Prometheus's text format."""

import time
from collections.abc import Iterator, Sequence

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from magnum_capi.fleet.survey import ClusterState, GroupState
from magnum_capi.text import printable

# Name, help, labels and value. A value of None is unknown, and gives no sample.
_Sample = tuple[str, str, dict[str, str], float | None]
# Samples of these that have the same labels add up.
_SUMS = ("cores", "memory_bytes", "nodegroup_servers")


def text(states: Sequence[ClusterState], management_up: bool) -> str:
    samples: list[_Sample] = [
        ("management_up", "Whether the management cluster answered.", {}, management_up),
        ("clusters", "Clusters of this driver.", {}, len(states)),
        ("status_timestamp_seconds", "When these gauges were written.", {}, int(time.time())),
        *(sample for state in states for sample in (*_of_cluster(state), *_of_groups(state))),
        *(sample for state in states for sample in _of_usage(state)),
    ]
    registry, gauges = CollectorRegistry(), dict[str, Gauge]()
    for name, description, labels, value in samples:
        if value is None:
            continue
        if name not in gauges:
            gauges[name] = Gauge(f"magnum_capi_{name}", description, labels, registry=registry)
        gauge = gauges[name].labels(*map(printable, labels.values())) if labels else gauges[name]
        (gauge.inc if name in _SUMS else gauge.set)(value)
    return generate_latest(registry).decode()


def _identity(state: ClusterState) -> dict[str, str]:
    return {"cluster_uuid": state.uuid, "cluster": state.name, "project_id": state.project_id}


def _group_identity(state: ClusterState, group: GroupState) -> dict[str, str]:
    return _identity(state) | {"nodegroup_uuid": group.uuid, "nodegroup": group.name}


def _of_cluster(state: ClusterState) -> Iterator[_Sample]:
    own = _identity(state)
    info = {"status": state.status, "health": state.health, "version": state.version or ""}
    yield "cluster_info", "Magnum's status, health and version.", own | info, 1
    healthy = {"HEALTHY": True, "UNHEALTHY": False}.get(state.health)
    yield "cluster_healthy", "Magnum's health verdict.", own, healthy
    yield "cluster_readable", "Whether its objects could be read.", own, not state.error
    drift = None if state.drift is None else len(state.drift)
    yield "cluster_drift", "Objects that a reconcile would change.", own, drift
    ready = None if state.autoscaler in (None, "off") else state.autoscaler == "ready"
    yield "autoscaler_ready", "Whether its autoscaler is installed and ready.", own, ready
    for name, addon in state.addons.items():
        yield "addon_ready", "Whether the add-on is ready.", own | {"addon": name}, addon == "ready"
    template = {"template": state.template or "", "template_uuid": state.template_uuid or ""}
    yield "cluster_template_info", "Its template.", own | template, 1
    for name, version in state.addon_versions.items():
        chart = {"addon": name, "version": version}
        yield "addon_info", "The version of the add-on's chart.", own | chart, 1
    behind = None if state.behind is None else len(state.behind)
    yield "cluster_behind", "Add-ons and CA bundles that a refresh would change.", own, behind
    for name in state.behind or ():
        yield "addon_behind", "A refresh would change this.", own | {"addon": name}, 1
    yield "cluster_paused", "Whether it is paused, as for a move.", own, state.paused
    yield "cluster_asleep", "Whether it hibernates.", own, state.asleep
    for command in state.trials:
        text = "A refresh or rollout has begun, and has not seen it healthy since."
        yield "cluster_on_trial", text, own | {"command": command}, 1
    for trouble in state.troubles:
        whose = {"owner": trouble.owner, "cause": trouble.cause}
        yield "cluster_trouble", "A fault or a failure, and who can mend it.", own | whose, 1


def _of_groups(state: ClusterState) -> Iterator[_Sample]:
    for group in state.groups:
        own = _group_identity(state, group)
        info = {"status": group.status, "role": group.role}
        yield "nodegroup_info", "Magnum's status and role.", own | info, 1
        if group.image_id:
            image = {"image": group.image or "", "image_id": group.image_id}
            image["version"] = group.version or ""
            yield "nodegroup_image_info", "Its image and Kubernetes version.", own | image, 1
        for each in group.holds:
            where = {"zone": each.zone or "", "flavor": each.flavor, "cause": each.code}
            yield "nodegroup_held", "The cloud has refused a server here.", own | where, 1
        for name, description, value in (
            ("autoscaled", "Whether the autoscaler manages the group.", group.autoscaled),
            ("node_count", "The count in Magnum.", group.node_count),
            ("min_nodes", "The minimum in Magnum.", group.min_node_count),
            ("max_nodes", "The maximum in Magnum.", group.max_node_count),
            ("desired_nodes", "The count on the management cluster.", group.desired),
            ("ready_nodes", "Nodes that are ready.", group.ready),
        ):
            yield f"nodegroup_{name}", description, own, value


def _of_usage(state: ClusterState) -> Iterator[_Sample]:
    for group in state.groups:
        for each in group.usage:
            where = {"zone": each.zone or "", "flavor": each.flavor}
            own = _group_identity(state, group) | where
            yield "nodegroup_servers", "Its servers of one flavor in one zone.", own, each.servers
            own = {"project_id": state.project_id} | where
            yield "cores", "Cores of the servers of a project's clusters.", own, each.cores
            yield "memory_bytes", "Their memory.", own, each.memory_mib * 2**20
