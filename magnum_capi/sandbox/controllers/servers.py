"""CAPO 0.14's OpenStackServer controller: one try for each server, and silence towards its Machine.

Only a server that Nova fails to schedule is made in the cloud, since only Nova can tell why.
"""

import json
import uuid

from magnum_capi import kinds
from magnum_capi.kinds import Kind, Object
from magnum_capi.sandbox.controllers import knobs, nova, openstack
from magnum_capi.sandbox.controllers.conditions import Condition
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.controllers.objects import (
    CLUSTER_NAME,
    deleting,
    dig,
    name,
    now,
    owner_reference,
    uid,
)
from magnum_capi.sandbox.controllers.scope import Scope
from magnum_capi.spec.names import digest

EVENT = Kind("v1", "Event")
BOOT_SECONDS = 0.6
FINALIZER = "openstackserver.infrastructure.cluster.x-k8s.io"
# How gophercloud words a refusal.
UNEXPECTED = "Expected HTTP response code [{}] when accessing [POST {}], but got {} instead: {}"


def boot(scope: Scope, cluster: Object, machine: Object, owner: Object, spec: Object) -> str | None:
    """The provider ID, once the server is ACTIVE. ``spec`` is an OpenStackMachine's."""
    server = scope.get(kinds.OPENSTACK_SERVER, name(owner)) or _create(
        scope, cluster, machine, owner, spec
    )
    state = dig(server, "status", "instanceState")
    if state == "ACTIVE":
        return f"openstack:///{server['status']['instanceID']}"
    if state == "ERROR":
        return None
    instance = dig(server, "status", "instanceID") or str(uuid.uuid4())
    subjects = [spec[key] for key in ("flavor", "flavorID") if key in spec]
    subjects += filter(None, [machine["spec"].get("failureDomain")])
    if text := knobs.read(scope, Knob.PORT_ERROR, machine, subjects):
        _refuse_port(scope, server, text)
    elif text := knobs.read(scope, Knob.SERVER_ERROR, machine, subjects):
        _refuse_server(scope, server, text)
    elif text := knobs.read(scope, Knob.SERVER_FAULT, machine, subjects):
        failed = nova.create_failed(openstack.login(scope, cluster), name(server), text)
        _report(scope, server, "ERROR", failed, "InstanceStateError")
    elif knobs.holds(scope, machine, "boot"):
        # CAPO reports the instance as soon as Nova has taken the request, and sets no condition.
        building = {"ready": False, "instanceID": instance, "instanceState": "BUILD"}
        scope.set_status(server, [], observedGeneration=None, **building)
    elif scope.took(server, "boot", BOOT_SECONDS):
        _report(scope, server, "ACTIVE", instance)
        return f"openstack:///{instance}"
    return None


def delete(scope: Scope, owner: Object) -> bool:
    """Whether the owner's server is gone."""
    if server := scope.get(kinds.OPENSTACK_SERVER, name(owner)):
        scope.delete(server)
        finalize(scope, scope.get(kinds.OPENSTACK_SERVER, name(owner)) or server)
    return not scope.get(kinds.OPENSTACK_SERVER, name(owner))


def finalize(scope: Scope, server: Object) -> None:
    if not deleting(server):
        return
    if cluster := scope.cluster_of(server):
        machine = scope.get(kinds.MACHINE, name(server)) or server
        held = knobs.holds(scope, machine, "delete")
        if held or openstack.refuses_credential(scope, cluster, "Ready"):
            return
        status = server.get("status", {})
        if status.get("instanceState") == "ERROR" and "instanceID" in status:
            nova.delete(openstack.login(scope, cluster), status["instanceID"])
    scope.release(server, FINALIZER)


def _create(scope: Scope, cluster: Object, machine: Object, owner: Object, spec: Object) -> Object:
    metadata = {
        "name": name(owner),
        "labels": {CLUSTER_NAME: name(cluster)},
        "finalizers": [FINALIZER],
        "ownerReferences": [owner_reference(owner, controller=False)],
    }
    own: Object = {
        **{key: spec[key] for key in ("flavor", "flavorID", "image", "rootVolume") if key in spec},
        "identityRef": openstack.identity(scope, cluster),
        "ports": spec.get("ports", [{}]),
        "sshKeyName": spec.get("sshKeyName", ""),
    }
    if zone := machine["spec"].get("failureDomain"):
        own["availabilityZone"] = zone
    return scope.create(kinds.OPENSTACK_SERVER, metadata, spec=own)


def _report(
    scope: Scope,
    server: Object,
    state: str,
    instance: str | None,
    reason: str = "",
    message: str = "",
) -> None:
    ready = state == "ACTIVE"
    scope.set_status(
        server,
        [Condition(type, ready, reason, message) for type in ("Ready", "InstanceReady")],
        observedGeneration=None,
        ready=ready,
        instanceID=instance,
        instanceState=state,
    )


def _refuse_port(scope: Scope, server: Object, text: str) -> None:
    """It leaves no condition, only an Event. Unlike a server, a port is asked for again."""
    scope.set_status(server, [], observedGeneration=None, ready=False)
    body = json.dumps({"NeutronError": {"type": "OverQuota", "message": text, "detail": ""}})
    refusal = UNEXPECTED.format("201 202", "https://neutron.invalid/v2.0/ports", 409, body)
    _warn(scope, server, "FailedCreatePort", f"Failed to create port {name(server)}-0: {refusal}")


def _refuse_server(scope: Scope, server: Object, text: str) -> None:
    body = json.dumps({"forbidden": {"code": 403, "message": text}})
    refusal = UNEXPECTED.format("200 202", "https://nova.invalid/v2.1/servers", 403, body)
    _warn(scope, server, "FailedCreateServer", f"Failed to create server {name(server)}: {refusal}")
    message = f"error creating Openstack instance: {refusal}"
    _report(scope, server, "ERROR", None, "InstanceCreateFailed", message)


def _warn(scope: Scope, server: Object, reason: str, message: str) -> None:
    title = f"{name(server)}.{digest([uid(server), message])}"
    if scope.get(EVENT, title):
        return
    subject = {key: server["metadata"][key] for key in ("name", "namespace", "uid")}
    scope.create(
        EVENT,
        {"name": title},
        involvedObject={"apiVersion": server["apiVersion"], "kind": server["kind"], **subject},
        type="Warning",
        # As CAPO's recorder does.
        reason=reason.title(),
        message=message,
        source={"component": "openstack-controller"},
        firstTimestamp=now(),
        lastTimestamp=now(),
        count=1,
    )
