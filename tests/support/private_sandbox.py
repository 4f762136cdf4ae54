"""A sandbox that its own commands start and end, on a machine that is set up against it."""

import os
from pathlib import Path

from oslo_log import _options as log_options

from magnum_capi.sandbox.stack import Sandbox
from tests.support.commands import magnum_capi, processes_in, unreachable_proxy

# The value holds the sign that ends an option's name.
FROM_THE_START = {"quotas.x": "a=b"}
ANOTHER_CLOUD = {"OS_CLOUD": "elsewhere"}
EGRESS = "192.0.2.0/28"
# An operator's settings, with Magnum's stock log format and health poll. Several tests share them,
# since each further config costs a restart.
SITE = {
    "kubernetes.health_polling_interval": "60",
    "magnum_capi.management_egress_cidrs": EGRESS,
    "magnum_capi.template_dir": str(Path(__file__).parents[1] / "data" / "template_dir"),
    **{
        f"DEFAULT.{option.dest}": option.default
        for option in log_options.log_opts
        if option.dest in ("logging_context_format_string", "logging_default_format_string")
    },
}


class PrivateSandbox(Sandbox):
    def __init__(self, directory, crds_dir):
        super().__init__(directory)
        self._options = [f"--set={name}={value}" for name, value in FROM_THE_START.items()]
        self._options += ["--crds", crds_dir] if crds_dir else []

    def __enter__(self):
        with unreachable_proxy() as proxies:
            up = self.command("up", *self._options, env=os.environ | proxies | ANOTHER_CLOUD)
        assert up.returncode == 0, up.stderr
        self.greeting = up.stdout
        return self

    def __exit__(self, *error):
        assert "magnum" in self.command("down").stdout
        assert processes_in(self.directory) == []

    def command(self, action, *options, env=None):
        return magnum_capi("sandbox", action, "--dir", self.directory, *options, env=env)

    def configure(self, config):
        """Restarts Magnum, unless it runs with just these options."""
        if self.settings.config != FROM_THE_START | config or not self.processes.pid("magnum"):
            self.restart_magnum(FROM_THE_START | config)
