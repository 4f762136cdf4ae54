"""Logs an account in to the sandbox: as a session, as an environment, or as a shell script."""

import shlex
from pathlib import Path

from keystoneauth1.identity import v3
from keystoneauth1.session import Session

from magnum_capi.sandbox import accounts, loopback
from magnum_capi.sandbox.accounts import Account
from magnum_capi.sandbox.folder import Settings

SCRIPT = """\
# Source this file to use the sandbox as {user}.
unset $(env | sed -n 's/^\\(OS_[A-Za-z0-9_]*\\)=.*/\\1/p') OS_CLOUD
{exports}
export MAGNUM_CAPI_CONFIG_FILE={config}
export PATH={programs}:"$PATH"
export no_proxy="{host},${{no_proxy:-${{NO_PROXY:-localhost}}}}"
export NO_PROXY="$no_proxy"
"""


def session(settings: Settings, account: Account) -> Session:
    password = v3.Password(
        settings.keystone_url,
        username=account.user,
        password=settings.password,
        project_name=account.project,
        user_domain_id=accounts.DOMAIN,
        project_domain_id=accounts.DOMAIN,
    )
    return Session(password, session=loopback.session(), timeout=120)


def variables(settings: Settings, account: Account, kubeconfig: Path) -> dict[str, str]:
    return {
        "OS_AUTH_TYPE": "password",
        "OS_AUTH_URL": settings.keystone_url,
        "OS_IDENTITY_API_VERSION": "3",
        "OS_REGION_NAME": accounts.REGION,
        "OS_USERNAME": account.user,
        "OS_PASSWORD": settings.password,
        "OS_PROJECT_NAME": account.project,
        "OS_USER_DOMAIN_ID": accounts.DOMAIN,
        "OS_PROJECT_DOMAIN_ID": accounts.DOMAIN,
        "KUBECONFIG": str(kubeconfig),
    }


def script(
    settings: Settings, account: Account, kubeconfig: Path, programs: Path, config: Path
) -> str:
    exports = "\n".join(
        f"export {name}={shlex.quote(value)}"
        for name, value in variables(settings, account, kubeconfig).items()
    )
    return SCRIPT.format(
        user=account.user,
        exports=exports,
        programs=shlex.quote(str(programs)),
        config=shlex.quote(str(config)),
        host=loopback.HOST,
    )
