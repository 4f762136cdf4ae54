"""MySQL and RabbitMQ, each in a folder of its own."""

import secrets
import sysconfig
from pathlib import Path

import sqlalchemy as sa

from magnum_capi.sandbox import loopback
from magnum_capi.sandbox.folder import write_private
from magnum_capi.sandbox.processes import Processes
from magnum_capi.sandbox.real_cloud import mysql, programs, rabbitmq
from magnum_capi.sandbox.services import start_all

SCRIPTS = Path(sysconfig.get_path("scripts"))


class MySQL:
    def __init__(self, directory):
        self._directory = directory
        self.processes = Processes(directory)
        self._server = mysql.MySQL(directory / "data", loopback.free_port(), secrets.token_hex(16))

    def start(self):
        self._server.initialize()
        start_all([self._server.service(self.processes)])

    def magnum_database(self, name):
        """The URL of a new database, with the schema that Magnum's migrations make."""
        with sa.create_engine(self._server.url(""), poolclass=sa.NullPool).connect() as connection:
            connection.exec_driver_sql(f"CREATE DATABASE {name}")
        config = self._directory / f"{name}.conf"
        write_private(config, f"[database]\nconnection = {self._server.url(name)}\n")
        programs.run([SCRIPTS / "magnum-db-manage", "--config-file", config, "upgrade"])
        return self._server.url(name)


class RabbitMQ:
    def __init__(self, directory):
        self.processes = Processes(directory)
        self._server = rabbitmq.RabbitMQ(directory, loopback.free_port(), secrets.token_hex(16))
        self.url = self._server.url

    def start(self):
        start_all(self._server.services(self.processes))
