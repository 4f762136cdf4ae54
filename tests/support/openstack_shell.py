"""The real ``openstack`` command, run again and again in a fork that has it imported."""

import contextlib
import gc
import io
import json
import os
import shlex
from concurrent.futures import ProcessPoolExecutor

from magnum_capi.sandbox import login
from magnum_capi.sandbox.processes import local_environment
from tests.support.forked_command import FORKS
from tests.support.waiting import TIMEOUT, eventually


class Shell(ProcessPoolExecutor):
    """For one user: the client keeps its first login for as long as the process lives."""

    def __init__(self, user):
        super().__init__(1, FORKS)
        sandbox = user.sandbox
        own = login.variables(sandbox.settings, user.account, sandbox.management.admin_kubeconfig)
        self._environment = {"SHELL": "/bin/sh", **local_environment(), **own}

    def run(self, line, folder="."):
        """Returns the exit code, and all that was printed."""
        return self.submit(_run, self._environment, shlex.split(line), folder).result()


def wait_until_shown(shell, cluster, text, timeout=TIMEOUT):
    """Returns what ``openstack coe cluster show`` printed when its health had the text."""

    def shown():
        code, output = shell.run(f"coe cluster show {cluster.uuid} -f json")
        assert code == 0, output
        row = json.loads(output)
        return row if text in str(row["health_status_reason"]) else None

    return eventually(shown, lambda: f"no {text!r}\n{cluster.describe()}", timeout)


def _run(environment, words, folder):
    from openstackclient import shell

    gc.freeze()  # A collection would copy the parent's whole heap.
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    output = io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        try:
            code = shell.main(words)
        except SystemExit as stop:
            code = stop.code
    return code, output.getvalue()
