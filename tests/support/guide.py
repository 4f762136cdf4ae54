"""Runs the commands of the tenant's and the operator's guides, as their pages have them."""

import contextlib
import json
import os
import re
import shlex
import string
import subprocess
import sys
from collections import deque
from pathlib import Path

from magnum_capi.sandbox import binaries, login
from magnum_capi.sandbox.processes import local_environment
from tests.support import forked_command
from tests.support.commands import MAGNUM_CAPI
from tests.support.logs import MagnumLog
from tests.support.openstack_shell import Shell
from tests.support.waiting import TIMEOUT, eventually

ROOT = Path(__file__).parents[2]
PAGES = sorted(
    f"{folder}/{path.stem}"
    for folder in ("tenants", "operators")
    for path in (ROOT / "docs" / folder).glob("*.rst")
)
# The commands that start like this are not run.
OTHER_INSTALLERS = (
    "pip ",  # ./run install does that.
    "kolla-build ",
    "kubectl apply -f https://",
    "clusterctl init ",
    "flux install ",
)
_WITHOUT_DEFAULT_CONFIG = (
    "labels",
    "images",
    "render",
    "manifests",
    "kubeconfig",
    "alerts",
    "--version",
)
_ACCEPTED = re.compile(
    r"coe (cluster|nodegroup) (create|resize|update|upgrade|delete|label \w+) (\S+)"
)
_DUMP = f'{sys.executable} -Sc \'import json, os; json.dump(dict(os.environ), open(".env", "w"))\''


def text_of(page):
    return (ROOT / "docs" / f"{page}.rst").read_text()


def every_command(page, start=None, until=None):
    """From the section with the title ``start``, up to the one with the title ``until``."""
    text = text_of(page)
    first, end = (title and text.index(f"\n{title}\n---") for title in (start, until))
    return re.findall(r"^ +\$ (.*)", re.sub(r"\\\n *", "", text[first:end]), re.M)


def commands(page, **part):
    return [each for each in every_command(page, **part) if not each.startswith(OTHER_INSTALLERS)]


class Terminal(contextlib.ExitStack):
    """A reader's shell, in a folder of its own, logged in to the cloud as ``user``."""

    def __init__(self, user, folder):
        super().__init__()
        self.user, self.folder, self.history = user, folder, []
        self._sandbox, self._shells = user.sandbox, {}
        self.replacements = {"/etc/magnum/magnum.conf": shlex.quote(str(self._sandbox.magnum_conf))}
        admin = self._sandbox.management.admin_kubeconfig
        programs = [folder / "bin", self._sandbox.directory / "bin", MAGNUM_CAPI.parent]
        self.variables = {
            **local_environment(),
            **login.variables(self._sandbox.settings, user.account, admin),
            "PATH": os.pathsep.join([*map(str, programs), *os.get_exec_path()]),
            "KUBECACHEDIR": str(folder / ".kubectl"),
            "PWD": str(folder),
        }
        (folder / "bin").mkdir()

    def point_kubectl_at(self, kubeconfig, namespace="default"):
        """Whatever the page says of KUBECONFIG."""
        words = [binaries.find("kubectl"), f"--kubeconfig={kubeconfig}", f"-n={namespace}"]
        script = self.folder / "bin" / "kubectl"
        script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n')
        script.chmod(0o700)

    @contextlib.contextmanager
    def reading(self, page, **part):
        """Every command of that part of the page has run, in order, by the end of the block."""
        opened = Page(self, commands(page, **part))
        yield opened
        while opened.left:
            self.run(opened.left.popleft())

    def run(self, line, *, fails=False):
        """Returns all that was printed, once Magnum has finished what the command asked for."""
        self.history.append(line)
        for shown, used in self.replacements.items():
            line = line.replace(shown, used)
        log = MagnumLog(self._sandbox)
        request = _ACCEPTED.search(line)
        # It may be gone by the time that the command returns.
        doomed = request and request[2] == "delete" and self.user.cluster(request[3])
        code, output = self._execute(line)
        # Several of Magnum's subcommands print a failure, and exit with 0.
        failed = code != 0 or (line.startswith("openstack") and "failed" in output)
        assert failed == fails, f"$ {line}\n{output}"
        if request and not fails:
            cluster = doomed or self.user.cluster(request[3])
            verb = "update" if request[2].startswith("label") else request[2]
            kind = "nodegroup" if request[2].startswith("label") else request[1]
            log.wait_until_handled(cluster.uuid, f"{kind}_{verb}")
            eventually(lambda: _is_settled(cluster), lambda: f"$ {line}\n{cluster.describe()}")
        return output

    def _execute(self, line):
        """The two Python programs would take seconds to start, so they run in warm processes."""
        head, *tail = re.split(r"(?= [|>])", line, maxsplit=1)
        program, _, arguments = string.Template(head).safe_substitute(self.variables).partition(" ")
        if program == "openstack":
            code, printed = self._shell().run(arguments, self.folder)
            errors = ""
        elif program == "magnum-capi":
            words = shlex.split(arguments)
            has_config = words[0] in _WITHOUT_DEFAULT_CONFIG or "--config-file" in words
            done = forked_command.magnum_capi(
                *words,
                configs=[] if has_config else [self._sandbox.magnum_conf],
                folder=self.folder,
                variables={"KUBECONFIG": self.variables["KUBECONFIG"]},
            )
            code, printed, errors = done.code, done.out, done.err
        else:
            return self._bash(line)
        if tail and not code:
            code, printed = self._bash(f"cat{tail[0]}", printed)
        return code, errors + printed

    def _shell(self):
        if self.user not in self._shells:
            self._shells[self.user] = self.enter_context(Shell(self.user))
        return self._shells[self.user]

    def _bash(self, line, stdin=""):
        done = subprocess.run(
            ["bash", "-aeu", "-o", "pipefail", "-c", f"{line}\n{_DUMP}"],
            cwd=self.folder,
            env=self.variables,
            input=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=TIMEOUT,
        )
        if not done.returncode:
            self.variables = json.loads((self.folder / ".env").read_text())
        return done.returncode, done.stdout


class Page:
    def __init__(self, terminal, lines):
        self._terminal, self.left = terminal, deque(lines)

    def through(self, text, *, fails=False):
        """Runs the commands up to and including the next with this text. Returns its output."""
        assert any(text in line for line in self.left), f"No command is left with {text!r}."
        while text not in self.left[0]:
            self._terminal.run(self.left.popleft())
        return self._terminal.run(self.left.popleft(), fails=fails)


def _is_settled(cluster):
    row = cluster.show()
    return not row or row["status"].endswith("_COMPLETE")
