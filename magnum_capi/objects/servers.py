"""Why a Machine has no server. CAPO says it on the OpenStackServer alone, and asks only once."""

import dataclasses
from collections.abc import Mapping

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.objects.cloud_errors import CloudError
from magnum_capi.objects.observed import Machine, Scalable, Server, Snapshot
from magnum_capi.objects.raw import Base, cloud_words, conditions_of, dig, time_of
from magnum_capi.spec.labels.values import duration

# Seconds between a refusal and the next try. Each pause is twice the last.
FIRST_PAUSE, LONGEST_PAUSE = 10, 900
NO_WORDS = "Its server is in state ERROR"


def reduced(base: Base, obj: Object) -> Server | None:
    """None for one that is ready, which is nearly every one."""
    status = obj.get("status") or {}
    if status.get("ready"):
        return None
    condition = conditions_of(obj).get("InstanceReady")
    failed = status.get("instanceState") == "ERROR"
    changed = dig(condition, "lastTransitionTime") if failed else None
    return Server(
        *base,
        failed=failed,
        message=cloud_words(dig(condition, "message") or "") if failed else "",
        instance_id=status.get("instanceID"),
        since=time_of(changed or obj["metadata"].get("creationTimestamp")),
    )


def tries(scalable: Scalable, refused_at: float) -> int:
    """How often in a row the group's servers have been asked for again."""
    count, last = scalable.state.retries or (0, 0)
    return count if refused_at < last + LONGEST_PAUSE else 0


def pause(scalable: Scalable, refused_at: float) -> int:
    return min(FIRST_PAUSE << tries(scalable, refused_at), LONGEST_PAUSE)


def explained(objects: Snapshot, causes: Mapping[str, str]) -> Snapshot:
    """The objects with each server's trouble on its Machine. ``causes`` is by the server's UID."""
    servers = {each.name: each for each in objects.all(kinds.OPENSTACK_SERVER, Server)}
    owners = {each.name: each for each in objects if isinstance(each, Scalable)} if servers else {}
    for machine in objects.all(kinds.MACHINE, Machine) if servers else ():
        server = servers.get(machine.infrastructure or machine.name)
        if not server:
            continue
        if not (server.failed or server.uid in causes):
            if not (machine.server_id or machine.deleting):
                # Meanwhile the Machine goes on saying that it waits for its bootstrap data.
                booting = dataclasses.replace(machine, detail="its server is being made")
                objects = objects.changed(machine.kind, machine.name, booting)
            continue
        words, owner = (
            causes.get(server.uid) or server.message or NO_WORDS,
            owners.get(machine.owner),
        )
        told = dataclasses.replace(
            machine, cloud_error=words, error_kind=CloudError.of(words), refused_at=None
        )
        if server.failed and not (machine.server_id or machine.node):
            told = dataclasses.replace(told, refused_at=server.since, refusal=words.rstrip("."))
            if owner:
                wait = duration(pause(owner, server.since))
                told.cloud_error = f"{told.refusal}. A new server is asked for after {wait}"
        objects = objects.changed(machine.kind, machine.name, told)
    return objects
