"""The driver beside the simulated autoscaler, which knows only the release and the annotations."""

import pytest
import yaml

from magnum_capi import kinds
from magnum_capi.sandbox.controllers import conditions
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.controllers.objects import name
from magnum_capi.spec import annotations, names
from tests.support.rig.cluster import WORKER
from tests.support.rig.looks import (
    annotate,
    assert_healthy,
    bounds,
    done,
    health,
    marks,
    nodes,
    releases,
    replicas,
    run_for,
    run_until,
    run_until_count,
    run_until_health,
    run_until_row,
    turn,
)
from tests.support.rig.scenes import AUTOSCALED

WORKERS = f"nodegroup/{WORKER}"


def tuned(rig):
    tuning = {"autoscaler_profile": "optimize-utilization", "autoscaler_max_nodes_total": "30"}
    # With failover, a refused machine would be withdrawn, and the group held for five minutes.
    done(rig.cluster.create(1, **AUTOSCALED, **tuning, autoscaler_failover_enabled="false"))


@pytest.fixture
def cluster(autoscaler):
    return autoscaler.start(tuned)


def demand(cluster, count, group=WORKER):
    turn(cluster, Knob.DEMAND, count and str(count), cluster.deployment(group))


def values(cluster):
    return releases(cluster)[names.AUTOSCALER]["values"]


def test_a_group_with_a_priority_grows_from_zero_and_returns(rig, cluster):
    own = {"autoscaler_priority": "20", "autoscaler_scale_down_unneeded_time": "30s"}
    done(cluster.create_group("gpu", 0, 0, 3, {"role": "gpu"}, **own))
    assert marks(cluster, "gpu")[f"{annotations.OPTIONS_PREFIX}scaledownunneededtime"] == "30s"
    assert values(cluster)["extraArgs"]["expander"] == "priority,least-waste"
    [resource_set] = cluster.objects(kinds.RESOURCE_SET)
    assert conditions.is_true(resource_set, "ResourcesApplied")
    demand(cluster, 2, "gpu")
    run_until_count(cluster, 2, "gpu")
    demand(cluster, "0", "gpu")
    run_until_count(cluster, 0, "gpu")
    assert (cluster.row["status"], cluster.row["health_status"]) == ("UPDATE_COMPLETE", "HEALTHY")


def test_a_knob_on_the_namespace_reaches_only_the_group_that_it_names(rig, cluster):
    done(cluster.create_group("gpu", 1, 1, 3))
    namespace = rig.kube.get(kinds.NAMESPACE, None, cluster.names.namespace)
    annotate(cluster, namespace, {Knob.DEMAND.narrowed("gpu"): "2"})
    run_until_count(cluster, 2, "gpu")
    assert replicas(cluster) == 1


def test_health_says_why_a_group_does_not_grow(rig, cluster):
    deployment = cluster.deployment()
    demand(cluster, 9)
    assert run_until_health(cluster, WORKERS, "1 to 5, target 5, at maximum") == "HEALTHY"
    mirror = rig.kube.get(kinds.CONFIG_MAP, cluster.names.namespace, names.AUTOSCALER_STATUS)
    assert yaml.safe_load(mirror["data"]["status"])["groups"][name(deployment)]["target"] == 5
    demand(cluster, 1)
    run_until_count(cluster, 1)

    turn(cluster, Knob.SERVER_ERROR, "Quota exceeded, too many servers in group", deployment)
    demand(cluster, 2)
    assert run_until_health(cluster, WORKERS, "too many servers in group") == "UNHEALTHY"
    turn(cluster, Knob.AUTOSCALER_BACKOFF, "out of cores", deployment)
    run_until_health(cluster, WORKERS, "out of cores")
    assert cluster.row["status"].endswith("_COMPLETE")

    # A bounds edit does not wait for the machine that it did not ask for.
    cluster.update_group(max_node_count=5).finish()
    run_until_row(cluster, "UPDATE_COMPLETE")
    annotate(cluster, deployment, {Knob.SERVER_ERROR.key: None, Knob.AUTOSCALER_BACKOFF.key: None})
    demand(cluster, None)
    run_until(rig, lambda: cluster.row["health_status"] == "HEALTHY")


def test_a_group_is_pinned_and_released_with_no_node_lost(cluster):
    """Magnum refuses bounds that exclude the count, so: widen, resize, narrow."""
    cluster.update_group(max_node_count=8).finish()
    done(cluster.resize(6))
    before = nodes(cluster, WORKER)
    cluster.update_group(min_node_count=6, max_node_count=6).finish()
    run_until_health(cluster, WORKERS, "Pinned at 6")
    assert bounds(cluster) == (None, None)
    done(cluster.update_group(min_node_count=1, max_node_count=7))
    assert (bounds(cluster), nodes(cluster, WORKER)) == (("1", "7"), before)

    # Magnum lets this one request past the bounds.
    cluster.update(20).finish()
    run_until_row(cluster, reason="is above max_node_count 7")
    assert (replicas(cluster), cluster.groups[WORKER]["node_count"]) == (6, 6)
    cluster.resize(2).finish()
    done(cluster.update_group(max_node_count=5))
    assert cluster.row["status"] == "UPDATE_COMPLETE"


def test_new_bounds_and_a_resize_that_takes_effect_once(rig, cluster):
    done(cluster.update_group(max_node_count=9))
    assert cluster.groups[WORKER]["status"] == cluster.row["status"] == "UPDATE_COMPLETE"
    done(cluster.resize(7))
    assert (len(nodes(cluster, WORKER)), bounds(cluster)) == (7, ("1", "9"))
    rig.scale(cluster.deployment(), 3)
    run_until_count(cluster, 3)
    rig.settle()
    assert replicas(cluster) == 3

    cluster.update(2).finish()
    run_until_count(cluster, 2)
    run_until_row(cluster, "UPDATE_COMPLETE")
    done(cluster.update_group(max_node_count=5))


def test_a_count_below_the_minimum_is_raised_and_one_above_the_maximum_is_reported(rig, cluster):
    turn(cluster, Knob.AUTOSCALER, "initializing")
    rig.referee.damaged = True
    rig.scale(cluster.deployment(), 7, "an admin")
    assert run_until_health(cluster, WORKERS, "above its maximum of 5") == "UNHEALTHY"
    run_until_count(cluster, 7)
    rig.scale(cluster.deployment(), 0, "an admin")
    run_until_count(cluster, 1)


def test_the_autoscaler_restarts_with_a_renewed_kubeconfig(rig, cluster):
    before = values(cluster)["podAnnotations"]
    rig.settle()
    assert values(cluster)["podAnnotations"] == before
    turn(cluster, Knob.RENEW_KUBECONFIG, "1")
    run_until(rig, lambda: values(cluster)["podAnnotations"] != before)


def test_health_works_with_no_route_to_the_workload_api(cluster, autoscaler):
    autoscaler.reachable = False
    done(cluster.resize(2))
    assert run_until_health(cluster, "autoscaler", "cannot be read from here") == "HEALTHY"
    assert "Autoscaled from 1 to 5" in health(cluster)[1][WORKERS]


def test_a_status_that_is_not_read_is_no_fault(rig, cluster):
    rig.configure(read_autoscaler_status=False)
    turn(cluster, Knob.AUTOSCALER, "stale")
    run_for(rig, 300, 100)
    assert_healthy(cluster)
    assert health(cluster)[1]["autoscaler"] == "Installed."


@pytest.mark.parametrize(
    ("knob", "value", "text"),
    [
        (Knob.AUTOSCALER, "stale", "Its status is stale"),
        (Knob.AUTOSCALER_STATUS, "not: [a, status", "no readable status"),
        (Knob.AUTOSCALER, "initializing", "stuck in Initializing"),
    ],
)
def test_a_silent_autoscaler_comes_to_light(rig, cluster, knob, value, text):
    rig.configure(autoscaler_grace=6)
    turn(cluster, knob, value)
    run_until_health(cluster, "autoscaler", text)
    run_until(rig, lambda: cluster.row["health_status"] == "UNHEALTHY")


def test_a_strangers_bad_bounds_make_the_autoscaler_drop_every_group(rig, cluster):
    rig.configure(autoscaler_grace=6)
    own, marked = cluster.deployment(), {annotations.MIN_SIZE: "3", annotations.MAX_SIZE: "2"}
    metadata = {"name": "stranger", "namespace": cluster.names.namespace, "annotations": marked}
    metadata["labels"] = {names.GROUP_UUID_LABEL: "unknown"}
    spec = own["spec"] | {"replicas": 0, "paused": True}
    rig.kube.create({**own, "metadata": metadata, "spec": spec})
    run_until_health(cluster, WORKERS, "does not manage it.")


@pytest.mark.parametrize("knob", [Knob.SERVER_ERROR, Knob.SERVER_FAULT])
def test_a_refused_scale_up_is_shown_and_recovers_without_healing(rig, autoscaler, knob):
    """So only the driver can give the refused machine another try."""
    cluster = autoscaler.start(unhealed)
    turn(cluster, knob, "There is no room")
    turn(cluster, Knob.DEMAND, "2")
    assert run_until_health(cluster, WORKERS, "There is no room") == "UNHEALTHY"
    turn(cluster, knob, None)
    run_until_count(cluster, 2)
    run_until(rig, lambda: cluster.row["health_status"] == "HEALTHY")
    assert "There is no room" not in str(cluster.row)


def unhealed(rig):
    off = dict.fromkeys(("auto_healing_enabled", "autoscaler_failover_enabled"), "false")
    done(rig.cluster.create(1, **AUTOSCALED, **off))
