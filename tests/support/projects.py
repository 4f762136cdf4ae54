"""A project for each test, so that tests which share a sandbox never see each other."""

import contextlib

from magnum_capi.sandbox.loopback import HttpError
from magnum_capi.sandbox.real_cloud import contents
from tests.support.keystone import KeystoneAdmin
from tests.support.magnum import User


@contextlib.contextmanager
def new_tenant(sandbox):
    """A member of a new project, whose clusters are deleted afterwards, in the background."""
    keystone = KeystoneAdmin(sandbox)
    project = keystone.create_project()
    try:
        account = keystone.create_account(project)
        if sandbox.settings.real_cloud:  # The simulated one furnishes a project by itself.
            contents.add_project_networks(sandbox.cloud(account))
            contents.add_keypair(sandbox.cloud(account))
        yield User(sandbox, account)
    finally:
        _delete_clusters(sandbox, keystone, project)


def _delete_clusters(sandbox, keystone, project):
    # A new member, because the test may have removed the first.
    magnum = sandbox.magnum(keystone.create_account(project))
    for cluster in magnum.request("GET", "/clusters")["clusters"]:
        try:
            magnum.request("DELETE", f"/clusters/{cluster['uuid']}")
        except HttpError as error:
            if error.status != 404:
                raise
