"""MySQL and RabbitMQ, from conda-forge's builds and on loopback alone."""

import os
import secrets
import socket
import subprocess
import sysconfig
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from magnum_capi.sandbox import binaries, loopback
from magnum_capi.sandbox.folder import write_private
from magnum_capi.sandbox.loopback import HOST
from magnum_capi.sandbox.processes import Processes

SCRIPTS = Path(sysconfig.get_path("scripts"))


class MySQL:
    def __init__(self, directory):
        self._directory = directory
        self.processes = Processes(directory)
        self._port, self._password = loopback.free_port(), secrets.token_hex(16)

    def start(self):
        mysqld = binaries.fetch("mysql-9", ["mysql-server 9.*"]) / "bin" / "mysqld"
        command = [mysqld, "--no-defaults", f"--datadir={self._directory / 'data'}"]
        if os.geteuid() == 0:
            command.append("--user=root")
        _run(*command, "--initialize-insecure")
        logins = self._directory / "logins.sql"
        write_private(
            logins,
            f"ALTER USER root@localhost IDENTIFIED BY '{secrets.token_hex(16)}';\n"
            f"CREATE USER magnum@'{HOST}' IDENTIFIED BY '{self._password}';\n"
            f"GRANT ALL ON *.* TO magnum@'{HOST}';\n",
        )
        options = [
            f"--bind-address={HOST}",
            f"--port={self._port}",
            f"--init-file={logins}",
            "--socket=mysql.sock",
            "--mysqlx=OFF",
            "--skip-name-resolve",
            "--skip-log-bin",
            "--performance-schema=OFF",
            "--innodb-flush-log-at-trx-commit=0",
            "--max-connections=500",
            "--connect-timeout=120",
            # What OpenStack's deployments call utf8.
            "--character-set-server=utf8mb3",
        ]
        self.processes.start("mysqld", [*command, *options])
        self.processes.wait_until("mysqld", self._answers)

    def magnum_database(self, name):
        """The URL of a new database, with the schema that Magnum's migrations make."""
        with self._connect() as connection:
            connection.exec_driver_sql(f"CREATE DATABASE {name}")
        config = self._directory / f"{name}.conf"
        write_private(config, f"[database]\nconnection = {self._url(name)}\n")
        _run(SCRIPTS / "magnum-db-manage", "--config-file", config, "upgrade")
        return self._url(name)

    def _url(self, database):
        # Else PyMySQL reads the system's CA bundle for each connection.
        address = f"{HOST}:{self._port}/{database}?ssl_disabled=true"
        return f"mysql+pymysql://magnum:{self._password}@{address}"

    def _connect(self):
        return sa.create_engine(self._url(""), poolclass=sa.NullPool).connect()

    def _answers(self):
        try:
            with self._connect():
                return True
        except sa.exc.OperationalError:
            return False


class RabbitMQ:
    def __init__(self, directory):
        self._directory = directory
        self.processes = Processes(directory)
        self._port, self._password = loopback.free_port(), secrets.token_hex(16)
        self.url = f"rabbit://magnum:{self._password}@{HOST}:{self._port}/"

    def start(self):
        prefix = binaries.fetch("rabbitmq-4", ["rabbitmq-server 4.*"])
        config, epmd_port = self._directory / "rabbitmq.conf", loopback.free_port()
        write_private(
            config,
            f"listeners.tcp.1 = {HOST}:{self._port}\n"
            f"distribution.listener.interface = {HOST}\n"
            "default_user = magnum\n"
            f"default_pass = {self._password}\n",
        )
        # Left to itself, Erlang starts an epmd that outlives it and listens everywhere.
        self.processes.start(
            "epmd", [prefix / "bin" / "epmd", "-address", HOST, "-port", str(epmd_port)]
        )
        self.processes.wait_until("epmd", partial(_listens, epmd_port))
        interface = "{" + HOST.replace(".", ",") + "}"
        environment = {
            "PATH": os.pathsep.join([str(prefix / "bin"), *os.get_exec_path()]),
            "HOME": self._directory,
            "ERL_EPMD_PORT": epmd_port,
            "ERL_AFLAGS": f"-start_epmd false -kernel inet_dist_use_interface {interface}",
            "RABBITMQ_NODENAME": "magnum@localhost",
            "RABBITMQ_DIST_PORT": loopback.free_port(),
            "RABBITMQ_CONFIG_FILE": config,
            "RABBITMQ_CONF_ENV_FILE": self._directory / "rabbitmq-env.conf",
            "RABBITMQ_ENABLED_PLUGINS_FILE": self._directory / "plugins",
            "RABBITMQ_MNESIA_BASE": self._directory / "data",
            "RABBITMQ_LOG_BASE": self._directory / "logs",
            "RABBITMQ_LOGS": "-",
            # Idle schedulers would spin.
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+sbwt none +sbwtdcpu none +sbwtdio none",
        }
        self.processes.start(
            "rabbitmq",
            [prefix / "lib" / "rabbitmq" / "sbin" / "rabbitmq-server"],
            {name: str(value) for name, value in environment.items()},
        )
        self.processes.wait_until("rabbitmq", partial(_listens, self._port))


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{command[0]} failed:\n{done.stdout}{done.stderr}"
