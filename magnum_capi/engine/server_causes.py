"""Finds the two causes of a missing server that its OpenStackServer does not give.

Only Nova knows why a server went into ERROR, and a refused port leaves only an Event.
"""

import math
from dataclasses import dataclass

from magnum_capi import kinds, logs
from magnum_capi.cloud import servers
from magnum_capi.engine import probes
from magnum_capi.errors import DriverError
from magnum_capi.kube.client import management
from magnum_capi.objects.observed import Server, Snapshot
from magnum_capi.objects.raw import cloud_words, dig, one_line
from magnum_capi.spec.names import Names

LOG = logs.logger(__name__)

# Seconds that a server gets to make its ports. Asking again waits as long as the server has waited.
PATIENCE, LONGEST_PAUSE = 15, 300
# Health names no more machines than this, and a full cloud refuses hundreds for one cause.
_ASKED_AT_ONCE = 3
_FORGOTTEN_AFTER = 3600


@dataclass(frozen=True, slots=True)
class _Answer:
    words: str | None
    at: float
    final: bool = False


_answers: dict[str, _Answer] = {}  # by the server's UID


def find(cluster: Names, objects: Snapshot, now: float) -> tuple[dict[str, str], float]:
    """The causes by the server's UID, and when to look again."""
    found = [s for s in objects.all(kinds.OPENSTACK_SERVER, Server) if not s.deleting]
    in_error = [s for s in found if s.failed and s.instance_id and not s.message]
    unmade = [s for s in found if not s.failed and not s.instance_id]
    due = [s for s in (*in_error, *unmade) if _due_at(s) <= now]
    if due:
        _ask(
            cluster,
            [s for s in due if s.failed][:_ASKED_AT_ONCE],
            [s for s in due if not s.failed],
            now,
        )
    answers = {s.uid: _answers.get(s.uid) for s in (*in_error, *unmade)}
    causes = {uid: answer.words for uid, answer in answers.items() if answer and answer.words}
    return causes, min(map(_due_at, (*in_error, *unmade)), default=math.inf)


def _due_at(server: Server) -> float:
    if answer := _answers.get(server.uid):
        pause = min(max(answer.at - server.since, PATIENCE), LONGEST_PAUSE)
        return math.inf if answer.final else answer.at + pause
    return 0 if server.failed else server.since + PATIENCE


def _ask(cluster: Names, in_error: list[Server], unmade: list[Server], now: float) -> None:
    for uid in [uid for uid, each in list(_answers.items()) if each.at < now - _FORGOTTEN_AFTER]:
        _answers.pop(uid, None)
    answers = {server.uid: _Answer(None, now) for server in (*in_error, *unmade)}
    try:
        held = probes.credential(cluster) if in_error else None
        for server in in_error:
            assert held and server.instance_id
            fault = servers.fault(held, server.instance_id)
            answers[server.uid] = _Answer(fault and one_line(fault), now, final=True)
        for uid, words in _refused_ports(cluster).items() if unmade else ():
            if uid in answers:
                answers[uid] = _Answer(words, now)
    except DriverError as error:
        LOG.warning(
            "Cluster %s: a server's fault is unknown: %s", cluster.uuid, error.operator_text
        )
    _answers.update(answers)


def _refused_ports(cluster: Names) -> dict[str, str]:
    selector = f"involvedObject.kind%3D{kinds.OPENSTACK_SERVER.name},type%3DWarning"
    path = f"/api/v1/namespaces/{cluster.namespace}/events?fieldSelector={selector}"
    events = (management().request("GET", path) or {}).get("items") or ()
    return {
        dig(event, "involvedObject", "uid"): cloud_words(event.get("message") or "")
        for event in sorted(events, key=lambda each: each.get("lastTimestamp") or "")
        # CAPO's recorder puts each reason in title case.
        if (event.get("reason") or "").lower() == "failedcreateport"
    }
