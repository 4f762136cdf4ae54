"""The three identities that the driver acts under, and what a refusal means for each."""

import abc

from keystoneauth1 import access
from keystoneauth1.identity import v3
from keystoneauth1.identity.access import AccessInfoPlugin
from keystoneauth1.identity.base import BaseIdentityPlugin
from magnum.common.context import RequestContext

from magnum_capi.cloud import transport
from magnum_capi.cloud.endpoints import KEYSTONE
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
            shared = transport.shared()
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
        return transport.shared().magnum_login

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
            KEYSTONE.root(transport.shared().keystone_url),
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
