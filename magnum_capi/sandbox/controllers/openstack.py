"""CAPO: a cluster's network and its credential, on loopback."""

import hashlib
import time
from collections.abc import Callable
from urllib.parse import urlsplit

import yaml
from keystoneauth1 import exceptions
from keystoneauth1.identity import v3
from keystoneauth1.session import Session

from magnum_capi.kinds import Object
from magnum_capi.sandbox import loopback
from magnum_capi.sandbox.controllers import cluster as clusters
from magnum_capi.sandbox.controllers import knobs, workload
from magnum_capi.sandbox.controllers.conditions import Condition
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.controllers.objects import deleting, dig, name
from magnum_capi.sandbox.controllers.scope import Scope

FINALIZER = "openstackcluster.infrastructure.cluster.x-k8s.io"
NETWORK_SECONDS = 0.3
# Keystone hashes the secret for each token, which is too slow to ask for at every pass.
VERDICT_SECONDS = 5


def reconcile(scope: Scope, infrastructure: Object, port: Callable[[], int] | None = None) -> None:
    """``port`` chooses the endpoint where the workload API is not the simulated one."""
    cluster = scope.cluster_of(infrastructure)
    ready = bool(dig(infrastructure, "status", "ready"))
    if deleting(infrastructure):
        if not (cluster and refuses_credential(scope, cluster, "Ready")):
            scope.release(infrastructure, FINALIZER)
        return
    if not cluster:
        return
    infrastructure = scope.adopt(infrastructure, finalizer=FINALIZER)
    refusal = None if ready else refuses_credential(scope, cluster, "Ready")
    if error := knobs.read(scope, Knob.INFRASTRUCTURE_ERROR, infrastructure):
        refusal = Condition(
            "Ready", False, "OpenStackError", f"failed to reconcile network: {error}"
        )
    if refusal:
        scope.set_status(infrastructure, [refusal], observedGeneration=None, ready=ready)
    elif ready or scope.took(infrastructure, "network", NETWORK_SECONDS):
        if not dig(infrastructure, "spec", "controlPlaneEndpoint", "host"):
            choose = port or workload.of(scope, cluster).listen
            endpoint = {"host": loopback.HOST, "port": choose()}
            infrastructure = scope.patch(infrastructure, spec={"controlPlaneEndpoint": endpoint})
        scope.set_status(
            infrastructure,
            [Condition("Ready", True, "")],
            observedGeneration=None,
            ready=True,
            initialization={"provisioned": True},
        )


def addresses(machine: Object) -> list[Object]:
    a, b, c = hashlib.sha256(machine["spec"]["providerID"].encode()).digest()[:3]
    return [
        {"type": "InternalIP", "address": f"127.{1 + a % 64}.{b}.{1 + c % 254}"},
        {"type": "InternalDNS", "address": name(machine)},
    ]


def identity(scope: Scope, cluster: Object) -> Object:
    return dict(dig(clusters.infrastructure_of(scope, cluster), "spec", "identityRef", default={}))


def login(scope: Scope, cluster: Object) -> Session | None:
    """With the cluster's credential, if that is for a sandbox's own Keystone."""
    reference = identity(scope, cluster)
    clouds = yaml.safe_load(scope.secret(reference["name"], "clouds.yaml") or b"")
    return _session(dig(clouds, "clouds", reference["cloudName"], "auth", default={}))


def refuses_credential(scope: Scope, cluster: Object, type: str) -> Condition | None:
    """Without a credential that works, CAPO can neither make nor delete anything."""
    if not (reference := identity(scope, cluster)):
        return None
    if (clouds := scope.secret(reference["name"], "clouds.yaml")) is None:
        problem = f'secrets "{reference["name"]}" not found'
    elif not (auth := dig(yaml.safe_load(clouds), "clouds", reference["cloudName"], "auth")):
        problem = f"cloud {reference['cloudName']} is not in clouds.yaml"
    elif _accepted(scope, clouds, auth):
        return None
    else:
        problem = "providerClient authentication err: Authentication failed"
        scope.again_in(VERDICT_SECONDS)
    message = f"Failed to create OpenStack client scope: {problem}"
    return Condition(type, False, "OpenStackAuthenticationFailed", message)


def _accepted(scope: Scope, clouds: bytes, auth: Object) -> bool:
    verdicts: dict[bytes, tuple[float, bool]] = scope.remember("keystone", dict)
    if clouds not in verdicts or verdicts[clouds][0] < time.monotonic():
        accepted = _ask_keystone(auth)
        verdicts[clouds] = (time.monotonic() + VERDICT_SECONDS, accepted)
    return verdicts[clouds][1]


def _ask_keystone(auth: Object) -> bool:
    """Only its refusal counts."""
    try:
        if session := _session(auth):
            session.get_token()
    except exceptions.ClientException as error:
        return not isinstance(error, exceptions.Unauthorized | exceptions.NotFound)
    return True


def _session(auth: Object) -> Session | None:
    url = auth.get("auth_url", "").rstrip("/").removesuffix("/v3")
    if urlsplit(url).hostname != loopback.HOST:
        return None
    credential = v3.ApplicationCredential(
        f"{url}/v3",
        application_credential_id=auth["application_credential_id"],
        application_credential_secret=auth["application_credential_secret"],
    )
    return Session(credential, session=loopback.session(), timeout=30)
