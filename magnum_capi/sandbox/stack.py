"""The whole sandbox: starts its parts in parallel, and hands out ways to talk to them."""

import dataclasses
import logging
import os
import shutil
import subprocess
import sysconfig
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from keystoneauth1.session import Session

from magnum_capi.errors import InvalidInput
from magnum_capi.sandbox import (
    accounts,
    binaries,
    cache,
    config_files,
    crds,
    folder,
    login,
    loopback,
)
from magnum_capi.sandbox.accounts import Account
from magnum_capi.sandbox.folder import Settings
from magnum_capi.sandbox.magnum_client import MagnumClient
from magnum_capi.sandbox.management import ManagementCluster
from magnum_capi.sandbox.options import Options
from magnum_capi.sandbox.processes import Processes, SandboxError, local_environment

LOG = logging.getLogger(__name__)

TEMPLATES = {f"k8s-{minor}": f"ubuntu-k8s-{minor}" for minor in ("1.33", "1.34", "1.36")}


class Sandbox:
    """Keeps all its state in the folder, so any process can pick up a running one."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory.resolve()
        self.management = ManagementCluster(self.directory)
        self.processes = Processes(self.directory)
        self.magnum_conf = self.directory / "magnum.conf"
        self.env_script = self.directory / "env.sh"
        self._programs = self.directory / "bin"

    @property
    def settings(self) -> Settings:
        return Settings.read(self.directory)

    def up(self, options: Options) -> None:
        """Returns once everything is ready. A failure or an interrupt leaves nothing running."""
        config_files.check_overrides(options.config)
        definitions = crds.load(options.crds) if options.crds else crds.permissive()
        folder.create(self.directory)
        with cache.locked(self.directory / "sandbox.lock"):
            if folder.holds_sandbox(self.directory) and self.processes.running():
                raise InvalidInput(
                    f"A sandbox is running in {self.directory}. "
                    f"End it with: magnum-capi sandbox down --dir {self.directory}"
                )
            folder.clear(self.directory)
            settings = Settings(
                options.status_interval, options.health_interval, {**options.config}
            )
            settings.write(self.directory)
            try:
                LOG.info("Starting Keystone, Magnum and the simulated cloud")
                self._start_server("keystone")
                self._start_server("cloud")
                self._start_magnum()
                LOG.info("Starting the management cluster")
                self.management.start(definitions)
                self._start_controllers(options)
                self._write_environment()
                self._wait_for("keystone", settings.keystone_url)
                self._wait_for("cloud", f"{settings.cloud_url}/image/")
                self._wait_for("magnum", settings.magnum_url)
                self._create_templates()
                self._wait_for_controllers()
            except BaseException:
                self.processes.stop_all()
                raise

    def down(self) -> list[str]:
        """Ends the sandbox's processes and returns their names. The files stay."""
        if not folder.holds_sandbox(self.directory):
            return []
        with cache.locked(self.directory / "sandbox.lock"):
            running = self.processes.running()
            self.processes.stop_all()
        return running

    def restart_magnum(self, config: Mapping[str, str] | None = None) -> None:
        """Kills Magnum if it runs, and starts it. ``config`` replaces the earlier overrides."""
        if config is not None:
            config_files.check_overrides(config)
            dataclasses.replace(self.settings, config={**config}).write(self.directory)
        self.stop_magnum()
        self._start_magnum()
        self._wait_for("magnum", self.settings.magnum_url)

    def stop_magnum(self) -> None:
        self.processes.stop("magnum", grace_period=0)

    def session(self, account: Account = accounts.TENANT) -> Session:
        return login.session(self.settings, account)

    def magnum(self, account: Account = accounts.TENANT) -> MagnumClient:
        return MagnumClient(self.settings.magnum_url, self.session(account))

    def run(
        self, *argv: str, account: Account = accounts.TENANT
    ) -> subprocess.CompletedProcess[str]:
        """Runs a command, such as ``openstack`` or ``kubectl``, as after sourcing env.sh."""
        env = {
            "SHELL": "/bin/sh",  # `openstack coe cluster config` needs one.
            **local_environment(),
            **login.variables(self.settings, account, self.management.admin_kubeconfig),
            "PATH": os.pathsep.join([str(self._programs), *os.get_exec_path()]),
            "KUBECACHEDIR": str(self.directory / "tmp" / "kubectl"),
        }
        return subprocess.run(
            argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
        )

    def _start_controllers(self, options: Options) -> None:
        """Whatever acts on the objects that the driver writes."""
        LOG.info("Starting the %s controllers", "real" if options.supplies else "simulated")
        state = self.directory / "controllers"
        state.mkdir(mode=0o700)
        if options.supplies:
            folders = (self.directory, state, *dataclasses.astuple(options.supplies))
            self.processes.start_module("controllers", "magnum_capi.sandbox.real", *folders)
            return
        self.processes.start_module(
            "controllers",
            "magnum_capi.sandbox.controllers",
            *("--kubeconfig", self.management.kubeconfig("controllers")),
            *("--dir", state),
        )

    def _wait_for_controllers(self) -> None:
        self.processes.wait_until("controllers", (self.directory / "controllers" / "ready").exists)

    def _start_magnum(self) -> None:
        config_files.write_magnum(
            self.magnum_conf, self.settings, self.management.driver_kubeconfig
        )
        self._start_server("magnum")

    def _start_server(self, name: str) -> None:
        self.processes.start_module(name, f"magnum_capi.sandbox.{name}_server", self.directory)

    def _wait_for(self, name: str, url: str) -> None:
        self.processes.wait_until(name, partial(loopback.answers, url))

    def _create_templates(self) -> None:
        admin = self.magnum(accounts.ADMIN)
        for name, image in TEMPLATES.items():
            try:
                admin.create_template(name, image, public=True)
            except loopback.HttpError as error:
                raise self.processes.failure("magnum", f"refused a template ({error})") from error

    def _write_environment(self) -> None:
        self._programs.mkdir()
        (self._programs / "kubectl").symlink_to(binaries.find("kubectl"))
        scripts = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
        for program in ("openstack", "magnum-capi"):
            if not (found := shutil.which(program, path=scripts)):
                raise SandboxError(f"The command {program} is not installed.")
            (self._programs / program).symlink_to(Path(found).absolute())
        kubeconfig = self.management.admin_kubeconfig
        for path, account in (
            (self.env_script, accounts.TENANT),
            (self.directory / "admin-env.sh", accounts.ADMIN),
        ):
            script = login.script(self.settings, account, kubeconfig, self._programs)
            folder.write_private(path, script)
