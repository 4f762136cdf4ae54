"""Stand-ins for what runs against a cluster's own API: cloud controller, CNI and Cluster API.

They have a thread of their own, since an emulated API server can take long to answer.
"""

import datetime
import email.utils
import logging
import secrets
import threading
from pathlib import Path
from typing import NamedTuple

import requests

from magnum_capi import kinds
from magnum_capi.kinds import Kind, Object
from magnum_capi.sandbox.controllers import pki
from magnum_capi.sandbox.controllers.objects import dig, name
from magnum_capi.sandbox.errors import SandboxError
from magnum_capi.sandbox.folder import write_private
from magnum_capi.sandbox.guests.subnet import Subnet
from magnum_capi.sandbox.guests.user_data import UNINITIALIZED
from magnum_capi.sandbox.kube_client import KubeClient, path_of

LOG = logging.getLogger(__name__)

NODE = Kind("v1", "Node")
TAINTS = ("node.cloudprovider.kubernetes.io/uninitialized", UNINITIALIZED["key"])
POLL_SECONDS = 5


class Member(NamedTuple):
    """What the cloud and Cluster API know of a server."""

    addresses: list[Object]
    labels: dict[str, str]


class _Admin(KubeClient):
    def __init__(self, url: str, authority: pki.Pair, folder: Path) -> None:
        write_private(folder / "ca.crt", authority.certificate.decode())
        write_private(folder / "admin.pem", b"".join(pki.admin(authority)).decode())
        super().__init__(url, folder / "ca.crt", "")
        del self._session.headers["Authorization"]
        self._session.cert = str(folder / "admin.pem")


class StandIns:
    def __init__(self, url: str, authority: pki.Pair, folder: Path, subnet: Subnet) -> None:
        self.members: dict[str, Member] = {}
        """By provider ID. The caller keeps this and the next up to date."""
        self.config_maps: list[Object] = []
        self.nodes: dict[str, Object] | None = None
        """By provider ID. None while the API does not answer."""
        self.clock: datetime.datetime | None = None
        """The control plane's time, at its last answer."""
        self.settled = False
        """Whether the first node has got through its start, which ends with CoreDNS."""
        self.token = f"{secrets.token_hex(3)}.{secrets.token_hex(8)}"
        self._api, self._subnet = _Admin(url, authority, folder), subnet
        self._routes: set[tuple[str, str]] = set()
        self._has_token = False
        self._closed = threading.Event()
        threading.Thread(target=self._run, daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _run(self) -> None:
        while not self._closed.wait(POLL_SECONDS):
            try:
                self._pass()
            except requests.RequestException:
                self.nodes = None
            except SandboxError as error:
                LOG.info("%s", error)

    def _pass(self) -> None:
        answer = self._api.request("GET", path_of(NODE, None))
        self.clock = email.utils.parsedate_to_datetime(answer.headers["Date"])
        nodes = [{"apiVersion": "v1", "kind": "Node", **each} for each in answer.json()["items"]]
        self.nodes = {node["spec"].get("providerID"): node for node in nodes}
        for provider_id, node in self.nodes.items():
            if member := self.members.get(provider_id):
                self._route_pods(node, member)
                self._initialize(node, member)
            else:
                LOG.warning("No server has the ID %s, so Node %s goes.", provider_id, name(node))
                self._api.delete(node)
        if not self._has_token:
            self._put(self._token_secret())
            self._has_token = True
        if not self.settled:
            dns = self._api.get(kinds.DEPLOYMENT, "kube-system", "coredns")
            self.settled = bool(dig(dns, "status", "readyReplicas"))
        for config_map in self.config_maps:
            self._put(config_map)

    def _initialize(self, node: Object, member: Member) -> None:
        taints = node["spec"].get("taints", [])
        if any(each["key"] in TAINTS for each in taints):
            node = self._api.patch(node, {"status": {"addresses": member.addresses}}, "status")
            kept = [each for each in node["spec"]["taints"] if each["key"] not in TAINTS]
            guard = {"resourceVersion": node["metadata"]["resourceVersion"]}
            metadata = {**guard, "labels": member.labels}
            self._api.patch(node, {"metadata": metadata, "spec": {"taints": kept}})

    def _route_pods(self, node: Object, member: Member) -> None:
        """Each node has a bridge for its pods, and the router knows the way to it."""
        route = (dig(node, "spec", "podCIDR"), member.addresses[0]["address"])
        if route[0] and route not in self._routes:
            self._subnet.route(*route)
            self._routes.add(route)

    def _token_secret(self) -> Object:
        """It never expires, since the guests' clocks disagree with the host's."""
        public, _, private = self.token.partition(".")
        return {
            "apiVersion": "v1",
            "kind": kinds.SECRET.name,
            "metadata": {"name": f"bootstrap-token-{public}", "namespace": "kube-system"},
            "type": "bootstrap.kubernetes.io/token",
            "stringData": {
                "token-id": public,
                "token-secret": private,
                "usage-bootstrap-signing": "true",
                "usage-bootstrap-authentication": "true",
                "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
            },
        }

    def _put(self, obj: Object) -> None:
        self._api.request(
            "PATCH",
            path_of(Kind.of(obj), obj["metadata"]["namespace"], name(obj)),
            json=obj,
            params={"fieldManager": "sandbox", "force": "true"},
            headers={"Content-Type": "application/apply-patch+yaml"},
        )
