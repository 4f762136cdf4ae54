"""The three identities that the driver acts under, and the process's one session to OpenStack."""

import abc
import functools
import os
from dataclasses import dataclass
from http.cookiejar import DefaultCookiePolicy

from keystoneauth1 import access, exceptions, loading
from keystoneauth1.identity import v3
from keystoneauth1.identity.access import AccessInfoPlugin
from keystoneauth1.identity.base import BaseIdentityPlugin
from keystoneauth1.session import Session
from magnum.common.context import RequestContext
from magnum.common.keystone import KeystoneClientV3
from oslo_config import cfg
from oslo_context import context as oslo_context

from magnum_capi.cloud.endpoints import KEYSTONE
from magnum_capi.conf import CONF
from magnum_capi.errors import (
    CredentialRejected,
    DriverError,
    InvalidInput,
    Misconfigured,
    Unavailable,
)
from magnum_capi.spec.catalog import Credential


class Login(abc.ABC):
    region: str | None = None

    @abc.abstractmethod
    def plugin(self) -> BaseIdentityPlugin:
        """May ask Keystone."""

    @abc.abstractmethod
    def rejected(self, answer: str) -> DriverError:
        """The error for when Keystone does not know this identity."""

    @abc.abstractmethod
    def forbidden(self, answer: str) -> DriverError:
        """The error for when a service knows it, and says no."""


class CallerLogin(Login):
    """The user whose request Magnum is serving."""

    def __init__(self, context: RequestContext, region: str | None = None) -> None:
        self.region = region
        self.token: str = context.auth_token
        self._details = context.auth_token_info

    def plugin(self) -> BaseIdentityPlugin:
        if not (self._details and self._details.get("token", {}).get("catalog")):
            shared = transport()
            self._details = shared.session.get(
                f"{KEYSTONE.root(shared.keystone_url)}/auth/tokens",
                headers={"X-Auth-Token": self.token, "X-Subject-Token": self.token},
                log=False,
            ).json()
        return AccessInfoPlugin(access.create(body=self._details, auth_token=self.token))

    def rejected(self, answer: str) -> DriverError:
        return Unavailable(f"Your token has expired or was revoked. Repeat the request. {answer}")

    def forbidden(self, answer: str) -> DriverError:
        return InvalidInput(f"Your roles in this project do not allow this. {answer}")


class MagnumLogin(Login):
    """Magnum's service user, which is all that a poll has."""

    def __init__(self, region: str | None = None) -> None:
        self.region = region

    def plugin(self) -> BaseIdentityPlugin:
        return transport().magnum_login

    def rejected(self, answer: str) -> DriverError:
        return Misconfigured(
            "Magnum cannot log in to Keystone. Ask the operator.",
            f"The login in [keystone_auth] is not accepted. {answer}",
        )

    def forbidden(self, answer: str) -> DriverError:
        return Misconfigured(
            "Magnum's service user lacks a permission. Ask the operator.",
            f"The user in [keystone_auth] lacks a permission. {answer}",
        )


class ClusterLogin(Login):
    """A cluster's application credential.

    It is presented where Magnum itself reaches Keystone, under Magnum's TLS settings. The
    credential's own URL and CA bundle are for the cluster, and may not work from here.
    """

    def __init__(self, credential: Credential, *, with_catalog: bool = True) -> None:
        self.region = credential.region
        self.credential = credential
        self._with_catalog = with_catalog

    def plugin(self) -> BaseIdentityPlugin:
        return v3.ApplicationCredential(
            KEYSTONE.root(transport().keystone_url),
            application_credential_id=self.credential.id,
            application_credential_secret=self.credential.secret,
            include_catalog=self._with_catalog,
        )

    def rejected(self, answer: str) -> DriverError:
        text = (
            f"Keystone no longer accepts the cluster's application credential "
            f"{self.credential.id}: it was deleted, or its owner has no role of their own in the "
            "project."
        )
        return CredentialRejected(text, f"{text} {answer}")

    def forbidden(self, answer: str) -> DriverError:
        text = f"The cluster's application credential lacks a role. {answer}"
        return Misconfigured(text, f"{text} See [magnum_capi] credential_roles.")


def of(context: RequestContext, region: str | None = None) -> Login:
    if context.auth_token:
        return CallerLogin(context, region)
    if context.is_admin:
        return MagnumLogin(region)
    raise Misconfigured("Magnum passed on the request without its token.")


@dataclass(frozen=True, slots=True)
class Transport:
    session: Session  # has no login of its own: each request brings one
    magnum_login: BaseIdentityPlugin
    keystone_url: str


def transport() -> Transport:
    """Sharing keeps descriptors flat, and spares each call a TLS handshake and a login."""
    settings = repr(sorted(CONF.keystone_auth.items()))
    return _build(os.getpid(), CONF.magnum_capi.cloud_timeout, settings)


@functools.lru_cache(maxsize=1)
def _build(_process: int, timeout: float, _settings: str) -> Transport:
    """A fork or new settings miss the cache, since neither may use the old sockets."""
    try:
        session = loading.load_session_from_conf_options(CONF, "keystone_auth", timeout=timeout)
        if section := CONF.keystone_auth.auth_section:
            # OpenStack-Ansible points at [keystone_authtoken], which only magnum-api registers.
            loading.register_auth_conf_options(CONF, section)
        # A new context would take over this thread's log lines.
        serving = oslo_context.get_current()
        context = RequestContext(is_admin=True)
        if serving:
            serving.update_store()
        login = KeystoneClientV3(context).session.auth
    except (exceptions.AuthPluginException, cfg.Error) as error:
        raise _no_login(str(error)) from error
    if not getattr(login, "auth_url", None):
        raise _no_login("it has no auth_url")
    # One tenant's cookie must not travel with another's request.
    session.session.cookies.set_policy(DefaultCookiePolicy(allowed_domains=[]))
    return Transport(session, login, login.auth_url)


def _no_login(cause: str) -> Misconfigured:
    return Misconfigured(
        "Magnum cannot log in to Keystone. Ask the operator.",
        f"[keystone_auth] in Magnum's configuration is incomplete: {cause}",
    )
