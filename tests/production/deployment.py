"""The sandbox, with Magnum's own commands in place of its one embedded process."""

import os
import signal

import psutil
import sqlalchemy as sa

from magnum_capi.sandbox import config_files
from magnum_capi.sandbox.folder import write_private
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
        own = self.directory / "magnum" / f"{name}.conf"
        write_private(own, f"[DEFAULT]\nhost = {name}\n[conductor]\nworkers = {WORKERS}\n")
        files = ("--config-file", self.magnum_conf, "--config-file", own)
        self.processes.start(name, [SCRIPTS / "magnum-conductor", *files])

    def wait_for_conductor(self, name):
        self.processes.wait_until(name, lambda: len(self.workers(name)) >= WORKERS)

    def _start_magnum(self):
        kubeconfig = self.management.driver_kubeconfig
        config_files.write_magnum(self.magnum_conf, self.settings, kubeconfig)
        self.processes.start("magnum", [SCRIPTS / "magnum-api", "--config-file", self.magnum_conf])
        for name in CONDUCTORS:
            self.start_conductor(name)

    def _create_templates(self):
        # magnum-api reaches the database through a conductor.
        for name in CONDUCTORS:
            self.wait_for_conductor(name)
        super()._create_templates()
