"""The management cluster's API, and the kinds that it serves."""

import functools
from collections.abc import Iterator

from magnum_capi import conf, kinds
from magnum_capi.cli.checks import options
from magnum_capi.cli.checks.finding import Finding, failure, fine, warning
from magnum_capi.conf import Settings
from magnum_capi.engine.runtime import current, management
from magnum_capi.errors import DriverError, Unavailable
from magnum_capi.kinds import Kind, Object
from magnum_capi.kube import reader
from magnum_capi.kube.clock import TOLERANCE
from magnum_capi.spec import cluster_api

CLUSTER_API = f"Cluster API {cluster_api.SOUND} (clusterctl init --infrastructure openstack)"
CAPO = "the OpenStack provider 0.13 or later (clusterctl init --infrastructure openstack)"
FLUX = "Flux 2.7.5, or 2.8.8 or later (flux install)"
_ORC = "OpenStack Resource Controller, without whose CRDs the OpenStack provider exits"


def connection(settings: Settings) -> Iterator[Finding]:
    client = management()
    try:
        # Unlike /version, this is closed to anonymous callers.
        served = client.request("GET", "/api")
        version = client.request("GET", "/version")
    except Unavailable as error:
        yield failure(
            error.operator_text,
            "Compare the kubeconfig's server and CA with the cluster's, and open the way there.",
        )
    except DriverError as error:
        yield failure(
            error.operator_text,
            f"Set [{conf.GROUP}] kubeconfig to a file that Magnum's user may read, with a token "
            "of the ServiceAccount magnum-capi.",
        )
    else:
        if served and version and "gitVersion" in version:
            yield fine(f"Kubernetes {version['gitVersion']} answers at {client.server}.")
        else:
            yield failure(
                f"{client.server} is no Kubernetes API.", "Correct the kubeconfig's server."
            )


def clocks(settings: Settings) -> Iterator[Finding]:
    management().request("GET", "/api")
    if (ahead := current().clock.ahead) is None:
        yield warning(
            "The management cluster gave no time, or gave it too late to be of use.",
            "See that its API answers promptly, and that no proxy drops the header Date.",
        )
    elif abs(ahead) > TOLERANCE:
        side = "ahead of" if ahead > 0 else "behind"
        yield warning(
            f"This host's clock is {abs(ahead):.0f} seconds {side} the management cluster's, "
            "by which the driver goes.",
            "Synchronise both with NTP, and any proxy in between.",
        )
    else:
        yield fine("This host's clock agrees with the management cluster's.")


def definitions(settings: Settings) -> Iterator[Finding]:
    needed = [*reader.kinds_read(), kinds.HELM_REPOSITORY, kinds.ORC_IMAGE]
    if provider := options.pool_provider(settings):
        needed += [kinds.BOOTSTRAP_CONFIG, provider]
    custom = [kind for kind in needed if "." in kind.group and not kind.group.endswith(".k8s.io")]
    discover = functools.cache(lambda path: management().request("GET", path) or {})

    def serves(api_version: str, kind: Kind) -> bool:
        listed = discover(f"/apis/{api_version}").get("resources") or ()
        return any(each["name"] == kind.plural for each in listed)

    missing = [kind for kind in custom if not serves(kind.api_version, kind)]
    for kind in missing:
        offered = [
            each["groupVersion"] for each in discover(f"/apis/{kind.group}").get("versions", ())
        ]
        others = ", ".join(version for version in offered if serves(version, kind))
        fault = f"serves only {others}" if others else "is missing"
        source = f"the provider of {kind.name}" if kind == provider else _source(kind)
        yield failure(
            f"CRD {kind.plural}.{kind.group} {fault}. The driver needs {kind.api_version}.",
            f"Install {source}.",
        )
    if kinds.HELM_RELEASE not in missing and not _can_retry_releases():
        yield failure(
            "HelmRelease has no spec.install.strategy, so every release would be refused.",
            f"Upgrade to {FLUX}.",
        )
    elif not missing:
        yield fine(f"All {len(custom)} are served at the versions that the driver uses.")


def _source(kind: Kind) -> str:
    if kind == kinds.ORC_IMAGE:
        return _ORC
    if kind.group.endswith("fluxcd.io"):
        return FLUX
    return CAPO if kind.group == kinds.OPENSTACK_CLUSTER.group else CLUSTER_API


def _can_retry_releases() -> bool:
    """Flux added the field within one API version. A CRD with no schema takes any field."""
    release = kinds.HELM_RELEASE
    document = management().request("GET", f"/openapi/v3/apis/{release.api_version}") or {}
    schemas = document.get("components", {}).get("schemas", {})
    schema: Object = next((v for k, v in schemas.items() if k.endswith(f".{release.name}")), {})
    for key in ("spec", "install"):
        schema = schema.get("properties", {}).get(key, {})
    return "properties" not in schema or "strategy" in schema["properties"]
