"""Runs magnum-tempest-plugin against a running sandbox: ``./run tempest DIR [test names]``.

The sandbox needs ``--cloud real --controllers``, since the plugin lists the cluster's nodes.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import magnum_tempest_plugin

from magnum_capi.sandbox import accounts
from magnum_capi.sandbox.config_files import write_ini
from magnum_capi.sandbox.processes import local_environment
from magnum_capi.sandbox.stack import Sandbox


def configure(path, settings):
    sections = {
        "DEFAULT": {"log_file": path.with_name("tempest.log")},
        "auth": {
            "admin_username": accounts.ADMIN.user,
            "admin_password": settings.password,
            "admin_project_name": accounts.ADMIN.project,
            "admin_domain_name": "Default",
            "tempest_roles": ",".join(accounts.TENANT_ROLES),
            "create_isolated_networks": False,
        },
        "identity": {"uri_v3": settings.keystone_url, "region": accounts.REGION},
        "enforce_scope": {"magnum": True},
        "oslo_concurrency": {"lock_path": path.parent},
        "magnum": {
            "image_id": "ubuntu-k8s-1.34",
            "flavor_id": "m1.medium",
            "master_flavor_id": "m1.medium",
            "network_driver": "calico",
            "nic_id": "public",
        },
    }
    write_ini(path, sections)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, metavar="DIR")
    parser.add_argument("names", nargs="*", help="parts of the names of the tests to run")
    given = parser.parse_args()
    sandbox = Sandbox(given.directory)
    if "nova-api" not in sandbox.processes.running():
        parser.error(f"no sandbox with --cloud real runs in {sandbox.directory}")
    folder = sandbox.directory / "tmp" / "tempest"
    configure(folder / "tempest.conf", sandbox.settings)
    plugin = Path(magnum_tempest_plugin.__file__).parent
    command = [sys.executable, "-m", "unittest", "discover", "--verbose"]
    command += ["-s", plugin / "tests", "-t", plugin.parent, *(f"-k{n}" for n in given.names)]
    environment = {**local_environment(), "TEMPEST_CONFIG_DIR": os.fspath(folder)}
    return subprocess.run(command, env=environment, cwd=folder, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
