"""The real clusterctl, between two real API servers, as docs/operators/backup.rst has it."""

import os
import subprocess

import pytest

from magnum_capi import kinds
from magnum_capi.sandbox import crds
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.management import ManagementCluster
from magnum_capi.sandbox.options import Options
from magnum_capi.sandbox.processes import Processes
from magnum_capi.sandbox.services import Service, module, start_all
from magnum_capi.sandbox.stack import Sandbox
from magnum_capi.spec import names
from tests.support import steps
from tests.support.forked_command import magnum_capi
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def clusterctl(pytestconfig, tmp_path_factory):
    program = pytestconfig.getoption("--clusterctl") or pytest.skip("needs --clusterctl FILE")
    home = str(tmp_path_factory.mktemp("clusterctl"))
    env = {"HOME": home, "PATH": os.environ["PATH"], "CLUSTERCTL_DISABLE_VERSIONCHECK": "true"}

    def move(*args):
        done = subprocess.run([program, "move", *args], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    return move


@pytest.fixture
def sandbox(clusterctl, crds_dir, tmp_path):
    """One for each test, which leaves it with another management cluster."""
    own = Sandbox(tmp_path / "first")
    own.up(Options(crds=crds_dir))
    yield own
    own.down()


@pytest.fixture
def target(sandbox, crds_dir, tmp_path):
    """A second management cluster, with controllers of its own."""
    second, state = ManagementCluster(tmp_path / "second"), tmp_path / "second/controllers"
    processes = Processes(second.directory)
    try:
        second.start(crds.load(crds_dir) if crds_dir else crds.permissive())
        flags = ("--kubeconfig", second.kubeconfig("controllers"), "--dir", state)
        command = module("magnum_capi.sandbox.controllers", *flags)
        start_all([Service(processes, "controllers", lambda: command, (state / "ready").exists)])
        for each in (sandbox.management, second):
            label_as_clusterctl_init_does(each.client())
        yield second
    finally:
        processes.stop_all()


def label_as_clusterctl_init_does(admin):
    for definition in admin.list(crds.DEFINITION):
        if definition["spec"]["group"].endswith("cluster.x-k8s.io"):
            admin.patch(definition, {"metadata": {"labels": {"clusterctl.cluster.x-k8s.io": ""}}})


def scaled_cluster(tenant):
    cluster = steps.created(tenant, "k8s-1.33", labels=steps.AUTOSCALED)
    steps.turn(cluster, Knob.DEMAND, "3")
    steps.wait_for_count(cluster, 3)
    return cluster


def state(cluster):
    """The servers, and all that Helm would act on."""
    machines = {m["metadata"]["name"]: m["spec"]["providerID"] for m in steps.machines(cluster)}
    releases = cluster.objects(kinds.HELM_RELEASE, f"{names.COMPONENT_LABEL}=addon")
    return machines, {each["metadata"]["name"]: each["spec"] for each in releases}


def arrives(cluster, sandbox, target, before):
    cluster.kube = target.client()
    sandbox.restart_magnum({"magnum_capi.kubeconfig": str(target.driver_kubeconfig)})
    cluster.wait_for_polls()
    steps.wait_for_health_reason(cluster, "autoscaler", "Installed. Running.")
    cluster.wait_for_health("HEALTHY")
    eventually(lambda: state(cluster) == before, cluster.describe)
    eventually(
        lambda: (
            magnum_capi("status", cluster.uuid, "--exit-code", configs=[sandbox.magnum_conf]).code
            == 0
        ),
        cluster.describe,
    )
    marks = cluster.kube.get(kinds.NAMESPACE, None, cluster.namespace)["metadata"]["labels"]
    assert marks["pod-security.kubernetes.io/enforce"] == "restricted"
    assert (cluster.show()["status"], steps.replicas(cluster)) == ("CREATE_COMPLETE", 3)


def test_a_moved_cluster_scales_upgrades_and_is_deleted(
    clusterctl, sandbox, target, tenant, keystone
):
    cluster, source = scaled_cluster(tenant), sandbox.management.client()
    before = state(cluster)
    clusterctl(
        f"--kubeconfig={sandbox.management.admin_kubeconfig}",
        f"--to-kubeconfig={target.admin_kubeconfig}",
        f"--namespace={cluster.namespace}",
    )
    # The conductor still looks at the old one, and makes nothing there.
    cluster.wait_for_polls()
    assert cluster.show()["health_status"] == "UNHEALTHY"
    for kind in (kinds.CLUSTER, kinds.MACHINE, kinds.MACHINE_DEPLOYMENT, kinds.SECRET):
        assert source.list(kind, cluster.namespace) == []
    source.delete(source.get(kinds.NAMESPACE, None, cluster.namespace))
    arrives(cluster, sandbox, target, before)
    eventually(lambda: not source.get(kinds.NAMESPACE, None, cluster.namespace))

    steps.turn(cluster, Knob.DEMAND, "5")
    steps.wait_for_count(cluster, 5)
    assert before[0].items() < state(cluster)[0].items()

    cluster.upgrade("k8s-1.34", max_batch_size=5)
    assert cluster.wait_for("UPDATE_COMPLETE")["coe_version"].startswith("v1.34")
    eventually(lambda: before[0].keys().isdisjoint(steps.machine_names(cluster)))

    cluster.delete()
    cluster.wait_until_gone()
    steps.assert_nothing_left(cluster, keystone)


def test_a_backup_is_restored_after_the_management_cluster_is_lost(
    clusterctl, sandbox, target, tenant, keystone, tmp_path
):
    cluster, source, backup = scaled_cluster(tenant), sandbox.management, tmp_path / "backup"
    before = state(cluster)
    backup.mkdir()
    clusterctl(
        f"--kubeconfig={source.admin_kubeconfig}",
        f"--to-directory={backup}",
        f"--namespace={cluster.namespace}",
    )
    # The simulated workload API lives in this process, and the other one takes its port over.
    sandbox.processes.stop("controllers", grace_period=0)
    source.stop()
    clusterctl(f"--to-kubeconfig={target.admin_kubeconfig}", f"--from-directory={backup}")
    arrives(cluster, sandbox, target, before)
    cluster.delete()
    cluster.wait_until_gone()
    steps.assert_nothing_left(cluster, keystone)
