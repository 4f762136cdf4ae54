"""Magnum as it is deployed: stock commands, a broker, a database server and two conductors."""

import pytest

from magnum_capi.sandbox.options import Options
from tests.production.deployment import Deployment
from tests.production.servers import MySQL, RabbitMQ


@pytest.fixture(scope="session")
def mysql(tmp_path_factory):
    yield from _running(MySQL(tmp_path_factory.mktemp("mysql")))


@pytest.fixture(scope="session")
def rabbitmq(tmp_path_factory):
    yield from _running(RabbitMQ(tmp_path_factory.mktemp("rabbitmq")))


@pytest.fixture(scope="session")
def deployment(tmp_path_factory, crds_dir, mysql, rabbitmq):
    config = {
        "DEFAULT.transport_url": rabbitmq.url,
        "database.connection": mysql.magnum_database("magnum"),
        "database.max_pool_size": "50",
        "api.workers": "8",
        # How long a request that died with its conductor stays in progress.
        "magnum_capi.request_timeout": "180",
        # Twenty creates at once can starve a small machine.
        "magnum_capi.kube_timeout": "60",
        "magnum_capi.cloud_timeout": "60",
    }
    started = Deployment(tmp_path_factory.mktemp("deployment"))
    started.up(Options(crds=crds_dir, config=config))
    yield started
    started.down()


def _running(server):
    try:
        server.start()
        yield server
    finally:
        server.processes.stop_all()
