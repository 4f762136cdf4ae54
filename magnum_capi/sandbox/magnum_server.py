"""The real magnum-api and conductor: ``python -m ... FOLDER``.

They share a process because oslo.messaging's in-memory transport stands in for a broker.
"""

# First, as in Magnum's own commands: it picks threads or, on Magnum 22, patches in eventlet.
import magnum.cmd  # isort: skip

import importlib
import inspect
import logging
import os
import sys
import traceback
from pathlib import Path
from typing import Any

import magnum.common.service
import magnum.conf

from magnum_capi.sandbox import serving
from magnum_capi.sandbox.folder import Settings

LOG = logging.getLogger("sandbox")

DRIVER = "k8s_magnum_capi_v1"
HANDLERS = (
    "indirection_api",
    "cluster_conductor",
    "conductor_listener",
    "credential_conductor",
    "ca_conductor",
    "federation_conductor",
    "nodegroup_conductor",
)


class _Logged:
    """Logs the end of each request: most are casts, whose caller learns nothing."""

    def __init__(self, handler: object) -> None:
        self._handler = handler

    def __getattr__(self, name: str) -> Any:
        method = getattr(self._handler, name)
        if not inspect.ismethod(method):
            return method

        def handle(context: object, **arguments: Any) -> Any:
            cluster = arguments["cluster"].uuid if "cluster" in arguments else arguments.get("uuid")
            try:
                return method(context, **arguments)
            finally:
                LOG.info("Handled %s for cluster %s", name, cluster, extra={"context": context})

        return handle


def main(directory: Path) -> None:
    settings = Settings.read(directory)
    config = directory / "magnum.conf"
    magnum.common.service.prepare_service(["magnum", "--config-file", str(config)])
    # Only now, because several of these read the configuration as they are imported.
    from magnum.api import app
    from magnum.common import rpc_service
    from magnum.db.sqlalchemy import models
    from magnum.service.periodic import MagnumPeriodicTasks
    from oslo_db.sqlalchemy import enginefacade
    from stevedore.driver import DriverManager

    # Fail now, with the cause, if the driver does not load.
    DriverManager("magnum.drivers", DRIVER, invoke_on_load=True)
    serving.serialize_transactions()
    serving.end_stray_transactions()
    # Magnum leaves this unset and so compiles each query anew, which is most of a poll's cost.
    models.JSONEncodedDict.cache_ok = models.JSONEncodedList.cache_ok = True
    # Magnum's migrations do not run on SQLite.
    models.Base.metadata.create_all(enginefacade.writer.get_engine())
    # Magnum has no option for this interval.
    MagnumPeriodicTasks._periodic_spacing["sync_cluster_status"] = settings.status_interval
    handlers = [
        _Logged(importlib.import_module(f"magnum.conductor.handlers.{name}").Handler())
        for name in HANDLERS
    ]
    conductor = rpc_service.Service.create(
        magnum.conf.CONF.conductor.topic, "sandbox", handlers, binary="magnum-conductor"
    )
    conductor.create_periodic_tasks()
    conductor.start()
    serving.serve(app.load_app(), settings.magnum_port)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except Exception:
        # The conductor's threads would keep a process alive that serves no API.
        traceback.print_exc()
        os._exit(1)
