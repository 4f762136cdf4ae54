"""Declares each control plane's etcd external, since no simulated server runs a member.

The real controller would else dial each member through its kubelet. This is the only change that
the sandbox makes to what a driver writes. An annotation keeps the settings that it displaced.
"""

import json
import ssl
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.sandbox.controllers import pki
from magnum_capi.sandbox.controllers.objects import (
    CLUSTER_NAME,
    annotations,
    deleting,
    dig,
    name,
    owner_reference,
)
from magnum_capi.sandbox.controllers.scope import Scope
from magnum_capi.sandbox.loopback import HOST

EXTERNAL = {
    "endpoints": [f"https://{HOST}:2379"],
    "caFile": "/etc/kubernetes/pki/etcd/ca.crt",
    "certFile": "/etc/kubernetes/pki/apiserver-etcd-client.crt",
    "keyFile": "/etc/kubernetes/pki/apiserver-etcd-client.key",
}
PATH = "/spec/kubeadmConfigSpec/clusterConfiguration/etcd"
DISPLACED = "sandbox.magnum-capi/local-etcd"


def serve(certificates: Path) -> Object:
    """Starts the admission webhook, and returns its configuration."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificates / "tls.crt", certificates / "tls.key")
    server = ThreadingHTTPServer((HOST, 0), _Handler)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    rule = {
        "apiGroups": [kinds.CONTROL_PLANE.group],
        "apiVersions": [kinds.CONTROL_PLANE.api_version.rpartition("/")[2]],
        "operations": ["CREATE", "UPDATE"],
        "resources": [kinds.CONTROL_PLANE.plural],
    }
    webhook = {
        "name": "external-etcd.sandbox.magnum-capi",
        "admissionReviewVersions": ["v1"],
        "clientConfig": {"url": f"https://{HOST}:{server.server_port}/"},
        "rules": [rule],
        "sideEffects": "None",
    }
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "external-etcd"},
        "webhooks": [webhook],
    }


def reconcile(scope: Scope, cluster: Object) -> None:
    """With an external etcd, the user must supply the API server's certificate for it."""
    title = f"{name(cluster)}-apiserver-etcd-client"
    if not deleting(cluster) and not scope.get(kinds.SECRET, title):
        metadata = {
            "name": title,
            "labels": {CLUSTER_NAME: name(cluster)},
            "ownerReferences": [owner_reference(cluster, controller=False)],
        }
        scope.create(kinds.SECRET, metadata, data=pki.admin(pki.authority()).as_secret_data())


def _patch(control_plane: Object) -> list[Object]:
    patch: list[Object] = [{"op": "add", "path": PATH, "value": {"external": EXTERNAL}}]
    if local := dig(control_plane, *PATH.split("/")[1:], "local"):
        kept = {**annotations(control_plane), DISPLACED: json.dumps(local)}
        patch.append({"op": "add", "path": "/metadata/annotations", "value": kept})
    return patch


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        patch = _patch(review["request"]["object"])
        review["response"] = {
            "uid": review.pop("request")["uid"],
            "allowed": True,
            "patchType": "JSONPatch",
            "patch": pki.encode(json.dumps(patch).encode()),
        }
        body = json.dumps(review).encode()
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Keeps requests off stderr."""
