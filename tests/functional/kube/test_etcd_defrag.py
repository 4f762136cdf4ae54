"""The control plane's script on a real etcd. A stand-in for kubectl runs the real etcdctl."""

import json
import os
import subprocess

import pytest

from magnum_capi.sandbox import binaries, loopback
from tests.support.planning import node_files, plan
from tests.support.waiting import eventually

KUBECTL = """#!/bin/sh
[ "$1 $4" = "exec etcd-this-node" ] || exit 1
shift 10  # up to the flags for the node's own endpoint and certificates
[ "$2" = health ] && [ -n "$MEMBER_DOWN" ] && exit 1
exec "$ETCDCTL" "$@"
"""


@pytest.fixture
def endpoint(tmp_path):
    client, peer = (f"http://{loopback.HOST}:{loopback.free_port()}" for _ in range(2))
    flags = [f"--{name}-client-urls={client}" for name in ("listen", "advertise")]
    flags += [f"--{name}-peer-urls={peer}" for name in ("listen", "initial-advertise")]
    command = [binaries.find("etcd"), *flags, f"--initial-cluster=default={peer}"]
    env = {"ETCD_UNSUPPORTED_ARCH": "arm64", "ETCD_UNSAFE_NO_FSYNC": "true"}
    with subprocess.Popen(command, cwd=tmp_path, env=env, stderr=subprocess.DEVNULL) as etcd:
        yield client
        etcd.kill()


def test_it_acts_once_half_the_file_is_free_and_all_members_are_up(tmp_path, endpoint):
    bootstrap = plan().last("KubeadmControlPlane")["spec"]["kubeadmConfigSpec"]
    assert "systemctl enable --now etcd-defrag.timer || exit 1" in bootstrap["preKubeadmCommands"]
    (script := tmp_path / "defrag").write_text(node_files(bootstrap)["/usr/local/sbin/etcd-defrag"])
    (tmp_path / "kubectl").write_text(KUBECTL)
    (tmp_path / "kubectl").chmod(0o755)
    (tmp_path / "manifests").mkdir()
    (tmp_path / "manifests/etcd.yaml").write_text("    - etcd\n    - --name=this-node\n")
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "ETCDCTL_ENDPOINTS": endpoint}
    env["KUBERNETES_FOLDER"] = str(tmp_path)
    env["ETCDCTL"] = str(binaries.find("etcdctl"))

    def etcdctl(*arguments, text=""):
        done = subprocess.run(
            [env["ETCDCTL"], "-wjson", *arguments],
            env=env,
            input=text,
            text=True,
            capture_output=True,
        )
        return None if done.returncode else json.loads(done.stdout or "{}")

    def status():
        return etcdctl("endpoint", "status")[0]["Status"]

    def run(*arguments, **more):
        done = subprocess.run(["sh", script, *arguments], env=env | more, capture_output=True)
        return done.returncode, b"Finished defragmenting" in done.stdout

    eventually(lambda: etcdctl("put", "a", "b"))
    for _ in range(8):
        revision = etcdctl("put", "big", text="x" * 500_000)["header"]["revision"]
    eventually(lambda: status()["dbSizeInUse"] > 4_000_000)
    assert run("0") == (0, False)

    etcdctl("del", "big")
    subprocess.run(
        [env["ETCDCTL"], "compact", "--physical", str(revision + 1)], env=env, check=True
    )
    # Freed pages show only after another write.
    eventually(lambda: etcdctl("put", "a", "c") and status()["dbSizeInUse"] < 1_000_000)
    assert run() == (0, False)
    assert run("0", MEMBER_DOWN="yes") == (1, False)
    assert run("0") == (0, True)
    assert status()["dbSize"] < 1_000_000
