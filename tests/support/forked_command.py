"""Runs ``magnum-capi`` in a fork of a process that has already imported Magnum.

That spares each call seconds, and still gives it a config and a database engine of its own.
"""

import contextlib
import gc
import io
import json
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    [
        *(
            f"magnum_capi.cli.commands.{name}"
            for name in (
                *("check", "status", "diff", "orphans", "kubeconfig"),
                *("repair", "forget", "refresh", "restore", "rollout"),
            )
        ),
        "magnum_capi.cli.main",
        *("kubernetes.client.rest", "kubernetes.config.kube_config", "magnum.db.sqlalchemy.api"),
        *("concurrent.futures.process", "pytest", "sqlalchemy.dialects.sqlite"),
        # For openstack_shell.py: a process has only one such parent.
        *("openstackclient.shell", "openstack.connection", "magnumclient.v1.client"),
        "tests.support.openstack_shell",
    ]
)


@dataclass
class Done:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)


def magnum_capi(*args, configs=(), python_path=(), folder=".", variables=()):
    words = [*map(str, args), *(f"--config-file={config}" for config in configs)]
    with ProcessPoolExecutor(1, FORKS) as pool:
        return pool.submit(_run, words, [*map(str, python_path)], folder, variables).result()


def _run(words, python_path, folder, variables):
    from magnum_capi.cli.main import main

    gc.disable()  # A collection would copy the parent's whole heap.
    sys.path += python_path
    os.chdir(folder)
    os.environ.update(variables, COLUMNS="1000")
    with (
        contextlib.redirect_stdout(io.StringIO()) as out,
        contextlib.redirect_stderr(io.StringIO()) as err,
    ):
        try:
            code = main(words)
        except SystemExit as stop:
            code = stop.code
    return Done(code, out.getvalue(), err.getvalue())
