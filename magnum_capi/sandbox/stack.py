"""The whole sandbox: starts its parts in parallel, and hands out ways to talk to them."""

import dataclasses
import logging
import os
import shutil
import subprocess
import sysconfig
from collections.abc import Iterable, Mapping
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
from magnum_capi.sandbox.cloud_client import CloudClient
from magnum_capi.sandbox.errors import SandboxError
from magnum_capi.sandbox.folder import Settings
from magnum_capi.sandbox.guests import host, image
from magnum_capi.sandbox.magnum_client import MagnumClient
from magnum_capi.sandbox.management import ManagementCluster
from magnum_capi.sandbox.options import Options
from magnum_capi.sandbox.processes import Processes, local_environment
from magnum_capi.sandbox.real_cloud.deployment import RealCloud
from magnum_capi.sandbox.services import Service, module, start_all

LOG = logging.getLogger(__name__)

TEMPLATES = {f"k8s-{minor}": f"ubuntu-k8s-{minor}" for minor in ("1.33", "1.34", "1.35", "1.36")}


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
        if options.guests:
            _prepare_guests(options)
        definitions = (
            crds.load(options.crds, options.every_version) if options.crds else crds.permissive()
        )
        folder.create(self.directory)
        with cache.locked(self.directory / "sandbox.lock"):
            if folder.holds_sandbox(self.directory) and self.processes.running():
                raise InvalidInput(
                    f"A sandbox is running in {self.directory}. "
                    f"End it with: magnum-capi sandbox down --dir {self.directory}"
                )
            folder.clear(self.directory)
            settings = Settings(
                options.status_interval,
                options.health_interval,
                {**options.config},
                options.real_cloud,
            )
            settings.write(self.directory)
            try:
                LOG.info("Starting the sandbox in %s", self.directory)
                start_all(
                    [
                        *self.cloud_services(),
                        *self.magnum_services(),
                        *self.management.services(definitions),
                        self._controllers(options),
                    ]
                )
                self._write_environment()
                self._create_templates()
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

    def restart(self, changes: Mapping[str, str], dropped: Iterable[str] = ()) -> dict[str, str]:
        """Restarts Magnum with these options over the earlier ones, and returns all in force.

        If Magnum does not start with them, it gets the earlier ones back.
        """
        config_files.check_overrides(changes)
        if not (folder.holds_sandbox(self.directory) and self.processes.pid("keystone")):
            raise InvalidInput(
                f"No sandbox runs in {self.directory}. "
                f"Start one with: magnum-capi sandbox up --dir {self.directory}"
            )
        with cache.locked(self.directory / "sandbox.lock"):
            earlier = self.settings.config
            if unknown := sorted(set(dropped) - earlier.keys()):
                given = ", ".join(sorted(earlier)) or "none"
                raise InvalidInput(f"--unset: {unknown[0]} was not set. Options set: {given}.")
            kept = {name: value for name, value in earlier.items() if name not in dropped}
            try:
                self.restart_magnum({**kept, **changes})
            except SandboxError as error:
                self.restart_magnum(earlier)
                raise SandboxError(
                    f"{error}\nMagnum runs again with its earlier options."
                ) from error
        return self.settings.config

    def restart_magnum(self, config: Mapping[str, str] | None = None) -> None:
        """Kills Magnum if it runs, and starts it. ``config`` replaces the earlier overrides."""
        if config is not None:
            config_files.check_overrides(config)
            dataclasses.replace(self.settings, config={**config}).write(self.directory)
        services = self.magnum_services()
        for service in services:
            service.stop()
        start_all(services)

    def stop_magnum(self) -> None:
        self.processes.stop("magnum", grace_period=0)

    def session(self, account: Account = accounts.TENANT) -> Session:
        return login.session(self.settings, account)

    def magnum(self, account: Account = accounts.TENANT) -> MagnumClient:
        return MagnumClient(self.settings.magnum_url, self.session(account))

    def cloud(self, account: Account = accounts.TENANT) -> CloudClient:
        return CloudClient(self.settings.endpoints, self.session(account))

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

    def cloud_services(self) -> list[Service]:
        """Keystone, and the rest of the cloud."""
        settings = self.settings
        keystone = self._server("keystone", settings.keystone_url)
        if not settings.real_cloud:
            return [keystone, self._server("cloud", f"{settings.cloud_url}/image/")]
        cloud = RealCloud(self.directory / "openstack", settings, self.processes)
        return [keystone, *cloud.services()]

    def magnum_services(self) -> list[Service]:
        settings = self.settings
        config_files.write_magnum(self.magnum_conf, settings, self.management.driver_kubeconfig)
        return [self._server("magnum", settings.magnum_url)]

    def _server(self, name: str, url: str) -> Service:
        command = partial(module, f"magnum_capi.sandbox.{name}_server", self.directory)
        return Service(self.processes, name, command, partial(loopback.answers, url))

    def _controllers(self, options: Options) -> Service:
        """Whatever acts on the objects that the driver writes."""
        state = self.directory / "controllers"
        state.mkdir(mode=0o700)
        if options.upstream:
            options.upstream.write(state)
            command = module("magnum_capi.sandbox.real", self.directory, state)
        elif options.guests:
            command = module("magnum_capi.sandbox.guests", self.directory, state)
        else:
            kubeconfig = self.management.kubeconfig("controllers")
            command = module(
                "magnum_capi.sandbox.controllers", "--kubeconfig", kubeconfig, "--dir", state
            )
        ready = (state / "ready").exists
        return Service(self.processes, "controllers", lambda: command, ready, ("kube-apiserver",))

    def _create_templates(self) -> None:
        admin = self.magnum(accounts.ADMIN)
        for name, image_name in TEMPLATES.items():
            try:
                admin.create_template(name, image_name, public=True)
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
            script = login.script(
                self.settings, account, kubeconfig, self._programs, self.magnum_conf
            )
            folder.write_private(path, script)


def _prepare_guests(options: Options) -> None:
    if options.upstream or options.real_cloud:
        raise InvalidInput("--guests works only with the simulated cloud and controllers.")
    host.check()
    if host.kvm_boots(image.build(binaries.KUBERNETES).kernel):
        LOG.info("Guests run under KVM.")
    else:
        LOG.info("KVM boots no kernel here, so guests are emulated. Each takes minutes to start.")
