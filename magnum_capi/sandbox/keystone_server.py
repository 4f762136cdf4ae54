"""The real Keystone, with the sandbox's accounts and catalog: ``python -m ... FOLDER``."""

import sys
import uuid
from pathlib import Path

import keystone.server
from cryptography.fernet import Fernet
from keystone.common import provider_api, sql
from keystone.common.sql import upgrades
from keystone.server.flask import application, core

from magnum_capi.sandbox import accounts, config_files, serving
from magnum_capi.sandbox.folder import Settings, write_private

PROVIDERS = provider_api.ProviderAPIs


def main(directory: Path) -> None:
    settings = Settings.read(directory)
    config = directory / "keystone" / "keystone.conf"
    config_files.write_keystone(config, settings)
    for repository in config_files.KEY_REPOSITORIES:
        for index in "01":
            write_private(config.parent / repository / index, Fernet.generate_key().decode())
    keystone.server.configure(config_files=[str(config)])
    # Without them, a deleted user's credentials leave rows that later ones collide with.
    sql.enable_sqlite_foreign_key()
    upgrades.offline_sync_database_to_version()
    serving.serialize_transactions()
    _, app = keystone.server.setup_backends(
        startup_application_fn=lambda: application.application_factory("public")
    )
    _create_accounts(settings.password)
    _create_catalog(settings)
    # Keystone's middleware keeps the caller's token on itself, so threads would swap callers.
    serving.serve(serving.one_at_a_time(core.setup_app_middleware(app)), settings.keystone_port)


def _create_accounts(password: str) -> None:
    trustees = uuid.uuid4().hex
    for domain, name in ((accounts.DOMAIN, "Default"), (trustees, accounts.TRUSTEE_DOMAIN)):
        PROVIDERS.resource_api.create_domain(domain, {"id": domain, "name": name, "enabled": True})
    roles = {name: uuid.uuid4().hex for name in accounts.ROLES}
    for name, role in roles.items():
        PROVIDERS.role_api.create_role(role, {"id": role, "name": name})
    for prior, implied in accounts.IMPLIED_ROLES.items():
        PROVIDERS.role_api.create_implied_role(roles[prior], roles[implied])
    common = {"domain_id": accounts.DOMAIN, "enabled": True}
    projects = {account.project: uuid.uuid4().hex for account in accounts.ACCOUNTS}
    for name, project in projects.items():
        PROVIDERS.resource_api.create_project(project, {"id": project, "name": name, **common})
    users = {}
    for account in accounts.ACCOUNTS:
        user = {"name": account.user, "password": password, **common}
        users[account] = PROVIDERS.identity_api.create_user(user)["id"]
        for name in account.roles:
            PROVIDERS.assignment_api.add_role_to_user_and_project(
                users[account], projects[account.project], roles[name]
            )
    PROVIDERS.assignment_api.create_grant(
        roles["admin"], user_id=users[accounts.MAGNUM], domain_id=trustees
    )


def _create_catalog(settings: Settings) -> None:
    urls = {
        "identity": settings.keystone_url,
        "container-infra": settings.magnum_url,
        **settings.endpoints,
    }
    PROVIDERS.catalog_api.create_region({"id": accounts.REGION})
    for kind, url in urls.items():
        service = uuid.uuid4().hex
        PROVIDERS.catalog_api.create_service(
            service, {"id": service, "name": kind, "type": kind, "enabled": True}
        )
        for interface in ("public", "internal", "admin"):
            endpoint = {
                "id": uuid.uuid4().hex,
                "service_id": service,
                "region_id": accounts.REGION,
                "interface": interface,
                "url": url,
                "enabled": True,
            }
            PROVIDERS.catalog_api.create_endpoint(endpoint["id"], endpoint)


if __name__ == "__main__":
    # Keystone parses whatever is left of the command line.
    main(Path(sys.argv.pop()))
