"""Each limit that the referee excuses is real: one story meets it."""

import pytest

from magnum_capi.plan.count import HANDOVER
from tests.limits import Limit
from tests.support.rig.cluster import WORKER
from tests.support.rig.looks import credentials, nodes, refusal, replicas, run_for
from tests.support.rig.scenes import CREATED, NOTHING


def dies_after(writes, task):
    rig = task.cluster.rig
    rig.crash_after = rig.writes + writes
    assert task.finish().crashed


def unsaved_certificates(rig):
    cluster = rig.start(*NOTHING)
    dies_after(4, cluster.create(1))
    rig.settle()
    cluster.delete()
    yield


def overtaken_crash(rig):
    steps, trial = 0, rig.start(*NOTHING).create(1)
    while not credentials(trial.advance(1).cluster):
        steps += 1
    cluster = rig.start(*NOTHING)
    create = cluster.create(1).advance(steps)
    cluster.delete().finish()
    run_for(rig, 3, 1)
    dies_after(1, create)
    yield


def unseen_resize(rig):
    cluster = rig.start(*CREATED)
    rig.scale(cluster.deployment(), 1)
    rig.conductors[0].catch_up()
    dies_after(2, cluster.poll("health"))
    dies_after(1, cluster.resize(2))
    yield


def overwritten_resize(rig):
    cluster = rig.start(*CREATED)
    dies_after(1, cluster.resize(4))
    assert cluster.label(auto_healing_timeout="soon").finish().error
    yield


def lost_shrink(rig):
    dies_after(1, rig.start(*CREATED).resize(1))
    yield


def unmarked_update(rig):
    dies_after(1, rig.start(*CREATED).update(3))
    yield


def slow_resize(rig):
    def begin(cluster):
        resize = cluster.resize(4)
        while cluster.groups[WORKER]["node_count"] != 4:
            resize.advance(1)
        rig.poll("health")
        rig.wait(HANDOVER + 1)
        poll = cluster.poll("health")
        poll.resize = resize
        return poll

    for poll in rig.pauses(CREATED, begin):
        rig.cloud.quota = {"cores": 0}
        poll.resize.finish()
        yield


def late_restore(rig):
    for task in rig.pauses(CREATED, lambda cluster: cluster.update(9)):
        rig.scale(task.cluster.deployment(), 4)
        run_for(rig, 4 * HANDOVER, 2 * HANDOVER)
        yield


@pytest.mark.parametrize("limit", Limit, ids=lambda each: each.name)
def test_a_story_meets_it(rig, limit):
    """A story yields once for each step at which it tries its race."""
    for _ in globals()[limit.name.lower()](rig):
        rig.settle()
        if limit in rig.referee.limits_met:
            return
    pytest.fail("No step meets the limit, so the referee need not excuse it.")


@pytest.mark.parametrize("request_", [lambda c: c.resize(4), lambda c: c.update(4)])
def test_no_poll_adds_the_nodes_of_a_resize_that_is_being_refused(rig, request_):
    before = nodes(rig.start(*CREATED))

    def begin(cluster):
        rig.cloud.quota = {"cores": 0}
        return request_(cluster)

    for task in rig.pauses(CREATED, begin):
        rig.poll("health")
        assert "quota lacks" in refusal(task)
        rig.settle()
        assert (replicas(task.cluster), nodes(task.cluster)) == (2, before)
