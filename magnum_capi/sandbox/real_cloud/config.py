"""The configuration files of OpenStack's services."""

import secrets
from pathlib import Path

from cryptography.fernet import Fernet

from magnum_capi.sandbox import accounts
from magnum_capi.sandbox.cloud.api import fixed_id
from magnum_capi.sandbox.config_files import Sections, service_login, write_ini
from magnum_capi.sandbox.controllers import pki
from magnum_capi.sandbox.folder import Settings, write_private
from magnum_capi.sandbox.loopback import HOST
from magnum_capi.sandbox.real_cloud.mysql import MySQL
from magnum_capi.sandbox.real_cloud.rabbitmq import RabbitMQ

AMPHORA = "amphora"
AMPHORA_FLAVOR_ID = fixed_id("flavor", AMPHORA)
# Nova has three zones and Cinder only this one, as on many clouds.
VOLUME_ZONE = "nova"
UNLIMITED = -1


class Config:
    """Writes into ``directory``, for the programs in ``prefix``."""

    def __init__(self, directory: Path, prefix: Path, settings: Settings) -> None:
        self.directory, self.prefix, self._settings = directory, prefix, settings
        self.mysql = MySQL(directory / "mysql", settings.ports["mysql"], settings.password)
        self.rabbitmq = RabbitMQ(
            directory / "rabbitmq", settings.ports["rabbitmq"], settings.password
        )
        self._login = {
            **service_login(settings, accounts.CLOUD),
            "region_name": accounts.REGION,
        }

    def path(self, name: str) -> Path:
        return self.directory / f"{name}.conf"

    def etc_file(self, project: str, name: str = "api-paste.ini") -> Path:
        return self.prefix / "etc" / project / name

    def write(self) -> None:
        """What the APIs, their workers and their migrations read."""
        self._write("placement", {"placement_database": self._database("placement")})
        self._write("nova", self._nova(), self._databases("nova", api_database="nova_api"))
        for name, sections in {
            "glance-api": self._glance(),
            "neutron": self._neutron(),
            "cinder": self._cinder(),
            "octavia": self._octavia(),
            "barbican": self._barbican(),
        }.items():
            self._write(name, sections, self._databases(name.removesuffix("-api")))

    def write_compute(self, host: str) -> Path:
        """nova-compute refuses a configuration that names a database."""
        own = {"host": host, "compute_driver": "fake.FakeDriverWithoutFakeNodes"}
        return self._write(host, self._nova(), {"DEFAULT": {**own}})

    def write_octavia_worker(self, management_network: str) -> Path:
        """A second file, since Neutron chooses the network's ID."""
        path = self.path("octavia-worker")
        write_ini(path, {"controller_worker": {"amp_boot_network_list": management_network}})
        return path

    def _write(self, name: str, *layers: Sections) -> Path:
        state = self.directory / name
        state.mkdir(mode=0o700, parents=True, exist_ok=True)
        sections: Sections = {
            "DEFAULT": {
                "host": "sandbox",
                "my_ip": HOST,
                "state_path": state,
                "transport_url": self.rabbitmq.url,
                "log_options": False,
                "rpc_response_timeout": 180,
            },
            "keystone_authtoken": {
                **self._login,
                "www_authenticate_uri": self._settings.keystone_url,
                "service_token_roles_required": True,
            },
            "oslo_concurrency": {"lock_path": state},
            "oslo_messaging_notifications": {"driver": "noop"},
        }
        for layer in layers:
            for section, options in layer.items():
                sections[section] = {**sections.get(section, {}), **options}
        write_ini(self.path(name), sections)
        return self.path(name)

    def _database(self, name: str) -> dict[str, object]:
        return {"connection": self.mysql.url(name)}

    def _databases(self, database: str, **others: str) -> Sections:
        names = {"database": database, **others}
        return {section: self._database(name) for section, name in names.items()}

    def _glance(self) -> Sections:
        state = self.directory / "glance-api"
        stores = ("file", "os_glance_staging_store", "os_glance_tasks_store")
        return {
            "DEFAULT": {"enabled_backends": "file:file"},
            "glance_store": {"default_backend": "file"},
            **{store: {"filesystem_store_datadir": state / store} for store in stores},
            "paste_deploy": {
                "flavor": "keystone",
                "config_file": self.etc_file("glance", "glance-api-paste.ini"),
            },
        }

    def _nova(self) -> Sections:
        limits = ("instances", "cores", "ram", "server_groups", "server_group_members")
        gpu = '{"name": "a100", "vendor_id": "10de", "product_id": "20f1"}'
        return {
            "DEFAULT": {
                "concurrency_backend": "threading",
                # The fake hypervisor would never hear from an agent.
                "vif_plugging_timeout": 0,
            },
            "conductor": {"workers": 1},
            "scheduler": {"workers": 1, "discover_hosts_in_cells_interval": 2},
            "pci": {"alias": gpu},
            "quota": dict.fromkeys(limits, UNLIMITED),
            "vnc": {"enabled": False},
            "service_user": {**self._login, "send_service_user_token": True},
            **{client: {**self._login} for client in ("placement", "neutron", "cinder")},
        }

    def _neutron(self) -> Sections:
        limits = ("network", "subnet", "port", "router", "floatingip", "security_group")
        return {
            "DEFAULT": {
                "api_paste_config": self.etc_file("neutron"),
                "core_plugin": "ml2",
                "service_plugins": "router",
                "dhcp_agent_notification": False,
                "notify_nova_on_port_status_changes": False,
                "notify_nova_on_port_data_changes": False,
            },
            "ml2": {
                "type_drivers": "vxlan",
                "project_network_types": "vxlan",
                "mechanism_drivers": "sandbox",
                "extension_drivers": "port_security",
            },
            "ml2_type_vxlan": {"vni_ranges": "1:1000"},
            "quotas": {f"quota_{each}": UNLIMITED for each in (*limits, "security_group_rule")},
        }

    def _cinder(self) -> Sections:
        return {
            "DEFAULT": {
                "api_paste_config": self.etc_file("cinder"),
                # Without this file Cinder ignores a filter by name, and CAPO takes any volume.
                "resource_query_filters_file": self.etc_file("cinder", "resource_filters.json"),
                "enabled_backends": "fake",
                "storage_availability_zone": VOLUME_ZONE,
                "quota_volumes": UNLIMITED,
                "quota_gigabytes": UNLIMITED,
            },
            "fake": {"volume_driver": "sandbox_cinder.Driver", "target_helper": "fake"},
            "nova": {**self._login},
            "service_user": {**self._login, "send_service_user_token": True},
        }

    def _octavia(self) -> Sections:
        authority = pki.authority()
        certificate, key = (self.directory / f"amphora-ca.{end}" for end in ("crt", "key"))
        write_private(certificate, authority.certificate.decode())
        write_private(key, authority.key.decode())
        return {
            "api_settings": {"enabled_provider_drivers": "amphora:Amphorae that run nothing"},
            "certificates": {
                "ca_certificate": certificate,
                "ca_private_key": key,
                "server_certs_key_passphrase": secrets.token_hex(16),
            },
            "controller_worker": {
                "amphora_driver": "amphora_noop_driver",
                "compute_driver": "compute_nova_driver",
                "image_driver": "image_glance_driver",
                "network_driver": "allowed_address_pairs_driver",
                "amp_flavor_id": AMPHORA_FLAVOR_ID,
                "amp_image_tag": AMPHORA,
                "amp_active_wait_sec": 1,
                "amp_active_retries": 300,
                "client_ca": certificate,
            },
            "oslo_messaging": {"topic": "octavia_prov"},
            "neutron": {**self._login},
            "service_auth": {**self._login},
        }

    def _barbican(self) -> Sections:
        return {
            "DEFAULT": {"host_href": self._settings.endpoints["key-manager"]},
            "simple_crypto_plugin": {"kek": Fernet.generate_key().decode()},
        }
