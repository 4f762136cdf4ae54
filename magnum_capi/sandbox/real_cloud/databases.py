"""The services' databases. They are migrated once, and each sandbox gets a copy."""

import logging
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from magnum_capi.sandbox import cache, services
from magnum_capi.sandbox.folder import Settings
from magnum_capi.sandbox.processes import Processes, local_environment
from magnum_capi.sandbox.real_cloud import programs
from magnum_capi.sandbox.real_cloud.config import Config

LOG = logging.getLogger(__name__)

DATABASES = (
    *("barbican", "cinder", "glance", "neutron", "octavia", "placement"),
    *("nova", "nova_api", "nova_cell0"),
)
# Nova fills these in from its configuration, so they hold for any port and password.
CELL_DATABASE = "{scheme}://{username}:{password}@{hostname}:{port}/%s?{query}"
CELL_BROKER = "{scheme}://{username}:{password}@{hostname}:{port}/"
# By configuration file.
MIGRATIONS = {
    "neutron": ["neutron-db-manage upgrade heads"],
    "nova": [
        "nova-manage api_db sync",
        f"nova-manage cell_v2 map_cell0 --database_connection {CELL_DATABASE % 'nova_cell0'}",
        f"nova-manage cell_v2 create_cell --name cell1 --transport-url {CELL_BROKER} "
        f"--database_connection {CELL_DATABASE % 'nova'}",
        "nova-manage db sync",
    ],
    "octavia": ["octavia-db-manage upgrade head"],
    "cinder": ["cinder-manage db sync"],
    "glance-api": ["glance-manage db sync"],
    "barbican": ["barbican-manage db upgrade"],
    "placement": ["placement-manage db sync"],
}
AT_ONCE = 3


def copy_to(config: Config, settings: Settings, processes: Processes) -> None:
    fill = partial(_migrate, config.prefix, settings, processes)
    migrated = cache.entry(f"{config.prefix.name}/databases", fill)
    shutil.copytree(migrated / "mysql", config.mysql.data)


def _migrate(prefix: Path, settings: Settings, processes: Processes, directory: Path) -> None:
    config = Config(directory / "work", prefix, settings)
    config.write()
    config.mysql.initialize()
    server = config.mysql.service(processes, DATABASES)

    # Barbican looks for its file in the home folder.
    env = {**local_environment(), "HOME": str(config.directory)}

    def migrate(name: str) -> None:
        for program, *arguments in map(str.split, MIGRATIONS[name]):
            options = [f"--config-file={config.path(name)}", *arguments]
            programs.run([prefix / "bin" / program, *options], env)
        LOG.info("Migrated the database of %s (once)", name.removesuffix("-api"))

    services.start_all([server])
    pool = ThreadPoolExecutor(AT_ONCE)
    try:
        list(pool.map(migrate, MIGRATIONS))
    finally:
        pool.shutdown(cancel_futures=True)
    server.stop(grace_period=120)
    config.mysql.data.rename(directory / "mysql")
    shutil.rmtree(config.directory)
