"""An operator with many clusters in one project, and the commands that go through all of them."""

import shlex
import subprocess

import yaml

from magnum_capi import kinds
from magnum_capi.spec import names, record
from tests.support import forked_command
from tests.support.commands import MAGNUM_CAPI
from tests.support.operator_config import config_file
from tests.support.steps import machine_names, release


class Fleet:
    """Its options reach only its own commands, so other tests' clusters see nothing of them."""

    def __init__(self, tenant, folder, size):
        self.tenant, self.folder = tenant, folder
        self.template = tenant.create_template()
        self.addons_file = folder / "addons.yaml"
        self.offer({})
        self.clusters = [
            tenant.create_cluster(self.template, name=f"fleet-{tenant.project_id[:6]}-{number}")
            for number in range(size)
        ]
        for cluster in self.clusters:
            cluster.wait_for("CREATE_COMPLETE", timeout=120 + 20 * size)
        for cluster in self.clusters:
            cluster.wait_for_health("HEALTHY")

    def offer(self, addons):
        self.addons_file.write_text(yaml.safe_dump(addons))

    def run(self, *args, **options):
        return forked_command.magnum_capi(*self._words(args), configs=self._configs(options))

    def start(self, *args):
        """As a process of its own, for a test that ends it."""
        configs = (f"--config-file={each}" for each in self._configs({}))
        argv = [MAGNUM_CAPI, *self._words(args), *configs]
        return subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def line(self, command):
        """The command with the fleet's options, as a shell would take it."""
        configs = (word for each in self._configs({}) for word in ("--config-file", str(each)))
        return shlex.join([*self._words([command]), *configs])

    def machines(self):
        return [machine_names(cluster) for cluster in self.clusters]

    def versions(self, addon):
        """Of the chart that each cluster's release asks for."""
        return [release(c, addon)["spec"]["chart"]["spec"]["version"] for c in self.clusters]

    def templates(self):
        return [cluster.show()["cluster_template_id"] for cluster in self.clusters]

    def _words(self, args):
        command, *rest = map(str, args)
        hurried = ["--settle=0", "--timeout=600"] if command in ("refresh", "rollout") else []
        return [command, f"--project={self.tenant.project_id}", *hurried, *rest]

    def _configs(self, options):
        own = config_file(self.folder, magnum_capi={"addons_file": self.addons_file, **options})
        return [self.tenant.sandbox.magnum_conf, own]


def stored_record(cluster):
    stored = cluster.kube.get(kinds.CONFIG_MAP, cluster.namespace, names.RECORD)
    return record.loads(stored["data"][record.KEY])


def read_until(process, text):
    """What the process has printed, up to the first line with this text."""
    lines = []
    for line in process.stdout:
        lines.append(line)
        if text in line:
            return "".join(lines)
    raise AssertionError(f"It ended without printing {text!r}:\n{''.join(lines)}")
