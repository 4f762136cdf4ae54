"""Finds the two causes of a missing server that its OpenStackServer does not give.

Only Nova knows why a server went into ERROR, and a refused port leaves only an Event.
"""

import math

from magnum_capi import kinds, logs
from magnum_capi.cloud import servers
from magnum_capi.engine import probes
from magnum_capi.engine.memory import ServerCause
from magnum_capi.engine.runtime import current, management
from magnum_capi.errors import DriverError
from magnum_capi.objects.observed import Server, Snapshot
from magnum_capi.objects.raw import cloud_words, dig, one_line
from magnum_capi.spec.names import Location

LOG = logs.logger(__name__)

# Seconds that a server gets to make its ports. Asking again waits as long as the server has waited.
PATIENCE, LONGEST_PAUSE = 15, 300
# Health names no more machines than this, and a full cloud refuses hundreds for one cause.
_ASKED_AT_ONCE = 3


def find(cluster: Location, objects: Snapshot, now: float) -> tuple[dict[str, str], float]:
    """The causes by the server's UID, and when to look again."""
    missing = [
        each
        for each in objects.all(kinds.OPENSTACK_SERVER, Server)
        if not each.deleting
        and (each.instance_id and not each.message if each.failed else not each.instance_id)
    ]
    if not missing:
        return {}, math.inf
    memory, moment = current().memory(cluster.uuid), current().clock.monotonic()
    known = {s.uid: memory.servers.get(s.uid) or _unasked(s, now, moment) for s in missing}
    due = [each for each in missing if known[each.uid].due <= moment]
    in_error = [each for each in due if each.failed][:_ASKED_AT_ONCE]
    unmade = [each for each in due if not each.failed]
    answers = _ask(cluster, in_error, unmade) if due else {}
    for each in (*in_error, *unmade):
        final = each.failed and each.uid in answers
        pause = math.inf if final else min(max(now - each.since, PATIENCE), LONGEST_PAUSE)
        known[each.uid] = ServerCause(answers.get(each.uid), moment + pause)
    asked = {each.uid for each in (*in_error, *unmade)} | memory.servers.keys()
    memory.servers = {uid: each for uid, each in known.items() if uid in asked}
    causes = {uid: each.words for uid, each in known.items() if each.words}
    return causes, now + min(each.due for each in known.values()) - moment


def _unasked(server: Server, now: float, moment: float) -> ServerCause:
    return ServerCause(None, moment + (0 if server.failed else server.since + PATIENCE - now))


def _ask(cluster: Location, in_error: list[Server], unmade: list[Server]) -> dict[str, str | None]:
    answers: dict[str, str | None] = {}
    try:
        held = probes.credential(cluster) if in_error else None
        for server in in_error:
            assert held and server.instance_id
            fault = servers.fault(held, server.instance_id)
            answers[server.uid] = fault and one_line(fault)
        return (_refused_ports(cluster) if unmade else {}) | answers
    except DriverError as error:
        LOG.warning(
            "Cluster %s: a server's fault is unknown: %s", cluster.uuid, error.operator_text
        )
        return answers


def _refused_ports(cluster: Location) -> dict[str, str]:
    selector = f"involvedObject.kind%3D{kinds.OPENSTACK_SERVER.name},type%3DWarning"
    path = f"/api/v1/namespaces/{cluster.namespace}/events?fieldSelector={selector}"
    events = (management().request("GET", path) or {}).get("items") or ()
    return {
        dig(event, "involvedObject", "uid"): cloud_words(event.get("message") or "")
        for event in sorted(events, key=lambda each: each.get("lastTimestamp") or "")
        # CAPO's recorder puts each reason in title case.
        if (event.get("reason") or "").lower() == "failedcreateport"
    }
