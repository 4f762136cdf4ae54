"""The API server's own settings."""

import dataclasses

from magnum_capi.errors import InvalidInput
from magnum_capi.spec import labels
from magnum_capi.spec.causes import check_all
from magnum_capi.spec.labels import accepted
from magnum_capi.spec.labels.reading import Labels
from magnum_capi.spec.model import ApiServerSpec

AUDIT_FOLDER = "/var/log/kubernetes/audit"
AUDIT_POLICY = "/etc/kubernetes/audit/policy.yaml"

_OIDC = (
    labels.OIDC_ISSUER,
    labels.OIDC_CLIENT,
    labels.OIDC_USER_CLAIM,
    labels.OIDC_USER_PREFIX,
    labels.OIDC_GROUPS_CLAIM,
    labels.OIDC_GROUPS_PREFIX,
)
# kubeadm mounts this folder into the API server's pod as it is.
_KEYSTONE = "/etc/kubernetes/pki/keystone"
AUTHENTICATION = f"{_KEYSTONE}/authentication.yaml"
AUTHORIZATION = f"{_KEYSTONE}/authorization.yaml"
REFUSAL = f"{_KEYSTONE}/refusal.yaml"

_OF_KEYSTONE = {
    "authentication-token-webhook-config-file": AUTHENTICATION,
    # The only version that k8s-keystone-auth reads.
    "authentication-token-webhook-version": "v1beta1",
    "authorization-config": AUTHORIZATION,
}


def resolve(given: Labels, minor: int) -> ApiServerSpec:
    def plugins() -> list[str]:
        return accepted.admission_plugins(
            labels.ADMISSION, given.get(labels.ADMISSION) or (), minor
        )

    def ciphers() -> list[str]:
        return accepted.ciphers(labels.API_CIPHERS, given.get(labels.API_CIPHERS) or ())

    check_all(lambda: _oidc(given), plugins, ciphers)
    arguments = _oidc(given)
    if plugins():
        # The flag replaces kubeadm's own, which holds NodeRestriction.
        arguments["enable-admission-plugins"] = ",".join(
            dict.fromkeys(("NodeRestriction", *plugins()))
        )
    if ciphers():
        arguments["tls-cipher-suites"] = ",".join(ciphers())
    if given[labels.AUDIT_LOG]:
        arguments |= {
            "audit-policy-file": AUDIT_POLICY,
            "audit-log-path": f"{AUDIT_FOLDER}/audit.log",
            "audit-log-maxage": str(given[labels.AUDIT_AGE]),
            "audit-log-maxbackup": str(given[labels.AUDIT_BACKUPS]),
            "audit-log-maxsize": str(given[labels.AUDIT_SIZE]),
        }
    return ApiServerSpec(
        arguments=tuple(sorted(arguments.items())),
        certificate_names=tuple(name.lower() for name in given.get(labels.CERT_NAMES) or ()),
        audit_log=given[labels.AUDIT_LOG],
    )


def _oidc(given: Labels) -> dict[str, str]:
    issuer, client = given.get(labels.OIDC_ISSUER), given.get(labels.OIDC_CLIENT)
    if bool(issuer) != bool(client):
        raise InvalidInput(
            f"Labels {labels.OIDC_ISSUER.name} and {labels.OIDC_CLIENT.name} go together. "
            "Give both or neither."
        )
    if not issuer:
        return {}
    return {label.name.replace("_", "-"): text for label in _OIDC if (text := given.get(label))}


def with_keystone(api_server: ApiServerSpec, wanted: bool) -> ApiServerSpec:
    if not wanted:
        return api_server
    arguments = tuple(sorted((dict(api_server.arguments) | _OF_KEYSTONE).items()))
    return dataclasses.replace(api_server, arguments=arguments, keystone=True)
