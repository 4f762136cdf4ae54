"""A control plane node's script for snapshots, on a real etcd.

Stand-ins for ctr and systemctl start and stop that etcd, and one for kubectl keeps files.
"""

import base64
import json
import os
import subprocess
import sys

import yaml

from magnum_capi import kinds
from magnum_capi.addons.cloud import CLOUD_CONFIG_VALUES
from magnum_capi.sandbox import binaries, loopback
from magnum_capi.spec import names
from tests.support.user_data import text_of
from tests.support.waiting import eventually

STUBS = {
    "bin/systemctl": """echo "$1" >>units
[ "$1" = start ] || exit 0
flock data $(cat command) </dev/null >/dev/null 2>&1 &
echo $! >pid""",
    "bin/ctr": """case "$2 $3" in
"images mount") cp -r image/usr "$5" ;;
"images unmount") rm -r "$5/usr" ;;
"containers list") echo one ;;
"tasks list") flock -n data true || echo "one 7 RUNNING" ;;
"tasks kill") kill -9 $(cat "/proc/$(cat pid)/task/$(cat pid)/children") ;;
esac""",
    "bin/kubectl": """[ ! -e api-is-down ] || { echo "connection refused" >&2; exit 1; }
case $1 in
get) cat "api/${2#*/}" ;;
apply) cat >>applied; echo >>applied ;;
*) echo "$1 $2 $3 $4" >>changed ;;
esac""",
    # This etcd has no TLS, and may be too old to raise a revision.
    "image/usr/local/bin/etcdctl": """for flag; do
    shift
    case $flag in
    --cacert=* | --cert=* | --key=*) ;;
    --bump-revision=* | --mark-compacted) $ETCD_IS_OLD || set -- "$@" "$flag" ;;
    *) set -- "$@" "$flag" ;;
    esac
done
exec "$REAL_ETCDCTL" "$@"
""",
}


def cloud_config(cluster):
    """The Secret that the cloud controller's chart makes of the driver's values."""
    held = cluster.kube.get(kinds.SECRET, cluster.namespace, names.CLOUD_SECRET)["data"]
    options = yaml.safe_load(base64.b64decode(held[CLOUD_CONFIG_VALUES]))["cloudConfig"]["global"]
    text = "".join(f"{key} = {json.dumps(value)}\n" for key, value in options.items())
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "cloud-config", "namespace": "kube-system"},
        "data": {"cloud.conf": base64.b64encode(f"[Global]\n{text}".encode()).decode()},
    }


class Node:
    def __init__(self, cluster, name, folder):
        self.cluster, self.folder = cluster, folder
        client, peer = (f"http://{loopback.HOST}:{loopback.free_port()}" for _ in range(2))
        flags = [f"--{each}-client-urls={client}" for each in ("listen", "advertise")]
        flags += [f"--{each}-peer-urls={peer}" for each in ("listen", "initial-advertise")]
        flags += [f"--name={name}", f"--initial-cluster={name}={peer}", f"--data-dir={folder}/data"]
        self._etcdctl = [binaries.find("etcdctl"), f"--endpoints={client}"]
        version = subprocess.check_output([*self._etcdctl, "version"], text=True)
        self._env = {
            "PATH": f"{folder}/bin:{os.environ['PATH']}",
            "KUBERNETES_FOLDER": f"{folder}/etc/kubernetes",
            "STATE_DIRECTORY": f"{folder}/state",
            "REAL_ETCDCTL": str(self._etcdctl[0]),
            "ETCD_IS_OLD": json.dumps("version: 3.4" in version),
            "ETCD_UNSUPPORTED_ARCH": "arm64",
        }
        for each in ("state", "data"):
            (folder / each).mkdir()
        for path, text in STUBS.items():
            self.write(path, f"#!/bin/sh\n{text}\n").chmod(0o755)
        [control_plane] = cluster.objects(kinds.CONTROL_PLANE)
        for file in control_plane["spec"]["kubeadmConfigSpec"]["files"]:
            self.write(file["path"][1:], self._content(file))
        container = {"image": "etcd", "command": ["etcd", *flags]}
        self.write("etc/kubernetes/manifests/etcd.yaml", {"spec": {"containers": [container]}})
        self.write("command", " ".join([str(binaries.find("etcd")), *flags]))
        self.write("api/cloud-config", cloud_config(cluster))
        about = {"name": "kubeadm-config", "namespace": "kube-system", "resourceVersion": "7"}
        self.write("api/kubeadm-config", {"metadata": about, "data": {"version": "new"}})
        self.write("api/node", {"metadata": {"labels": {}}})

    def __enter__(self):
        self._run("systemctl", "start")
        return self

    def __exit__(self, *error):
        self._run("ctr", "", "tasks", "kill")

    def write(self, path, content):
        (file := self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content if isinstance(content, str) else json.dumps(content))
        return file

    def read(self, path):
        return (self.folder / path).read_text()

    def configure(self, **settings):
        path = "etc/kubernetes/etcd-backup/settings.json"
        self.write(path, json.loads(self.read(path)) | settings)

    def tick(self):
        """As its timer does. Gives what it has complained of."""
        done = self._run(sys.executable, "usr/local/sbin/etcd-backup")
        assert bool(done.returncode) == bool(done.stderr) and "Traceback" not in done.stderr, done
        return done.stderr

    def etcdctl(self, *words):
        def answered():
            done = self._run(*self._etcdctl, *words)
            return not done.returncode and done

        return eventually(answered).stdout.strip()

    def _content(self, file):
        if not (source := file.get("contentFrom", {}).get("secret")):
            return text_of(file)
        secret = self.cluster.kube.get(kinds.SECRET, self.cluster.namespace, source["name"])
        return base64.b64decode(secret["data"][source["key"]]).decode()

    def _run(self, *command):
        return subprocess.run(
            command, cwd=self.folder, env=self._env, capture_output=True, text=True
        )
