"""The referee's part for placements, refused servers and scheduled minimums.

It reads the driver's splits, since a split is where a count of several objects changes. Whether a
machine was refused, it sees for itself on the OpenStackServer.
"""

import time

from magnum_capi import kinds
from magnum_capi.objects.state import Split
from magnum_capi.sandbox.controllers.objects import (
    DEPLOYMENT_NAME,
    annotations,
    deleting,
    dig,
    labels,
    name,
)
from magnum_capi.spec import names
from magnum_capi.spec.annotations import (
    DELETE_MACHINE,
    MAX_SIZE,
    MIN_SIZE,
)
from tests.support.rig.cluster import column
from tests.support.rig.losses import RESIZES
from tests.support.rig.scenes import SCHEDULE, WINDOW_MINIMUM
from tests.support.rig.story import is_asleep, state_of

LONGEST_HOLD = 1800


class Capacity:
    def __init__(self, referee):
        self._referee, self._cluster = referee, referee.cluster
        self._scaled = []  # each change by somebody else: when, of which group, and by how much
        self.scheduled = set()  # the groups that have had the schedule

    def count(self, group):
        """With a committed split as done."""
        parts = self._cluster.parts(group)
        moves = [_move(parts[0], part) for part in parts]
        outgoing = sum(_outgoing(parts[0], parts).values()) if parts else 0
        return (
            sum(map(_replicas, parts))
            + sum(new - old for old, new in filter(None, moves))
            - outgoing
        )

    def counts(self, change, story):
        """The group's count before and after a write, and whether it withdraws refused machines."""
        before, after = change.before, change.after
        old, new, group = _replicas(before), _replicas(after), _group(after)
        parts = self._cluster.parts(group)
        if len(parts) < 2:
            holds = bool(story and state_of(after).holds)
            return old, new, holds and new < old and self._only_refused_go(after)
        total = self.count(group)
        if not story:
            self._scaled.append((len(self._referee.rig.log), group, new - old))
            return total - new + old, total, False
        if _split(before) != _split(after):
            split = _split(after)
            shift = sum(to - was for was, to in split.moves.values())
            outgoing = _outgoing(before, [*parts, before])
            shift += sum(outgoing.values()) - sum(split.outgoing.values())
            shrinks = any(to + outgoing.get(p, 0) < was for p, (was, to) in split.moves.items())
            if outgoing and not (split.outgoing or is_asleep(after)):
                self._judge_release(story, group, outgoing)
            self._expect(split.refused or shift < 0 or not shrinks, "Nodes move unasked")
            if split.refused and new < old:
                self._expect(self._only_refused_go(after), f"A hold costs {name(after)} a node")
            was, to = split.moves.get(name(after), (old, old))
            self._expect(min(was, to) <= new <= max(was, to) or new == old, "It leaves its split")
            total = self._as_read(story, group, total, split.refused)
            return total - shift, total, split.refused
        if new != old:
            was, to = _move(parts[0], before) or (old, old)
            follows = old < new <= to or to <= new < old <= was
            # A restore may take the split away just after the task has read it.
            self._expect(
                follows or self._referee.restored_during(story),
                f"{name(after)} goes from {old} to {new}, which no split says",
            )
            if follows and new < old and _split(parts[0]).refused:
                self._expect(self._only_refused_go(after), f"A hold costs {name(after)} a node")
        return total, total, False

    def _judge_release(self, story, group, outgoing):
        """Outgoing nodes go only once the other placements have all theirs."""
        if any(when >= story.began and scaled == group for when, scaled, _ in self._scaled):
            return
        nodes = [m for m in self._cluster.objects(kinds.MACHINE) if dig(m, "status", "nodeRef")]
        for part in (each for each in self._cluster.parts(group) if name(each) not in outgoing):
            own = [m for m in nodes if labels(m).get(DEPLOYMENT_NAME) == name(part)]
            whole = len(own) >= _replicas(part) or self._referee.disruption.troubled
            self._expect(whole, f"Old nodes go before {name(part)} has their replacements")

    def _as_read(self, story, group, total, withdraws):
        """A split is guarded by one object. What is done to another meanwhile counts as later."""
        totals = [total]
        for when, scaled, shift in reversed(self._scaled):
            totals += [totals[-1] - shift] if scaled == group and when >= story.began else []
        asked = [each.task.facts["count"] for each in self._referee.requests(*RESIZES, group=group)]
        meant = [
            *asked[::-1],
            *(n for row in story.rows.get(group, ()) for n in row),
            WINDOW_MINIMUM,
        ]
        own = (
            [story.task.facts.get("count"), total]
            if total in meant
            else [story.task.facts.get("count")]
        )
        return max(totals) if withdraws else next((n for n in (*own, *meant) if n in totals), total)

    def minimums(self, group, story):
        """What the schedule may have raised the count to."""
        if group not in self.scheduled or not any(map(_is_open, (story.began_at, time.time()))):
            return set()
        return story.clamps(group, WINDOW_MINIMUM)

    def may_be_narrow(self, obj):
        """Whether equal bounds can be right."""
        several = len(self._cluster.parts(_group(obj))) > 1 or name(obj).count("-") > 2
        held = state_of(obj).holds or self._referee.sleep.is_asked_for
        return several or held or _group(obj) in self.scheduled

    def is_spent(self, obj):
        """Any empty placement but the first. A wanted one would come back, and never settle."""
        if obj["kind"] != kinds.MACHINE_DEPLOYMENT.name or name(obj).count("-") <= 2:
            return False
        owners = [
            labels(each).get(DEPLOYMENT_NAME) for each in self._cluster.objects(kinds.MACHINE)
        ]
        return not _replicas(obj) and name(obj) not in owners

    def check_at_rest(self, row, scaled):
        """The shares add up to the bounds in force."""
        parts = self._cluster.parts(row["uuid"])
        found = [[annotations(p).get(key) for p in parts] for key in (MIN_SIZE, MAX_SIZE)]
        if not scaled:
            self._expect({*found[0], *found[1]} == {None}, f"{row['name']} has bounds {found}")
            return
        low, high = row["min_node_count"], row["max_node_count"]
        if column(row, "labels").get("autoscaler_schedule") == SCHEDULE and _is_open(time.time()):
            low = max(low, min(WINDOW_MINIMUM, high))
        low, high = (0, 0) if is_asleep(parts[0]) else (low, high)
        sums = tuple(sum(int(each or -99) for each in shares) for shares in found)
        self._expect(sums == (low, high), f"{row['name']} has bounds {found}, not {low}..{high}")
        for part, own_low, own_high in zip(parts, *found, strict=True):
            fits = int(own_low or 0) <= _replicas(part) <= int(own_high or 0)
            self._expect(fits, f"{name(part)} is outside its bounds")

    def _only_refused_go(self, deployment):
        servers = {name(each): each for each in self._cluster.objects(kinds.OPENSTACK_SERVER)}
        machines = [
            each
            for each in self._cluster.objects(kinds.MACHINE)
            if labels(each).get("cluster.x-k8s.io/deployment-name") == name(deployment)
        ]
        refused = [
            each
            for each in machines
            if dig(servers.get(name(each)), "status", "instanceState") == "ERROR"
        ]
        others = [each for each in machines if each not in refused and not deleting(each)]
        marked = any(DELETE_MACHINE in annotations(each) for each in others)
        return self._referee.met_refusal and not marked and len(others) <= _replicas(deployment)

    def _expect(self, holds, text):
        self._referee.expect(holds, text)


def _is_open(moment):
    clock = time.gmtime(moment)
    return clock.tm_hour >= 8 and 10 <= clock.tm_min < 40


def _replicas(obj):
    return obj["spec"]["replicas"]


def _group(obj):
    return labels(obj)[names.GROUP_UUID_LABEL]


def _split(obj):
    return state_of(obj).split or Split()


def _outgoing(first, parts):
    """The autoscaler may have removed those nodes itself."""
    sizes = {name(part): _replicas(part) for part in parts}
    return {part: min(nodes, sizes.get(part, 0)) for part, nodes in _split(first).outgoing.items()}


def _move(first, part):
    """What the part has yet to do."""
    split = _split(first)
    done = state_of(part).split_applied >= split.stamp
    return None if done else split.moves.get(name(part))
