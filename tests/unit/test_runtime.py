import tracemalloc

import pytest

from magnum_capi.engine.runtime import FORGOTTEN_AFTER, PATIENCE, Crowded, Runtime
from magnum_capi.kube.clock import ProcessClock
from magnum_capi.manifests.render import BareRenderer
from magnum_capi.plan.view import Trigger
from magnum_capi.spec.model import ClusterIdentity


class Process(Runtime):
    def __init__(self):
        self.uptime = 0
        super().__init__(ProcessClock(monotonic=lambda: self.uptime))

    def is_crowded(self, uuid, trigger=Trigger.HEALTH):
        try:
            with self.polling(uuid, trigger):
                return False
        except Crowded:
            return True


def test_a_poll_is_skipped_only_while_others_of_its_cluster_and_kind_run():
    process = Process()
    with process.polling("slow", Trigger.HEALTH):
        assert process.is_crowded("slow")
        assert not process.is_crowded("slow", Trigger.STATUS)
        assert not process.is_crowded("other")
    assert not process.is_crowded("slow")


def test_one_more_poll_may_run_once_the_first_seems_hung():
    process = Process()
    with process.polling("slow", Trigger.HEALTH):
        process.uptime += PATIENCE
        with process.polling("slow", Trigger.HEALTH):
            process.uptime += PATIENCE
            assert process.is_crowded("slow")


def test_a_poll_that_fails_gives_up_its_place():
    process = Process()
    with pytest.raises(OSError), process.polling("failing", Trigger.HEALTH):
        raise OSError
    assert not process.is_crowded("failing")


def test_only_a_cluster_that_nobody_polls_is_forgotten():
    process = Process()
    gone, polled = process.memory("gone"), process.memory("polled")
    for _ in range(2):
        process.uptime += 0.6 * FORGOTTEN_AFTER
        assert process.memory("polled") is polled
    assert process.memory("gone") is not gone


@pytest.mark.parametrize(
    ("date", "waited", "now"),
    [
        ("Thu, 01 Jan 1970 00:20:00 GMT", 1, 1200),
        ("Thu, 01 Jan 1970 00:16:38 GMT", 1, 1000.5),
        ("Thu, 01 Jan 1970 00:20:00 GMT", 30, 1000.5),
        ("", 1, 1000.5),
    ],
    ids=["it differs", "it agrees", "a slow answer", "no date"],
)
def test_the_management_clusters_time_counts_where_it_is_known_to_differ(date, waited, now):
    clock = ProcessClock(wall=lambda: 1000.5, monotonic=lambda: 50)
    clock.hear(date, asked_at=50 - waited)
    assert clock.now() == now


def test_the_records_that_a_process_has_rendered_are_not_kept():
    renderer, size = BareRenderer(ClusterIdentity("uuid", "name", "project")), 100_000
    renderer.data("config-map", data={})
    tracemalloc.start()
    try:
        for number in range(20):
            renderer.data("config-map", data={"record": f"{number}".ljust(size, "x")})
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 5 * size
