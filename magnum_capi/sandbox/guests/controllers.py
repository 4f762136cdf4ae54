"""The simulated controllers, with a guest behind each Machine."""

import datetime
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.sandbox import loopback
from magnum_capi.sandbox.controllers import fleet, machine, openstack, pki, simulator, workload
from magnum_capi.sandbox.controllers.conditions import Condition
from magnum_capi.sandbox.controllers.objects import (
    CLONED_FROM,
    CONTROL_PLANE,
    annotations,
    deleting,
    dig,
    labels,
    name,
    owner_reference,
    uid,
)
from magnum_capi.sandbox.controllers.scope import Scope
from magnum_capi.sandbox.errors import SandboxError
from magnum_capi.sandbox.folder import Settings
from magnum_capi.sandbox.guests.guest import Guest, Server
from magnum_capi.sandbox.guests.stand_ins import POLL_SECONDS, Member, StandIns
from magnum_capi.sandbox.guests.subnet import FLOATING_IP, Subnet
from magnum_capi.sandbox.guests.user_data import Bootstrap
from magnum_capi.sandbox.real.network import Address

FINALIZER = "sandbox.magnum-capi/guest"
API_PORT = 6443
# For a cluster on a network of the tenant's own.
DEFAULT_CIDR = "10.0.0.0/24"
REASONS = {"True": "NodeReady", "False": "NodeNotReady", "Unknown": "NodeReadyUnknown"}


@dataclass
class Running:
    """What one cluster has outside the management cluster."""

    subnet: Subnet
    stand_ins: StandIns
    guests: dict[str, Guest] = field(default_factory=dict)
    api_servers: list[str] = field(default_factory=list)

    def may_boot(self) -> bool:
        """A guest that waits keeps the host's time, so a busy control plane would time it out."""
        return not self.guests or self.stand_ins.settled

    def api_server(self) -> Address:
        if not self.api_servers:
            raise ConnectionRefusedError
        return self.api_servers[0], API_PORT


def cast(sandbox: Path) -> simulator.Cast:
    replaced = {
        openstack.reconcile: _reconcile_network,
        machine.reconcile: partial(machine.reconcile, real=_real_node),
    }
    simulated = [(kind, replaced.get(each, each)) for kind, each in simulator.CONTROLLERS]
    return simulator.Cast(
        controllers=(*simulated, (kinds.CLUSTER, partial(_reconcile_guests, sandbox))),  # type: ignore[arg-type]
        sweepers=(*simulator.Cast().sweepers, _close_orphans),
    )


def _reconcile_network(scope: Scope, infrastructure: Object) -> None:
    if not dig(infrastructure, "spec", "controlPlaneEndpoint", "host"):
        endpoint = {"host": FLOATING_IP, "port": loopback.free_port()}
        infrastructure = scope.patch(infrastructure, spec={"controlPlaneEndpoint": endpoint})
    openstack.reconcile(scope, infrastructure)


def _reconcile_guests(sandbox: Path, scope: Scope, cluster: Object) -> None:
    machines = [m for m in scope.members(cluster, kinds.MACHINE) if "providerID" in m["spec"]]
    if not machines:
        return
    scope.again_in(POLL_SECONDS)
    if uid(cluster) not in _running(scope):
        _running(scope)[uid(cluster)] = _open(sandbox, scope, cluster)
    running = _running(scope)[uid(cluster)]
    for each in machines:
        if deleting(each) and fleet.FINALIZER not in each["metadata"]["finalizers"]:
            if guest := running.guests.pop(name(each), None):
                guest.destroy()
            scope.release(each, FINALIZER)
        elif not deleting(each) and name(each) not in running.guests and running.may_boot():
            each = scope.adopt(each, finalizer=FINALIZER)
            server, guest = _server(scope, cluster, each, running), Guest(sandbox, name(each))
            # Certificates that a joining node makes must not lie in the cluster's future.
            clock = running.stand_ins.clock or datetime.datetime.now(datetime.UTC)
            guest.start(server, running.subnet, clock)
            running.guests[name(each)] = guest
    booted = [(m, running.guests[name(m)]) for m in machines if name(m) in running.guests]
    running.api_servers = [guest.address for m, guest in booted if CONTROL_PLANE in labels(m)]
    running.stand_ins.members = {
        m["spec"]["providerID"]: Member(
            _addresses(guest),
            {key: text for key, text in labels(m).items() if key.startswith("node-role.")},
        )
        for m, guest in booted
    }
    # The simulated autoscaler's status goes where the driver reads it.
    reports = [make() for make in workload.of(scope, cluster).objects.values()]
    running.stand_ins.config_maps = [each for each in reports if each["kind"] == "ConfigMap"]


def _open(sandbox: Path, scope: Scope, cluster: Object) -> Running:
    if not scope.get(kinds.SECRET, title := f"{name(cluster)}-sa"):
        metadata = {"name": title, "ownerReferences": [owner_reference(cluster, False)]}
        scope.create(kinds.SECRET, metadata, data=service_account_keys().as_secret_data())
    infrastructure = scope.get(kinds.OPENSTACK_CLUSTER, name(cluster))
    subnets = dig(infrastructure, "spec", "managedSubnets", default=[{"cidr": DEFAULT_CIDR}])
    port, authority = (
        cluster["spec"]["controlPlaneEndpoint"]["port"],
        workload.authority(scope, cluster),
    )
    subnet, folder = Subnet(subnets[0]["cidr"]), sandbox / "controllers" / uid(cluster)
    running = Running(subnet, StandIns(f"https://{FLOATING_IP}:{port}", authority, folder, subnet))
    subnet.balance(port, running.api_server)
    settings = Settings.read(sandbox)
    subnet.serve(settings.keystone_port, settings.cloud_port)
    return running


def service_account_keys() -> pki.Pair:
    key = rsa.generate_private_key(65537, 2048)
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return pki.Pair(
        key.public_key().public_bytes(pki.PEM, serialization.PublicFormat.SubjectPublicKeyInfo),
        key.private_bytes(pki.PEM, form, serialization.NoEncryption()),
    )


def _server(scope: Scope, cluster: Object, owner: Object, running: Running) -> Server:
    origins, version = annotations(owner), owner["spec"]["version"]
    if is_control_plane := CONTROL_PLANE in labels(owner):
        spec = next(scope.ancestors(owner))["spec"]["kubeadmConfigSpec"]
    else:
        source = scope.get(kinds.BOOTSTRAP_TEMPLATE, origins[fleet.BOOTSTRAPPED_FROM])
        spec = dig(source, "spec", "template", "spec")
    server = dig(
        scope.get(kinds.MACHINE_TEMPLATE, origins[CLONED_FROM]), "spec", "template", "spec"
    )
    if not (spec and server):
        raise SandboxError(f"The templates of Machine {name(owner)} are gone.")
    bootstrap = Bootstrap(cluster, spec, version, scope.secret)
    first = is_control_plane and not running.stand_ins.clock
    return Server(
        owner["spec"]["providerID"].rpartition("/")[2],
        version,
        bootstrap.init() if first else bootstrap.join(running.stand_ins.token, is_control_plane),
        {disk["name"]: disk["sizeGiB"] for disk in server.get("additionalBlockDevices", ())},
    )


def _real_node(scope: Scope, cluster: Object, owner: Object) -> machine.RealNode:
    running = _running(scope).get(uid(cluster))
    if not running or not (guest := running.guests.get(name(owner))):
        return machine.RealNode(None, None)
    nodes, ready = running.stand_ins.nodes, None
    found = dig(nodes, owner["spec"]["providerID"], "status", "conditions", default=[])
    for each in found:
        if each["type"] == "Ready":
            holds = {"True": True, "False": False}.get(each["status"])
            message = "" if holds else f"* Node.Ready: {each['message']}"
            ready = Condition("NodeReady", holds, REASONS[each["status"]], message)
    return machine.RealNode(ready, _addresses(guest))


def _addresses(guest: Guest) -> list[Object]:
    return [
        {"type": "InternalIP", "address": guest.address},
        {"type": "Hostname", "address": guest.name},
    ]


def _close_orphans(scope: Scope) -> None:
    for gone in _running(scope).keys() - set(map(uid, scope.all(kinds.CLUSTER))):
        running = _running(scope).pop(gone)
        running.stand_ins.close()
        running.subnet.close()


def _running(scope: Scope) -> dict[str, Running]:
    return scope.remember(Running, dict)
