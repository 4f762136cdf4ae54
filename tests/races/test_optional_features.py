"""MachinePool groups, and the autoscaler by ClusterResourceSet."""

import pytest

from magnum_capi import kinds
from magnum_capi.sandbox.controllers import simulator
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.controllers.objects import PAUSED, deleting, name, uid
from magnum_capi.sandbox.controllers.objects import annotations as marks_of
from magnum_capi.sandbox.controllers.scope import Memory
from magnum_capi.spec import annotations, names
from tests.support import optional_features
from tests.support.optional_features import BOTH_ON, HOME, PROVIDER_POOL
from tests.support.rig.cluster import VERSIONS, WORKER
from tests.support.rig.conductor import Conductor
from tests.support.rig.controllers import Controllers
from tests.support.rig.looks import (
    annotate,
    bounds,
    refusal,
    releases,
    run_until,
    run_until_count,
    run_until_health,
    run_until_row,
    turn,
)
from tests.support.rig.scenes import AUTOSCALED, NOTHING

OPTIONS = {option.removeprefix("magnum_capi."): value for option, value in BOTH_ON.items()}
OFF = {**dict.fromkeys(OPTIONS), "autoscaler_delivery": "helm_release"}
POOL = {"machine_pool": "true", "auto_scaling_enabled": "true"}
POOL_KINDS = (kinds.MACHINE_POOL, PROVIDER_POOL, kinds.BOOTSTRAP_CONFIG)


@pytest.fixture
def cluster(rig, autoscaler, monkeypatch):
    """The referee knows neither pools nor objects outside a cluster's namespace."""
    cluster, step_own = autoscaler.start(*NOTHING), rig.step_controllers
    memories = {HOME: Memory()}

    def step_both():
        step_own()
        for _ in range(simulator.MAX_STEPS):
            if not Controllers(rig.kube, memories).step(HOME):
                break
        step_own()

    monkeypatch.setattr(rig.referee, "changed", lambda task, change: None)
    monkeypatch.setattr(rig, "step_controllers", step_both)
    optional_features.add_management_cluster(rig.kube)
    restart(rig, OPTIONS)
    return cluster


def restart(rig, options):
    rig.configure(**options)
    rig.conductors = [Conductor(rig.api), Conductor(rig.api)]


def create(cluster, **labels):
    cluster.create(1, **labels).finish()
    run_until_row(cluster, "CREATE_COMPLETE")


def pool(cluster):
    [found] = cluster.objects(kinds.MACHINE_POOL)
    return found


def pool_bounds(cluster):
    return tuple(map(marks_of(pool(cluster)).get, (annotations.MIN_SIZE, annotations.MAX_SIZE)))


def pool_objects(cluster):
    return {uid(obj) for kind in POOL_KINDS for obj in cluster.objects(kind)}


def run_until_pool(cluster, count, group=WORKER):
    def agreed():
        live, row = pool(cluster), cluster.groups[group]
        ready = live.get("status", {}).get("readyReplicas")
        settled = row["status"].endswith("_COMPLETE")
        return settled and live["spec"]["replicas"] == ready == row["node_count"] == count

    run_until(cluster.rig, agreed)


def deployment(cluster):
    return cluster.rig.kube.get(kinds.DEPLOYMENT, cluster.names.namespace, names.AUTOSCALER)


def command(cluster):
    return deployment(cluster)["spec"]["template"]["spec"]["containers"][0]["command"]


def carriers(cluster):
    """The resource set and its payload, so far as they exist."""
    wanted, title = (kinds.RESOURCE_SET, kinds.CONFIG_MAP), cluster.names.resource_set
    return [obj for kind in wanted if (obj := cluster.rig.kube.get(kind, HOME, title))]


def run_until_undelivered(cluster):
    run_until(cluster.rig, lambda: not carriers(cluster) and not deployment(cluster))


def test_a_pool_sleeps_and_no_upgrade_loses_its_count(cluster):
    create(cluster, machine_pool="true")
    cluster.hibernate().finish()
    run_until_pool(cluster, 0)
    run_until_row(cluster, "UPDATE_COMPLETE")
    assert "First resize the group to 0" in refusal(cluster.upgrade(VERSIONS[1]))
    cluster.wake().finish()
    run_until_pool(cluster, 1)


def test_a_pool_scales_and_is_upgraded_while_empty(rig, cluster):
    create(cluster, **AUTOSCALED | POOL | {"max_node_count": "2"})
    before = pool_objects(cluster)
    assert (len(before), pool_bounds(cluster)) == (3, ("1", "2"))

    turn(cluster, Knob.DEMAND, "3")
    annotate(cluster, pool(cluster), {annotations.MIN_SIZE: None})
    run_until_pool(cluster, 2)
    assert pool_bounds(cluster) == ("1", "2")
    assert run_until_health(cluster, f"nodegroup/{WORKER}", "no Machine objects") == "HEALTHY"

    cluster.update_group(min_node_count=0, max_node_count=3).finish()
    run_until_pool(cluster, 3)
    run_until_row(cluster, "UPDATE_COMPLETE")
    assert "First resize the group to 0" in refusal(cluster.upgrade(VERSIONS[1]))

    turn(cluster, Knob.DEMAND, None)
    cluster.resize(0).finish()
    run_until_pool(cluster, 0)
    run_until_row(cluster, "UPDATE_COMPLETE")
    turn(cluster, Knob.HOLD, "boot")
    cluster.upgrade(VERSIONS[1]).finish()
    run_until_row(cluster, reason="waits for the control plane's upgrade", group=WORKER)
    assert uid(pool(cluster)) in before
    turn(cluster, Knob.HOLD, None)
    run_until_row(cluster, "UPDATE_COMPLETE")
    after = pool_objects(cluster)
    assert (len(after), after & before) == (3, set())

    turn(cluster, Knob.POOL_MACHINES, "true")
    annotate(cluster, pool(cluster), {annotations.MANAGED_BY: "the provider"})
    rig.scale(pool(cluster), 4, "the provider")
    run_until_pool(cluster, 4)
    assert pool_bounds(cluster) == (None, None)
    versions = {machine["spec"]["version"] for machine in cluster.objects(kinds.MACHINE, WORKER)}
    assert versions == {VERSIONS[1]}
    # No group is left to autoscale.
    run_until_undelivered(cluster)


def test_a_resource_set_is_repaired_and_removed(rig, cluster):
    create(cluster, **AUTOSCALED)
    delivered = carriers(cluster)
    assert (len(delivered), names.AUTOSCALER in releases(cluster)) == (2, False)

    turn(cluster, Knob.DEMAND, "4")
    cluster.update_group(max_node_count=6).finish()
    run_until_count(cluster, 4)
    assert (bounds(cluster), carriers(cluster)) == (("1", "6"), delivered)

    # While the set is paused, nothing brings the Deployment back.
    flags, [resource_set, _] = command(cluster), delivered
    annotate(cluster, resource_set, {PAUSED: ""})
    rig.kube.delete(deployment(cluster))
    assert run_until_health(cluster, "autoscaler", "asked to apply it again") == "UNHEALTHY"
    annotate(cluster, resource_set, {PAUSED: None})
    run_until(rig, lambda: deployment(cluster))
    assert command(cluster) == flags

    # So the garbage collector takes them, should the driver never get to it.
    namespace = uid(rig.kube.get(kinds.NAMESPACE, None, cluster.names.namespace))
    owners = [obj["metadata"]["ownerReferences"][0]["uid"] for obj in carriers(cluster)]
    assert owners == [namespace, namespace]
    cluster.delete().finish()
    run_until_undelivered(cluster)


def test_the_options_are_unset_and_set_again(rig, cluster, monkeypatch):
    create(cluster, **AUTOSCALED)
    cluster.create_group("burst", 1, 1, 4, **POOL).finish()
    run_until_row(cluster, "CREATE_COMPLETE", group="burst")
    run_until_row(cluster, "UPDATE_COMPLETE")

    changes = []
    rig.api.watchers.append(changes.append)
    restart(rig, OFF)
    cluster.resize(2, "burst").finish()
    run_until_pool(cluster, 2, "burst")
    run_until(rig, lambda: names.AUTOSCALER in releases(cluster))
    assert (carriers(cluster), deployment(cluster)) == ([], None)
    assert autoscaler_changes(cluster, changes)[:4] == [
        "ending ClusterResourceSet",
        "gone ClusterResourceSet",
        "gone Deployment",
        "made HelmRelease",
    ]
    run_until_row(cluster, "UPDATE_COMPLETE")
    cluster.delete_group("burst").finish()
    run_until(rig, lambda: "burst" not in cluster.groups)
    assert not pool_objects(cluster)

    run_until_row(cluster, "UPDATE_COMPLETE")
    with monkeypatch.context() as patch:
        paths, serve = [], rig.api.serve
        patch.setattr(rig.api, "serve", lambda *call: paths.append(call[1]) or serve(*call))
        cluster.resize(2).finish()
    assert "/machinedeployments" in str(paths)
    assert not [path for path in paths if "/machinepools" in path or "/deployments" in path]

    turn(cluster, Knob.HOLD, "uninstall")
    restart(rig, OPTIONS)
    run_until_health(cluster, "autoscaler", "Flux is uninstalling it")
    assert (carriers(cluster), deployment(cluster)) == ([], None)
    turn(cluster, Knob.HOLD, "delete")
    run_until(rig, lambda: deployment(cluster))
    assert names.AUTOSCALER not in releases(cluster)

    # The autoscaler goes first, and does not wait for the namespace.
    cluster.delete().finish()
    run_until_undelivered(cluster)
    assert cluster.objects(kinds.MACHINE)


def autoscaler_changes(cluster, changes):
    """The first of each sort, in their order."""
    places = {
        (kinds.HELM_RELEASE.name, names.AUTOSCALER),
        (kinds.DEPLOYMENT.name, names.AUTOSCALER),
        (kinds.RESOURCE_SET.name, cluster.names.resource_set),
    }

    def sort(change):
        if not change.after:
            return "gone"
        return "ending" if deleting(change.after) else "changed" if change.before else "made"

    own = [each for each in changes if (each.obj["kind"], name(each.obj)) in places]
    return list(dict.fromkeys(f"{sort(each)} {each.obj['kind']}" for each in own))
