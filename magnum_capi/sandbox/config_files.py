"""keystone.conf and magnum.conf."""

import re
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path

from magnum_capi.errors import InvalidInput
from magnum_capi.sandbox import accounts
from magnum_capi.sandbox.errors import SandboxError
from magnum_capi.sandbox.folder import Settings, write_private
from magnum_capi.sandbox.loopback import HOST
from magnum_capi.sandbox.serving import database_options

Sections = dict[str, dict[str, object]]

KEY_REPOSITORIES = ("fernet_tokens", "fernet_receipts", "credential")
LOG_FORMAT = "%(asctime)s.%(msecs)03d %(thread)d %(levelname)s %(name)s %(message)s"


def write_keystone(path: Path, settings: Settings) -> None:
    sections: Sections = {
        "DEFAULT": {"public_endpoint": settings.keystone_url.removesuffix("/v3")},
        "database": {**database_options(path.parent / "keystone.db")},
        "cache": {"enabled": True, "backend": "dogpile.cache.memory_pickle"},
        "identity": {"password_hash_rounds": 4},
        "token": {"expiration": 86400},
        "oslo_messaging_notifications": {"driver": "noop", "transport_url": "fake://"},
        **{section: {"key_repository": path.parent / section} for section in KEY_REPOSITORIES},
    }
    write_ini(path, sections)


def write_magnum(path: Path, settings: Settings, kubeconfig: Path) -> None:
    state = path.parent / "magnum"
    login = service_login(settings, accounts.MAGNUM)
    sections: Sections = {
        "DEFAULT": {
            "debug": True,
            "host": "sandbox",
            "transport_url": "fake://",
            "state_path": state,
            "logging_default_format_string": LOG_FORMAT,
            "logging_context_format_string": LOG_FORMAT,
            "logging_debug_format_suffix": "",
        },
        "api": {"host": HOST, "port": settings.magnum_port, "api_paste_config": _paste_config()},
        "certificates": {"cert_manager_type": "barbican" if settings.real_cloud else "x509keypair"},
        "cluster": {"temp_cache_dir": state / "certificates"},
        "cluster_template": {"kubernetes_allowed_network_drivers": "calico,cilium,flannel"},
        "database": {**database_options(state / "magnum.db")},
        "keystone_auth": {**login},
        "keystone_authtoken": {
            **login,
            "www_authenticate_uri": settings.keystone_url,
            "interface": "public",
        },
        "kubernetes": {"health_polling_interval": settings.health_interval},
        "oslo_messaging_notifications": {"driver": "noop"},
        "quotas": {"max_clusters_per_project": 1000},
        "trust": {
            "trustee_domain_name": accounts.TRUSTEE_DOMAIN,
            "trustee_domain_admin_name": accounts.MAGNUM.user,
            "trustee_domain_admin_domain_name": "Default",
            "trustee_domain_admin_password": settings.password,
        },
        "magnum_capi": {"kubeconfig": kubeconfig},
    }
    for name, value in settings.config.items():
        section, _, option = name.rpartition(".")
        sections.setdefault(section, {})[option] = value
    state.mkdir(mode=0o700, exist_ok=True)
    write_ini(path, sections)


def service_login(settings: Settings, account: accounts.Account) -> dict[str, object]:
    return {
        "auth_type": "password",
        "auth_url": settings.keystone_url,
        "username": account.user,
        "password": settings.password,
        "project_name": account.project,
        "user_domain_id": accounts.DOMAIN,
        "project_domain_id": accounts.DOMAIN,
    }


def check_overrides(config: Mapping[str, str]) -> None:
    for name, value in config.items():
        if not re.fullmatch(r"[\w.:-]+\.\w+", name):
            raise InvalidInput(f"{name!r} is not of the form section.option.")
        if "\n" in value:
            raise InvalidInput(f"The value of {name} must be one line.")


def _paste_config() -> Path:
    for file in metadata.files("magnum") or []:
        if file.name == "api-paste.ini":
            return Path(file.locate()).resolve()
    raise SandboxError("This installation of Magnum has no api-paste.ini. Install it from a wheel.")


def write_ini(path: Path, sections: Sections) -> None:
    text = "\n".join(
        f"[{section}]\n" + "".join(f"{name} = {value}\n" for name, value in options.items())
        for section, options in sections.items()
    )
    write_private(path, text)
