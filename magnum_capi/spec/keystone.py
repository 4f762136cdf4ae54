"""What the API server needs to take Keystone's tokens."""

import dataclasses

from magnum_capi.spec.model import ApiServerSpec

# kubeadm mounts this folder into the API server's pod as it is.
_FOLDER = "/etc/kubernetes/pki/keystone"
AUTHENTICATION = f"{_FOLDER}/authentication.yaml"
AUTHORIZATION = f"{_FOLDER}/authorization.yaml"
REFUSAL = f"{_FOLDER}/refusal.yaml"

_ARGUMENTS = {
    "authentication-token-webhook-config-file": AUTHENTICATION,
    # The only version that k8s-keystone-auth reads.
    "authentication-token-webhook-version": "v1beta1",
    "authorization-config": AUTHORIZATION,
}


def applied(api_server: ApiServerSpec, wanted: bool) -> ApiServerSpec:
    if not wanted:
        return api_server
    arguments = tuple(sorted((dict(api_server.arguments) | _ARGUMENTS).items()))
    return dataclasses.replace(api_server, arguments=arguments, keystone=True)
