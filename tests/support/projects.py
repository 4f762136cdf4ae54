"""A project for each test, so that tests which share a sandbox never see each other."""

import contextlib

from magnum_capi.sandbox.loopback import HttpError
from tests.support.keystone import KeystoneAdmin
from tests.support.magnum import User


@contextlib.contextmanager
def new_tenant(sandbox):
    """A member of a new project, whose clusters are deleted afterwards, in the background."""
    keystone = KeystoneAdmin(sandbox)
    project = keystone.create_project()
    try:
        yield User(sandbox, keystone.create_account(project))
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
