"""The sandbox's commands, and the parts of it that other tests lean on."""

import json
import os
import shlex
import stat
import subprocess
import sys

import psutil
import pytest

from magnum_capi import kinds
from magnum_capi.sandbox import accounts
from magnum_capi.sandbox.loopback import HttpError
from magnum_capi.sandbox.management import DRIVER_USER
from magnum_capi.sandbox.processes import Processes
from magnum_capi.spec.names import SYSTEM_NAMESPACE
from tests.support.commands import magnum_capi, processes_in, unreachable_proxy
from tests.support.logs import AuditLog
from tests.support.magnum import User
from tests.support.private_sandbox import ANOTHER_CLOUD
from tests.support.waiting import eventually


@pytest.fixture
def folder(tmp_path):
    yield tmp_path / "with space"
    Processes(tmp_path / "with space").stop_all()


def shell(folder, script, env):
    command = ["sh", "-ec", f". {shlex.quote(str(folder / 'env.sh'))}; {script}"]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.private_sandbox
def test_it_is_up_behind_a_proxy_and_with_another_cloud_configured(sandbox):
    folder = sandbox.directory
    with unreachable_proxy() as proxies:
        env = os.environ | proxies | ANOTHER_CLOUD
        templates = shell(folder, "openstack coe cluster template list -f value -c name", env)
        namespaces = shell(folder, "kubectl get namespaces -o name", env)
        assert "az1" in shell(folder, "openstack availability zone list --compute", env)
        assert "security_group_rules" in shell(folder, "openstack quota show", env)
        assert "runs as a simulator" in shell(folder, "magnum-capi check", env)
    assert sorted(templates.split()) == ["k8s-1.33", "k8s-1.34", "k8s-1.35", "k8s-1.36"]
    assert f"namespace/{SYSTEM_NAMESPACE}" in namespaces
    for disclosure in ("Simulated:", "CRDs:", "stock Magnum"):
        assert disclosure in sandbox.greeting
    assert "x = a=b" in (folder / "magnum.conf").read_text()

    listening = [
        connection.laddr.ip
        for process in processes_in(folder)
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]
    assert len(listening) >= 6
    assert all(address.startswith("127.") for address in listening)
    open_to_others = {path.name for path in folder.iterdir() if path.stat().st_mode & stat.S_IRWXO}
    assert open_to_others <= {"bin", "sandbox.lock"}

    again = sandbox.command("up")
    assert again.returncode == 2
    assert "is running" in again.stderr
    assert processes_in(folder)


@pytest.mark.private_sandbox
def test_a_restart_sets_and_unsets_options_and_takes_back_bad_ones(sandbox):
    def restart(*options):
        return sandbox.command("restart", *options)

    done = restart("--set", "quotas.max_clusters_per_project=0", "--unset", "quotas.x")
    assert done.stdout == "Magnum runs again. Options set: quotas.max_clusters_per_project.\n"
    unknown = restart("--unset", "quotas.x")
    assert unknown.returncode == 2
    assert "quotas.x was not set" in unknown.stderr
    broken = restart("--set", "DEFAULT.debug=perhaps")
    assert broken.returncode == 1
    assert "perhaps" in broken.stderr
    assert "with its earlier options" in broken.stderr
    with pytest.raises(HttpError, match="403"):
        User(sandbox, accounts.TENANT).create_cluster()


def test_a_failed_up_shows_the_log_and_leaves_no_process(folder):
    up = magnum_capi("sandbox", "up", "--dir", folder, "--set", "DEFAULT.debug=perhaps")
    assert up.returncode == 1
    assert "magnum exited" in up.stderr
    assert "perhaps" in up.stderr
    assert processes_in(folder) == []

    down = magnum_capi("sandbox", "down", "--dir", folder)
    assert (down.returncode, "Nothing runs" in down.stdout) == (0, True)
    assert "No sandbox runs" in magnum_capi("sandbox", "restart", "--dir", folder).stderr


def test_up_refuses_to_overwrite_files_that_are_not_its_own(tmp_path):
    (tmp_path / "magnum.conf").write_text("mine")
    up = magnum_capi("sandbox", "up", "--dir", tmp_path)
    assert up.returncode == 2
    assert "would overwrite" in up.stderr
    assert (tmp_path / "magnum.conf").read_text() == "mine"


def test_a_process_that_only_shares_a_recorded_id_is_left_alone(tmp_path):
    starter = Processes(tmp_path)
    starter.start("sleeper", [sys.executable, "-c", "import time; time.sleep(600)"])
    try:
        record = tmp_path / "run" / "sleeper"
        assert Processes(tmp_path).running() == ["sleeper"]
        record.write_text(json.dumps({**json.loads(record.read_text()), "identity": "earlier"}))
        Processes(tmp_path).stop_all()
        assert starter.pid("sleeper")
    finally:
        starter.stop_all()
    assert processes_in(tmp_path) == []


def test_stopping_a_process_ends_a_child_that_left_its_group(tmp_path):
    processes = Processes(tmp_path)
    script = "import subprocess; subprocess.run(['sleep', '600'], start_new_session=True)"
    processes.start("parent", [sys.executable, "-c", script])
    eventually(lambda: len(processes_in(tmp_path)) == 2)
    processes.stop_all()
    assert processes_in(tmp_path) == []


def test_the_driver_has_only_its_own_rights_and_is_audited(kube):
    audit = AuditLog(kube)
    driver = kube.client(kube.client().token_for(SYSTEM_NAMESPACE, "magnum-capi"))
    assert driver.list(kinds.NAMESPACE)
    with pytest.raises(HttpError, match="403"):
        driver.request("GET", "/api/v1/pods")

    def codes():
        return [event["responseStatus"]["code"] for event in audit.events(DRIVER_USER)]

    eventually(lambda: 403 in codes(), codes)


def test_custom_objects_scale_and_are_collected_with_their_owner(kube):
    admin = kube.client()
    owner = admin.create(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "o", "namespace": "default"}}
    )
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "o"}
    machine = {
        "clusterName": "c",
        "bootstrap": {"dataSecretName": "s"},
        "infrastructureRef": {"apiGroup": "example.org", "kind": "Example", "name": "e"},
    }
    owned = admin.create(
        {
            "apiVersion": kinds.MACHINE_DEPLOYMENT.api_version,
            "kind": kinds.MACHINE_DEPLOYMENT.name,
            "metadata": {
                "name": "owned",
                "namespace": "default",
                "ownerReferences": [{**reference, "uid": owner["metadata"]["uid"]}],
            },
            "spec": {
                "clusterName": "c",
                "replicas": 1,
                "selector": {},
                "template": {"spec": machine},
            },
        }
    )
    admin.scale(owned, 3)
    assert admin.get(kinds.MACHINE_DEPLOYMENT, "default", "owned")["spec"]["replicas"] == 3
    admin.delete(owner)
    eventually(lambda: not admin.get(kinds.MACHINE_DEPLOYMENT, "default", "owned"))
