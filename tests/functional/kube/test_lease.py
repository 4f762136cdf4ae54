"""One fleet run at a time, with the driver's own rights on a real API server."""

import itertools
import os
from types import SimpleNamespace

import pytest

from magnum_capi.errors import Conflict
from magnum_capi.fleet import lease


@pytest.fixture
def waiting(kube, configure, monkeypatch):
    """What happens while a run waits. Each run is another process, and time passes in steps."""
    configure(kubeconfig=str(kube.driver_kubeconfig))
    meanwhile, ticks = [], itertools.count(step=10)
    clock = SimpleNamespace(monotonic=ticks.__next__, sleep=lambda seconds: meanwhile.pop()())
    monkeypatch.setattr(lease, "time", clock)
    monkeypatch.setattr(lease, "os", SimpleNamespace(getpid=itertools.count(os.getpid()).__next__))
    return meanwhile


def run(command):
    return lease.held(lease.read(), command, 5)


def test_a_second_run_is_refused_until_the_first_has_ended(waiting):
    with run("refresh") as renew:
        waiting.append(renew)
        with pytest.raises(Conflict, match="going on: refresh on"), run("rollout"):
            pass
        renew()
    with run("rollout") as renew:
        renew()


def test_a_silent_run_is_taken_over_and_then_stops(waiting):
    with run("refresh") as first:
        waiting.append(lambda: None)
        with run("rollout") as second:
            with pytest.raises(Conflict, match="has taken over"):
                first()
            second()


def test_a_survey_that_another_run_has_outdated_is_not_carried_out(waiting):
    before = lease.read()
    with run("refresh"):
        pass
    with pytest.raises(Conflict, match="Another run"), lease.held(before, "rollout", 5):
        pass
