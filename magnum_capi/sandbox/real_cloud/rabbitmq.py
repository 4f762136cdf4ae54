"""RabbitMQ, from conda-forge's build and on loopback alone."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from magnum_capi.sandbox import binaries, loopback
from magnum_capi.sandbox.folder import write_private
from magnum_capi.sandbox.loopback import HOST
from magnum_capi.sandbox.processes import Processes
from magnum_capi.sandbox.services import Service


@dataclass(frozen=True)
class RabbitMQ:
    directory: Path
    port: int
    password: str

    @property
    def url(self) -> str:
        return f"rabbit://openstack:{self.password}@{HOST}:{self.port}/"

    def services(self, processes: Processes) -> list[Service]:
        prefix = binaries.fetch("rabbitmq-4", ["rabbitmq-server 4.*"])
        config, epmd_port = self.directory / "rabbitmq.conf", loopback.free_port()
        write_private(
            config,
            f"listeners.tcp.1 = {HOST}:{self.port}\n"
            f"distribution.listener.interface = {HOST}\n"
            "default_user = openstack\n"
            f"default_pass = {self.password}\n",
        )
        interface = "{" + HOST.replace(".", ",") + "}"
        environment = {
            "PATH": os.pathsep.join([str(prefix / "bin"), *os.get_exec_path()]),
            "HOME": self.directory,
            "ERL_EPMD_PORT": epmd_port,
            "ERL_AFLAGS": f"-start_epmd false -kernel inet_dist_use_interface {interface}",
            "RABBITMQ_NODENAME": "openstack@localhost",
            "RABBITMQ_DIST_PORT": loopback.free_port(),
            "RABBITMQ_CONFIG_FILE": config,
            "RABBITMQ_CONF_ENV_FILE": self.directory / "rabbitmq-env.conf",
            "RABBITMQ_ENABLED_PLUGINS_FILE": self.directory / "plugins",
            "RABBITMQ_MNESIA_BASE": self.directory / "data",
            "RABBITMQ_LOG_BASE": self.directory / "logs",
            "RABBITMQ_LOGS": "-",
            # Idle schedulers would spin.
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+sbwt none +sbwtdcpu none +sbwtdio none",
        }
        return [
            # Left to itself, Erlang starts an epmd that outlives it and listens everywhere.
            Service(
                processes,
                "epmd",
                lambda: [prefix / "bin" / "epmd", "-address", HOST, "-port", str(epmd_port)],
                partial(loopback.listens, epmd_port),
            ),
            Service(
                processes,
                "rabbitmq",
                lambda: [prefix / "lib" / "rabbitmq" / "sbin" / "rabbitmq-server"],
                partial(loopback.listens, self.port),
                needs=("epmd",),
                env={name: str(value) for name, value in environment.items()},
            ),
        ]
