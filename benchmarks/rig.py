"""Starts the servers and the conductors, and ends them whatever happens."""

import contextlib
import subprocess
import sys
import time

from benchmarks import peers
from benchmarks.conductor import ROOT, BenchmarkError, Conductor
from magnum_capi.sandbox import config_files, crds, folder
from magnum_capi.sandbox.management import ManagementCluster
from magnum_capi.sandbox.services import start_all
from magnum_capi.sandbox.stack import Sandbox

FIRST_RELEASE = "9274942"


def say(text):
    print(time.strftime("%H:%M:%S"), text, file=sys.stderr, flush=True)


class Rig(contextlib.ExitStack):
    """The sandbox without its Magnum and its controllers: the benchmark plays both."""

    def __init__(self, directory):
        super().__init__()
        self.directory = directory
        self.sandbox = Sandbox(directory / "sandbox")
        self.peers_kube = ManagementCluster(directory / "peers")

    def start(self, crds_folder, *, collects_garbage=False):
        sandbox, settings = self.sandbox, folder.Settings(10, 60, {})
        folder.create(sandbox.directory)
        settings.write(sandbox.directory)
        self.callback(sandbox.down)
        start_all(sandbox.cloud_services())
        sandbox.management.start(crds.load(crds_folder) if crds_folder else crds.permissive())
        kubeconfig = sandbox.management.driver_kubeconfig
        config_files.write_magnum(sandbox.magnum_conf, settings, kubeconfig)
        if not collects_garbage:  # It would watch every copy of a cluster.
            sandbox.processes.stop("kube-controller-manager")

    def start_peers_kube(self):
        self.callback(self.peers_kube.stop)
        self.peers_kube.start(list(peers.definitions()))

    def first_release(self):
        """A folder with the package as it was first released."""
        folder = self.directory / "first-release"
        command = ["git", "-C", ROOT, "archive", FIRST_RELEASE, "magnum_capi"]
        archive = subprocess.run(command, capture_output=True)
        if archive.returncode:
            raise BenchmarkError(f"The clone needs commit {FIRST_RELEASE}: git fetch --unshallow")
        folder.mkdir()
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        return str(folder)

    def conductor(self, name, driver, **options):
        conductor = Conductor(self.directory / name, self.sandbox, driver, **options)
        return self.enter_context(conductor)
