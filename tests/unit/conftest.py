import pytest
from keystoneauth1 import loading

from magnum_capi.conf import CONF


@pytest.fixture(scope="module", autouse=True)
def _no_login_options():
    """A login by an earlier test registers required options, and no config would then load."""
    if "keystone_auth" in CONF:
        CONF.clear()
        CONF.unregister_opts(loading.get_auth_plugin_conf_options("password"), "keystone_auth")
