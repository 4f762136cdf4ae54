"""Which processes make up the real cloud, what each needs, and when it is ready."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from magnum_capi.sandbox import accounts, login, loopback
from magnum_capi.sandbox.accounts import Account
from magnum_capi.sandbox.cloud.nova import ZONES
from magnum_capi.sandbox.cloud_client import CloudClient
from magnum_capi.sandbox.folder import Settings
from magnum_capi.sandbox.processes import Processes
from magnum_capi.sandbox.real_cloud import contents, databases, programs
from magnum_capi.sandbox.real_cloud.config import Config
from magnum_capi.sandbox.services import Command, Service

BASE = ("keystone", "mysqld", "rabbitmq")
TENANTS = (accounts.TENANT, accounts.COLLEAGUE, accounts.OUTSIDER)


class RealCloud:
    def __init__(self, directory: Path, settings: Settings, processes: Processes) -> None:
        """Installs and migrates what the cache lacks, and writes the services' files."""
        self._settings, self._processes = settings, processes
        self._config = config = Config(directory, programs.install(), settings)
        self._operator = self._client(accounts.CLOUD)
        config.write()
        programs.copy_plugins(directory / "plugins")
        databases.copy_to(config, settings, processes)
        self._env = {
            "PYTHONPATH": str(directory / "plugins"),
            "PYTHONUNBUFFERED": "1",
            # Barbican takes no option for its file, and looks here.
            "HOME": str(directory),
            **{
                f"OS_{project}_CONFIG_DIR": str(directory)
                for project in ("GLANCE", "NEUTRON", "NOVA", "PLACEMENT")
            },
            "OS_NEUTRON_CONFIG_FILES": "neutron.conf",
            # Nova takes the first for its paste file.
            "OS_NOVA_CONFIG_FILES": f"{config.etc_file('nova')};nova.conf",
        }

    def services(self) -> list[Service]:
        config = self._config
        # Barbican's own module looks for this file in /etc alone.
        barbican = f"config:{config.etc_file('barbican', 'barbican-api-paste.ini')}"
        return [
            config.mysql.service(self._processes),
            *config.rabbitmq.services(self._processes),
            self._api("placement", "placement.wsgi.api"),
            self._api("glance", "glance.wsgi.api", contents.add_images),
            self._api("neutron", "neutron.wsgi.api", self._add_networks),
            self._api("nova", "nova.wsgi.osapi_compute", self._add_flavors),
            self._api("cinder", "cinder.wsgi.api", contents.add_volume_types),
            self._api("octavia", "octavia.wsgi.api", contents.add_balancer_flavors),
            self._api("barbican", barbican),
            self._worker("nova-conductor", partial(self._nova_lists, "nova-conductor")),
            self._worker("nova-scheduler", partial(self._nova_lists, "nova-scheduler")),
            *map(self._compute, ZONES),
            self._worker("cinder-scheduler", partial(self._cinder_lists, "cinder-scheduler")),
            self._worker("cinder-volume", partial(self._cinder_lists, "cinder-volume")),
            Service(
                self._processes,
                "octavia-worker",
                self._octavia_worker,
                # It has no endpoint, and no service lists it.
                lambda: "Starting V2 consumer" in self._processes.log("octavia-worker").read_text(),
                needs=("neutron-api",),
                env=self._env,
            ),
        ]

    def _api(
        self, project: str, application: str, furnish: Callable[[CloudClient], object] = id
    ) -> Service:
        port = self._settings.ports[project]
        command = [self._program("python"), "-m", "sandbox_wsgi", application, str(port)]
        if project in ("cinder", "octavia"):
            command += ["--config-file", self._config.path(project)]
        return Service(
            self._processes,
            f"{project}-api",
            lambda: command,
            partial(loopback.listens, port),
            needs=BASE,
            env=self._env,
            furnish=partial(furnish, self._operator),
        )

    def _worker(self, program: str, ready: Callable[[], bool]) -> Service:
        project = program.partition("-")[0]
        command = [self._program(program), "--config-file", self._config.path(project)]
        needs = (f"{project}-api", "placement-api")
        return Service(self._processes, program, lambda: command, ready, needs, self._env)

    def _compute(self, zone: str) -> Service:
        host = f"compute-{zone.lower()}"
        config = self._config.write_compute(host)
        return Service(
            self._processes,
            f"nova-{host}",
            lambda: [self._program("nova-compute"), "--config-file", config],
            partial(self._has_hypervisor, host),
            needs=("nova-conductor",),
            env=self._env,
            furnish=partial(contents.add_zone, self._operator, zone, host),
        )

    def _octavia_worker(self) -> Command:
        [network] = self._operator.listed("network", f"name={contents.BALANCER_NETWORK}")
        files = (self._config.path("octavia"), self._config.write_octavia_worker(network["id"]))
        return [self._program("octavia-worker"), *(f"--config-file={file}" for file in files)]

    def _add_networks(self, operator: CloudClient) -> None:
        contents.add_networks(operator)
        for account in {account.project: account for account in TENANTS}.values():
            contents.add_project_networks(self._client(account))

    def _add_flavors(self, operator: CloudClient) -> None:
        contents.add_flavors(operator)
        for account in (*TENANTS, accounts.ADMIN):
            contents.add_keypair(self._client(account))

    def _nova_lists(self, program: str) -> bool:
        found = self._operator.request("compute", "GET", f"/os-services?binary={program}")
        return bool(found["services"])

    def _cinder_lists(self, program: str) -> bool:
        found = self._operator.request("block-storage", "GET", f"/os-services?binary={program}")
        return bool(found["services"])

    def _has_hypervisor(self, host: str) -> bool:
        """Nova lists one only after the scheduler has mapped it to its cell."""
        found = self._operator.request("compute", "GET", "/os-hypervisors/detail")["hypervisors"]
        return any(each["service"]["host"] == host for each in found)

    def _client(self, account: Account) -> CloudClient:
        return CloudClient(self._settings.endpoints, login.session(self._settings, account))

    def _program(self, name: str) -> str | Path:
        return self._config.prefix / "bin" / name
