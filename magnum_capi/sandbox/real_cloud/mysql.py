"""MySQL, from conda-forge's build and on loopback alone."""

import os
import secrets
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from magnum_capi.sandbox import binaries, loopback
from magnum_capi.sandbox.folder import write_private
from magnum_capi.sandbox.loopback import HOST
from magnum_capi.sandbox.processes import Processes
from magnum_capi.sandbox.real_cloud import programs
from magnum_capi.sandbox.services import Command, Service

USER = f"openstack@'{HOST}'"


@dataclass(frozen=True)
class MySQL:
    data: Path
    port: int
    password: str

    def url(self, database: str) -> str:
        # Else PyMySQL reads the system's CA bundle for each connection.
        address = f"{HOST}:{self.port}/{database}?ssl_disabled=true"
        return f"mysql+pymysql://openstack:{self.password}@{address}"

    def initialize(self) -> None:
        programs.run([*self._mysqld(), "--initialize-insecure"])

    def service(self, processes: Processes, databases: tuple[str, ...] = ()) -> Service:
        command = partial(self._command, databases)
        return Service(processes, "mysqld", command, partial(loopback.listens, self.port))

    def _mysqld(self) -> Command:
        mysqld = binaries.fetch("mysql-9", ["mysql-server 9.*"]) / "bin" / "mysqld"
        user = ["--user=root"] if os.geteuid() == 0 else []
        small = "--innodb-redo-log-capacity=16M"
        return [mysqld, "--no-defaults", f"--datadir={self.data}", small, *user]

    def _command(self, databases: tuple[str, ...]) -> Command:
        logins = self.data.with_suffix(".sql")
        statements = [
            f"ALTER USER root@localhost IDENTIFIED BY '{secrets.token_hex(16)}'",
            f"DROP USER IF EXISTS {USER}",
            f"CREATE USER {USER} IDENTIFIED BY '{self.password}'",
            f"GRANT ALL ON *.* TO {USER}",
            *(f"CREATE DATABASE {name}" for name in databases),
        ]
        write_private(logins, "".join(f"{statement};\n" for statement in statements))
        return [
            *self._mysqld(),
            f"--bind-address={HOST}",
            f"--port={self.port}",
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
