"""Reads what Magnum signs a cluster's kubeconfigs with, and what it should."""

import base64
import contextlib

from magnum_capi import kinds
from magnum_capi.cloud import authorities, certificates
from magnum_capi.engine.runtime import management
from magnum_capi.errors import Misconfigured
from magnum_capi.plan.view import View
from magnum_capi.spec.catalog import KeyPair
from magnum_capi.spec.model import ClientCA
from magnum_capi.spec.names import Location


def authority(cluster: Location, purpose: str = "ca") -> KeyPair:
    """From Cluster API's Secret."""
    name = f"{cluster.cluster}-{purpose}"
    secret = management().get(kinds.SECRET, cluster.namespace, name) or {}
    with contextlib.suppress(KeyError, TypeError, ValueError):
        pems = (base64.b64decode(secret["data"][key]).decode() for key in ("tls.crt", "tls.key"))
        if authorities.is_pair(pair := KeyPair(*pems)):
            return pair
    raise Misconfigured(
        f"Secret {name} is missing or damaged. The operator must restore it from a backup of the "
        "management cluster."
    )


def is_right(view: View) -> bool:
    found, wanted = certificates.signer(view.row), _client_ca(view).certificate
    return bool(found and authorities.is_pair(KeyPair(wanted, found.private_key)))


def entries(view: View, cluster_ca: KeyPair | None) -> dict[str, KeyPair]:
    client_ca = _client_ca(view)
    pairs = {"ca": authorities.signer(cluster_ca or authority(view.names), client_ca.certificate)}
    if client_ca.retrofitted:  # The others may still be those that its nodes trust.
        return certificates.whole_set(view.row, pairs, view.now)
    return pairs


def _client_ca(view: View) -> ClientCA:
    assert view.record.cluster.client_ca
    return view.record.cluster.client_ca
