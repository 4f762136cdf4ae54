"""Keystone, as its admin."""

import functools
import uuid

from magnum_capi.sandbox import accounts
from magnum_capi.sandbox.accounts import Account


class KeystoneAdmin:
    def __init__(self, sandbox):
        self._settings = sandbox.settings
        self._session = _admin_session(sandbox)

    def request(self, method, path, body=None):
        response = self._session.request(self._settings.keystone_url + path, method, json=body)
        return response.json() if response.content else {}

    def create_project(self):
        name = f"test-{uuid.uuid4().hex[:12]}"
        project = {"name": name, "domain_id": accounts.DOMAIN}
        self.request("POST", "/projects", {"project": project})
        return name

    def create_account(self, project, roles=accounts.TENANT_ROLES):
        account = Account(f"user-{uuid.uuid4().hex[:12]}", project, tuple(roles))
        user = {
            "name": account.user,
            "password": self._settings.password,
            "domain_id": accounts.DOMAIN,
        }
        user_id = self.request("POST", "/users", {"user": user})["user"]["id"]
        grants = f"/projects/{self._id('projects', project)}/users/{user_id}/roles"
        for role in roles:
            self.request("PUT", f"{grants}/{self._id('roles', role)}")
        return account

    def credentials(self, user):
        """The application credentials of a tests.support.magnum.User."""
        path = f"/users/{user.user_id}/application_credentials"
        return self.request("GET", path)["application_credentials"]

    def delete_credential(self, user, credential_id):
        self.request("DELETE", f"/users/{user.user_id}/application_credentials/{credential_id}")

    def delete_user(self, user):
        self.request("DELETE", f"/users/{user.user_id}")

    def _id(self, collection, name):
        return _id(self._session, f"{self._settings.keystone_url}/{collection}?name={name}")


@functools.cache
def _admin_session(sandbox):
    return sandbox.session(accounts.ADMIN)


@functools.cache
def _id(session, query):
    [found] = next(each for each in session.get(query).json().values() if isinstance(each, list))
    return found["id"]
