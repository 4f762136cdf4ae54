"""A project for each test, so that tests which share a sandbox never see each other."""

import contextlib

from magnum_capi.sandbox.loopback import HttpError
from magnum_capi.sandbox.real_cloud import contents
from tests.support.keystone import KeystoneAdmin
from tests.support.magnum import Cluster, User, select


@contextlib.contextmanager
def new_tenant(sandbox):
    """A member of a new project, whose clusters are deleted afterwards, in the background."""
    keystone = KeystoneAdmin(sandbox)
    project = keystone.create_project()
    account = keystone.create_account(project)
    if sandbox.settings.real_cloud:  # The simulated one furnishes a project by itself.
        contents.add_project_networks(sandbox.cloud(account))
        contents.add_keypair(sandbox.cloud(account))
    user = User(sandbox, account)
    try:
        yield user
    finally:
        if clusters := _clusters(sandbox, user.project_id):
            # A new member, because the test may have removed the first.
            _delete(User(sandbox, keystone.create_account(project)), clusters)


def _clusters(sandbox, project_id):
    rows = select(sandbox, "uuid FROM cluster WHERE project_id = ?", project_id)
    return [uuid for [uuid] in rows]


def _delete(user, clusters):
    """Waits until the conductor has each request, which a restart would otherwise lose."""
    for uuid in clusters:
        try:
            Cluster(user, uuid).delete()
        except HttpError as error:
            if error.status != 404:
                raise
