"""Runs magnum-tempest-plugin against a running sandbox: ``./run tempest DIR [test names]``.

The sandbox needs ``--cloud real --controllers``, since the plugin lists the cluster's nodes.
"""

import argparse
import os
import sys
import unittest
from pathlib import Path

import magnum_tempest_plugin
import testtools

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
    environment = {**local_environment(), "TEMPEST_CONFIG_DIR": str(folder)}
    os.environ.clear()
    os.environ.update(environment)
    plugin = Path(magnum_tempest_plugin.__file__).parent
    found = unittest.defaultTestLoader.discover(str(plugin / "tests"), top_level_dir=plugin.parent)
    tests = [
        test
        for test in testtools.iterate_tests(found)
        if not given.names or any(name in test.id() for name in given.names)
    ]
    if not tests:
        parser.error(f"no test has {' or '.join(given.names)} in its name")
    # Each as a suite of its own: the first test of a class deletes the user that the rest need.
    failed = [
        test.id()
        for test in tests
        if not unittest.TextTestRunner(verbosity=2).run(unittest.TestSuite([test])).wasSuccessful()
    ]
    print(*(f"FAILED {name}" for name in failed), sep="\n")
    print(f"{len(tests) - len(failed)} of {len(tests)} did not fail")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
