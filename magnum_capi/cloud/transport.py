"""The process's one HTTP session to OpenStack, and Magnum's own login."""

import functools
import os
from dataclasses import dataclass
from http.cookiejar import DefaultCookiePolicy

from keystoneauth1 import exceptions, loading
from keystoneauth1.identity.base import BaseIdentityPlugin
from keystoneauth1.session import Session
from magnum.common.context import RequestContext
from magnum.common.keystone import KeystoneClientV3
from oslo_config import cfg
from oslo_context import context as oslo_context

from magnum_capi.conf import CONF
from magnum_capi.errors import Misconfigured


@dataclass(frozen=True, slots=True)
class Transport:
    session: Session  # has no login of its own: each request brings one
    magnum_login: BaseIdentityPlugin
    keystone_url: str


def shared() -> Transport:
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
