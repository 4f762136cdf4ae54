"""``magnum-capi demo`` tells its whole story, and leaves nothing behind however it ends."""

import contextlib
import os
import signal
import subprocess

import pytest

from magnum_capi.sandbox.processes import Processes
from tests.support.commands import MAGNUM_CAPI, magnum_capi, processes_in
from tests.support.fleet import read_until
from tests.support.waiting import eventually


@pytest.fixture
def env(tmp_path):
    yield {**os.environ, "TMPDIR": str(tmp_path)}
    for folder in tmp_path.glob("magnum-capi-demo-*"):
        Processes(folder).stop_all()


def test_the_demo_shows_each_step_with_its_result(tmp_path, env, crds_dir):
    demo = magnum_capi("demo", *(["--crds", crds_dir] if crds_dir else []), env=env)
    assert demo.returncode == 0, demo.stdout + demo.stderr
    rest = " ".join(demo.stdout.split())
    for expected in (
        "Simulated: Nova",
        "$ openstack coe cluster create",
        "CREATE_COMPLETE",
        "helmrelease.helm.toolkit.fluxcd.io/cluster-autoscaler",
        "replicas 2, min-size 1, max-size 5",
        "replicas 4, min-size 1, max-size 5",
        "| node_count | 4 |",
        "max-size-",
        "replicas 4, min-size 1, max-size 5",
        "replicas 4, min-size 2, max-size 9",
        "| max_node_count | 9 |",
        "replicas 0, min-size 0, max-size 0",
        "It is HEALTHY: Asleep until it is woken.",
        "replicas 4, min-size 2, max-size 9",
        "in az1: replicas 0, min-size 0, max-size 2",
        "in az1: replicas 0, min-size 0, max-size 0",
        "in nova: replicas 4, min-size 0, max-size 4",
        "The cloud refused new servers in az1: No valid host was found.",
        "It has 4 m1.medium, 1 m1.2xlarge: 24 cores and 48 GiB.",
        "$ openstack coe cluster delete",
        "No cluster, namespace or application credential is left.",
    ):
        assert expected in rest, demo.stdout
        rest = rest.partition(expected)[2]
    assert_nothing_left(tmp_path)


@pytest.mark.parametrize(
    ("signum", "moment"),
    [(signal.SIGTERM, "is ready (1 of"), (signal.SIGINT, "$ openstack")],
    ids=["sigterm-while-starting", "ctrl-c-within-a-step"],
)
def test_an_interrupted_demo_leaves_nothing(tmp_path, env, signum, moment):
    with subprocess.Popen(
        [MAGNUM_CAPI, "demo"],
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        # A shell's background job ignores SIGINT, and its children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as demo:
        try:
            shown = read_until(demo, moment)
            eventually(lambda: len(processes_in(tmp_path)) >= 5)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(demo.pid, signum)
        output = demo.stdout.read()
    assert demo.returncode == 128 + signum, output
    assert "Traceback" not in output
    # Once it is up, it says that it has no schemas.
    assert ("permissive" in shown) == (signum == signal.SIGINT)
    assert_nothing_left(tmp_path)


def assert_nothing_left(tmp_path):
    assert processes_in(tmp_path) == []
    assert list(tmp_path.glob("magnum-capi-demo-*")) == []
