"""A cluster on guests, as its tenant reaches it: with the client, kubectl and SSH."""

import contextlib
import json
import re
import subprocess
import sys
import time

from magnum_capi import kinds
from magnum_capi.sandbox.controllers.objects import name
from magnum_capi.sandbox.guests.guest import Guest
from magnum_capi.sandbox.guests.subnet import ROUTER
from magnum_capi.spec.names import GROUP_UUID_LABEL

# Only a failing run waits this long. Emulation on a busy machine needs much of it.
PATIENCE = 3600
# Healing goes by the host's clock, and would replace a slow guest.
NO_HEALING = "auto_healing_enabled=false"
MIRRORED, MIRROR, PROXY = "mirrored.invalid", f"http://{ROUTER}:5000", f"http://{ROUTER}:3128"
# Answers "200 OK" on the router, and prints the port and the first line of each request.
RECORDER = """
import select, socket
servers = [socket.create_server(("", port)) for port in (80, 3128, 5000)]
while True:
    with select.select(servers, [], [])[0][0].accept()[0] as peer:
        try:
            print(peer.getsockname()[1], peer.recv(9999).decode().partition("\\r")[0], flush=True)
            peer.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\n")
        except OSError:
            pass
"""
_STARTED = time.monotonic()


def say(text):
    minutes, seconds = divmod(int(time.monotonic() - _STARTED), 60)
    print(f"\r[{minutes:3}:{seconds:02}] {text}", flush=True)


def is_ready(obj):
    return any(
        c["type"] == "Ready" and c["status"] == "True" for c in obj["status"].get("conditions", ())
    )


class Booted:
    def __init__(self, user, title, *options):
        """Runs ``openstack coe cluster create``, unless an earlier run in this sandbox has."""
        self.user, self.sandbox = user, user.sandbox
        self.folder = self.sandbox.directory / "tmp" / title
        self._key, self._said = self.folder / "key", {}
        if not self.folder.exists():
            self.folder.mkdir()
            subprocess.run(["ssh-keygen", "-qted25519", "-N", "", "-f", self._key], check=True)
            keypair = {"name": title, "public_key": (self.folder / "key.pub").read_text()}
            cloud = self.sandbox.cloud(user.account)
            cloud.request("compute", "POST", "/os-keypairs", {"keypair": keypair})
            self.coe("cluster", "create", title, f"--keypair={title}", "--timeout=240", *options)
        self.cluster = user.cluster(title)

    def coe(self, *args):
        say(f"$ openstack coe {' '.join(args)}")
        return self.user.openstack("coe", *args)

    def kubectl(self, *args, check=True):
        config = self.folder / "config"
        if not config.exists():
            self.coe("cluster", "config", self.cluster.uuid, f"--dir={self.folder}")
        for _ in range(10):
            done = self.sandbox.run("kubectl", f"--kubeconfig={config}", *args)
            # An emulated API server can be too busy for kubectl's ten seconds.
            if not (done.returncode and "TLS handshake timeout" in done.stderr):
                break
        assert not (check and done.returncode), done.stderr
        return None if done.returncode else done.stdout

    def get(self, *args):
        return json.loads(self.kubectl("get", *args, "--output=json"))

    def guests(self, group=None):
        selector = f"{GROUP_UUID_LABEL}={self.cluster.nodegroup(group)['uuid']}" if group else ""
        machines = self.cluster.objects(kinds.MACHINE, selector)
        return [Guest(self.sandbox.directory, name(each)) for each in machines]

    def ssh(self, guest, script):
        done = guest.ssh("ubuntu", self._key, script)
        assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
        return done.stdout.strip()

    @contextlib.contextmanager
    def recording(self):
        """Gives the file of the requests that reach the router."""
        log = self.folder / "requests"
        command = self.guests()[0].beside(sys.executable, "-Sc", RECORDER)
        with log.open("w") as output, subprocess.Popen(command, stdout=output) as recorder:
            try:
                yield log
            finally:
                recorder.kill()

    def wait_until(self, what, check):
        """Shows the guests' consoles meanwhile. A check that fails an assertion is tried again."""
        say(f"Waiting until {what}")
        deadline, error = time.monotonic() + PATIENCE, None
        while time.monotonic() < deadline:
            try:
                if result := check():
                    return result
            except AssertionError as failed:
                error = failed
            for guest in self.guests():
                self._follow(guest)
            time.sleep(5)
        raise AssertionError(f"Never true: {what}\n{self.cluster.describe()}") from error

    def wait_for(self, status):
        def settled():
            row = self.cluster.show()
            self._show("Magnum", f"{row['status']}: {row['status_reason']}")
            return row["status"] == status or row["status"].endswith("_FAILED")

        self.wait_until(f"the cluster is {status}", settled)
        assert self.cluster.show()["status"] == status, self.cluster.describe()

    def _follow(self, guest):
        if not guest.console.exists():
            return
        console = re.sub(r"\x1b[^a-zA-Z]*.|[^\n -~]", "", guest.console.read_text(errors="replace"))
        tail = "\n".join(console.splitlines()[-40:])
        ended = guest.folder.exists() and not guest.runs() and "terminating on signal" not in tail
        assert not (ended or "Failed to run module scripts_user" in console), (
            f"{guest.name}\n{tail}"
        )
        self._show(guest.name, tail.strip().rpartition("\n")[2][:120])

    def _show(self, source, text):
        if text and self._said.get(source) != text:
            self._said[source] = text
            say(f"{source}: {text}")
