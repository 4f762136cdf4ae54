"""The sandbox, with Magnum's own commands in place of its one embedded process."""

import os
import signal
from dataclasses import replace

import psutil
import sqlalchemy as sa

from magnum_capi.sandbox.folder import write_private
from magnum_capi.sandbox.services import Service
from magnum_capi.sandbox.stack import Sandbox
from tests.production.servers import SCRIPTS
from tests.support.logs import Tail

CONDUCTORS = ("conductor-1", "conductor-2")
WORKERS = 2


class Deployment(Sandbox):
    def select(self, query, **values):
        """Straight from the database: magnum-api forks for each request, which is slow to poll."""
        url = self.settings.config["database.connection"]
        with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
            return connection.execute(sa.text(query), values).all()

    def log(self, name, from_start=False):
        return Tail(self.processes.log(name), from_start)

    def workers(self, conductor):
        children = psutil.Process(self.processes.pid(conductor)).children()
        return [child for child in children if child.status() != psutil.STATUS_ZOMBIE]

    def kill(self, conductor):
        """SIGKILL for the conductor and its workers, which form one process group."""
        os.killpg(self.processes.pid(conductor), signal.SIGKILL)
        self.processes.stop(conductor)

    def start_conductor(self, name):
        self._conductor(name).start()

    def wait_for_conductor(self, name):
        self._conductor(name).wait()

    def magnum_services(self):
        [embedded] = super().magnum_services()
        stock = [SCRIPTS / "magnum-api", "--config-file", self.magnum_conf]
        return [replace(embedded, command=lambda: stock), *map(self._conductor, CONDUCTORS)]

    def _conductor(self, name):
        own = self.directory / "magnum" / f"{name}.conf"
        write_private(own, f"[DEFAULT]\nhost = {name}\n[conductor]\nworkers = {WORKERS}\n")
        files = ("--config-file", self.magnum_conf, "--config-file", own)
        return Service(
            self.processes,
            name,
            lambda: [SCRIPTS / "magnum-conductor", *files],
            lambda: self.processes.pid(name) and len(self.workers(name)) >= WORKERS,
        )
