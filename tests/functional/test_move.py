"""The real clusterctl, between two real API servers, as docs/operators/backup.rst has it."""

from pathlib import Path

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
from tests.support import guide, steps
from tests.support.forked_command import magnum_capi
from tests.support.waiting import eventually


@pytest.fixture
def clusterctl(pytestconfig):
    return Path(pytestconfig.getoption("--clusterctl") or pytest.skip("needs --clusterctl FILE"))


@pytest.fixture
def terminal(clusterctl, target, tenant, tmp_path):
    (folder := tmp_path / "home").mkdir()
    with guide.Terminal(tenant, folder) as opened:
        (folder / "bin" / "clusterctl").symlink_to(clusterctl.absolute())
        (folder / "new.kubeconfig").symlink_to(target.admin_kubeconfig)
        opened.variables |= {
            "HOME": str(folder),
            "XDG_CONFIG_HOME": str(folder),
            "CLUSTERCTL_DISABLE_VERSIONCHECK": "true",
        }
        yield opened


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
    cluster = steps.created(tenant, "k8s-1.33", name="one", labels=steps.AUTOSCALED)
    steps.turn(cluster, Knob.DEMAND, "3")
    steps.wait_for_count(cluster, 3)
    return cluster


def state(cluster):
    """The servers, and all that Helm would act on."""
    machines = {m["metadata"]["name"]: m["spec"]["providerID"] for m in steps.machines(cluster)}
    releases = cluster.objects(kinds.HELM_RELEASE, f"{names.COMPONENT_LABEL}=addon")
    return machines, {each["metadata"]["name"]: each["spec"] for each in releases}


def arrives(cluster, terminal, target, before):
    sandbox, cluster.kube = cluster.user.sandbox, target.client()
    kubeconfig = terminal.folder / "magnum-capi-new.kubeconfig"
    sandbox.restart_magnum({"magnum_capi.kubeconfig": str(kubeconfig)})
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


def test_a_moved_cluster_scales_upgrades_and_is_deleted(terminal, target, tenant, keystone):
    cluster, source = scaled_cluster(tenant), tenant.sandbox.management.client()
    before = state(cluster)
    with terminal.reading("operators/backup", until="Restore a cluster's etcd") as page:
        page.through("--to-directory")
        cluster.wait_for_health("HEALTHY")
        page.through("kubectl delete namespace")
        assert "No resources found" in page.through("kubectl get clusters")
        # The conductor still looks at the old one, and makes nothing there.
        cluster.wait_for_polls()
        assert cluster.show()["health_status"] == "UNHEALTHY"
        assert not source.get(kinds.NAMESPACE, None, cluster.namespace)
        arrives(cluster, terminal, target, before)
        assert "No cluster matches" in page.through("--attention")
    assert "nothing that a repair would change" in terminal.run("magnum-capi repair one --yes")
    assert "No orphaned namespaces" in terminal.run("magnum-capi orphans")

    steps.turn(cluster, Knob.DEMAND, "5")
    steps.wait_for_count(cluster, 5)
    assert before[0].items() < state(cluster)[0].items()

    cluster.upgrade("k8s-1.34", max_batch_size=5)
    assert cluster.wait_for("UPDATE_COMPLETE")["coe_version"].startswith("v1.34")
    eventually(lambda: before[0].keys().isdisjoint(steps.machine_names(cluster)))

    cluster.delete()
    cluster.wait_until_gone()
    steps.assert_nothing_left(cluster, keystone)


def test_a_backup_is_restored_once_the_management_cluster_is_lost(
    terminal, sandbox, target, tenant, keystone
):
    def run(text):
        terminal.run(next(line for line in guide.commands("operators/backup") if text in line))

    cluster = scaled_cluster(tenant)
    before = state(cluster)
    run("namespaces=")
    run("--to-directory")
    # The simulated workload API lives in this process, and the other one takes its port over.
    sandbox.processes.stop("controllers", grace_period=0)
    sandbox.management.stop()
    for text in ("magnum-capi manifests", "magnum-capi kubeconfig", "--from-directory"):
        run(text)
    arrives(cluster, terminal, target, before)
    cluster.delete()
    cluster.wait_until_gone()
    steps.assert_nothing_left(cluster, keystone)
