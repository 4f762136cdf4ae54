"""Bounded reads from a workload cluster's API. Tenants control all that it answers."""

import base64
import contextlib
import json
import ssl
from collections.abc import Collection
from dataclasses import dataclass, field
from http.client import HTTPException
from typing import Any

import requests
import urllib3
import yaml

from magnum_capi.kinds import Object
from magnum_capi.kube import cutoff, kubeconfig
from magnum_capi.objects.raw import dig

SIZE_LIMIT = 256 * 1024

_SERVICES_LIMIT, _MAX_SERVICES = 4096 * 1024, 1000
_WORKLOADS_LIMIT = 1024 * 1024
# Flux puts this label on each object of a release.
_RELEASE = "helm.toolkit.fluxcd.io/name"
# The fields of each kind's status that count the pods which it wants and has.
_POD_COUNTS = {
    "DaemonSet": ("desiredNumberScheduled", "numberReady"),
    "Deployment": ("replicas", "readyReplicas"),
}
_KEEP_ADDRESS = "loadbalancer.openstack.org/keep-floatingip"
_UNUSABLE = "the cluster's kubeconfig is not usable"
_MALFORMED = (AttributeError, LookupError, RecursionError, TypeError, ValueError)


class ReadFailed(Exception):
    """Its text is for tenants. It quotes nothing, and is the same for the same fault."""


@dataclass(frozen=True, slots=True)
class Access:
    """All that is taken from a workload kubeconfig: no plug-in, proxy or reference to a file."""

    server: str
    # Kept for later reads: loading an RSA key and first signing with it cost as much as the rest.
    context: ssl.SSLContext
    token: str = field(repr=False)

    @classmethod
    def from_secret(cls, secret: Object) -> "Access":
        with contextlib.suppress(*_MALFORMED, yaml.YAMLError, ssl.SSLError):
            text = base64.b64decode(secret["data"]["value"])
            if len(text) > SIZE_LIMIT:
                raise ReadFailed(_UNUSABLE)
            document = yaml.safe_load(text)
            cluster, user = (kubeconfig.current(document, part) for part in ("cluster", "user"))
            server, token = cluster["server"].rstrip("/"), user.get("token", "").strip()
            ca = base64.b64decode(cluster["certificate-authority-data"])
            pair = [
                base64.b64decode(user.get(f"client-{p}-data", "")) for p in ("certificate", "key")
            ]
            if server.startswith("https://") and ca and (pair[1] or token):
                return cls(server, kubeconfig.tls_context(ca, *pair), token)
        raise ReadFailed(_UNUSABLE)


def config_map(access: Access, namespace: str, name: str, timeout: float) -> Object | None:
    """The ConfigMap's data, or None if there is none of that name."""
    request = {"url": f"configmaps/{name}", "namespace": namespace}
    if (body := _get(access, request, timeout, SIZE_LIMIT, "its ConfigMap")) is None:
        return None
    try:
        return {**(json.loads(body).get("data") or {})}
    except _MALFORMED:
        raise ReadFailed("the cluster's API did not answer with a ConfigMap") from None


def services_releasing_addresses(access: Access, timeout: float) -> tuple[str, ...]:
    """As namespace/name, those whose floating IP the cloud controller would release."""
    request = {"url": "services", "params": {"fieldSelector": "spec.type=LoadBalancer"}}
    body = _get(access, request, timeout, _SERVICES_LIMIT, "its list of Services")
    try:
        found = [each["metadata"] for each in json.loads(body or "")["items"] or ()]
        plain = [m for m in found if not _keeps_address(m.get("annotations") or {})]
        return tuple(f"{m['namespace']:.63}/{m['name']:.63}" for m in plain[:_MAX_SERVICES])
    except _MALFORMED:
        raise ReadFailed("the cluster's API did not answer with Services") from None


def stopped(access: Access, releases: Collection[str], timeout: float) -> dict[str, str]:
    """By release, a workload of it that has no ready pod. One that is merely short is no fault."""
    params = {"labelSelector": f"{_RELEASE} in ({','.join(releases)})", "resourceVersion": "0"}
    found = {}
    for kind, (wanted, ready) in _POD_COUNTS.items():
        request = {"url": f"{kind.lower()}s", "version": "apps/v1", "params": params}
        body = _get(access, request, timeout, _WORKLOADS_LIMIT, f"its list of {kind}s")
        try:
            for each in json.loads(body or "{}").get("items") or ():
                metadata, status = each["metadata"], each["status"]
                if status.get(wanted) and not status.get(ready):
                    title = f"{kind} {metadata['namespace']:.63}/{metadata['name']:.63}"
                    found[metadata["labels"][_RELEASE]] = title
        except _MALFORMED:
            raise ReadFailed(f"the cluster's API did not answer with {kind}s") from None
    return found


def blocking_budgets(access: Access, timeout: float) -> list[str]:
    """The PodDisruptionBudgets that cover a pod and let none go, as namespace/name."""
    request = {"url": "poddisruptionbudgets", "version": "policy/v1"}
    body = _get(access, request, timeout, _WORKLOADS_LIMIT, "its list of budgets")
    try:
        return [
            "{namespace:.63}/{name:.63}".format_map(each["metadata"])
            for each in json.loads(body or "{}").get("items") or ()
            if dig(each, "status", "expectedPods") and not each["status"].get("disruptionsAllowed")
        ]
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise ReadFailed("the cluster's API did not answer with budgets") from None


def credential_users(access: Access, credential_id: str, timeout: float) -> str:
    """The other drivers put it in a Secret cloud-config, which a pod reads only at its start."""

    def read(url: str, namespace: str) -> Any:
        request = {"url": url, "namespace": namespace}
        return json.loads(_get(access, request, timeout, _WORKLOADS_LIMIT, f"its {url}") or "{}")

    try:
        for namespace in ("kube-system", "openstack-system"):
            if not (secret := read("secrets/cloud-config", namespace)):
                continue
            files = map(base64.b64decode, secret["data"].values())
            if not any(credential_id.encode() in each for each in files):
                return f"Secret {namespace}/cloud-config does not have it yet."
            written = max(each["time"] for each in secret["metadata"]["managedFields"])
            older = [
                f"{pod['metadata']['name']:.253}"
                for pod in read("pods", namespace)["items"]
                if pod["metadata"]["creationTimestamp"] < written
                for volume in pod["spec"].get("volumes") or ()
                if dig(volume, "secret", "secretName") == "cloud-config"
            ]
            if older:
                return f"Run kubectl -n {namespace} delete pod {' '.join(older[:3])}"
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise ReadFailed("the cluster's API did not answer with a Secret and pods") from None
    return ""


def _keeps_address(annotations: Object) -> bool:
    """The controller takes only "true". Whoever wrote "True" or "yes" meant the same."""
    return bool(annotations.get(_KEEP_ADDRESS, "false").strip().lower() != "false")


def _get(access: Access, request: Object, timeout: float, most: int, what: str) -> bytes | None:
    import pykube

    adapter = _Adapter(access.context)
    api = pykube.HTTPClient(
        pykube.KubeConfig.from_url(access.server), timeout, http_adapter=adapter
    )
    api.session.trust_env = False
    api.session.headers["Accept-Encoding"] = "identity"
    if access.token:
        api.session.headers["Authorization"] = f"Bearer {access.token}"
    limit = cutoff.Cutoff()
    too_slow = f"the cluster's API did not answer within {timeout} seconds"
    try:
        with api.session, limit.armed(timeout), api.get(**request, stream=True) as response:
            if response.status_code == 404:
                return None
            body = response.raw.read(most + 1, decode_content=False)
    except (urllib3.exceptions.HTTPError, HTTPException, OSError, ValueError) as error:
        slow = isinstance(error, requests.Timeout | urllib3.exceptions.ReadTimeoutError)
        if limit.reached or slow:
            raise ReadFailed(too_slow) from None
        if isinstance(error, requests.exceptions.SSLError):
            raise ReadFailed("no trusted connection to the cluster's API could be made") from None
        raise ReadFailed("the cluster's API cannot be reached") from None
    if limit.reached:
        raise ReadFailed(too_slow)
    if len(body) > most:
        raise ReadFailed(f"{what} is larger than {most // 1024} KiB")
    return bytes(body)


class _Adapter(requests.adapters.HTTPAdapter):
    """Replaces pykube's own, which leaves the key in a temporary file that anyone can read."""

    def __init__(self, context: ssl.SSLContext) -> None:
        super().__init__(pool_connections=1, pool_maxsize=1)
        self.poolmanager.connection_pool_kw["ssl_context"] = context
        self.poolmanager.pool_classes_by_scheme = cutoff.POOLS

    def cert_verify(self, *args: Any, **kwargs: Any) -> None:
        """The inherited one would add the public CAs to the context."""

    def send(self, request: Any, *args: Any, **kwargs: Any) -> requests.Response:
        response = super().send(request, *args, **kwargs)
        if response.status_code in (200, 404):
            return response
        # Here, because a session reads all of a redirect's body even when told not to follow it.
        response.close()
        raise ReadFailed(f"the cluster's API answered with status {response.status_code}")
