"""The referee's part for hibernation.

An object's state tells it that a write is meant as sleep or waking. Whether that is right, and with
how many nodes, it judges by the requests, the clock and the counts that it has seen.
"""

import json
import math
import time

from magnum_capi import kinds
from magnum_capi.sandbox.controllers.objects import labels, name
from magnum_capi.spec import names
from tests.support.rig.cluster import MASTER, column
from tests.support.rig.losses import RESIZES
from tests.support.rig.scenes import NAPS
from tests.support.rig.story import is_asleep, state_of

HOUR = 3600
SCHEDULE, EXEMPT = "hibernation_schedule", "hibernation_exempt"


class Sleep:
    def __init__(self, referee):
        self._referee, self._cluster = referee, referee.cluster
        # By group: what it had when it last went to sleep. A scene may begin asleep.
        found = filter(is_asleep, self._cluster.objects(kinds.MACHINE_DEPLOYMENT))
        self._counts = {_group(each): {sum(state_of(each).asleep.values())} for each in found}
        self._began_asleep = bool(self._counts)
        self.last_asleep = {}  # by group: the line of the log

    @property
    def is_asked_for(self):
        return bool(self._counts or self._asked("hibernate", "true") or self._asked(SCHEDULE, NAPS))

    def changed(self, story, before, after, counts):
        """Gives the counts that are left for the other rules to judge."""
        group, was, now = _group(after), is_asleep(before), is_asleep(after)
        if was or now:
            self.last_asleep[group] = len(self._referee.rig.log)
            machines = self._cluster.objects(kinds.MACHINE)
            own = (name(m) for m in machines if _group(m) == group)
            self._referee.disruption.put_to_sleep.update(own)
        if not (story and (was or now)):
            return counts
        old, new, _ = counts or (0, 0, False)
        if not before:
            self._counts[group] = {row[2] for row in story.rows[group]}
            self._expect(not after["spec"]["replicas"], f"{name(after)} is made asleep, with nodes")
        elif not was:
            self._counts[group] = {old - new}
        if now and (new < old or not was):
            asked = self._may_sleep(story, group)
            self._referee.expect(asked, f"{name(after)} goes to sleep unasked")
            self._turned(story, group, was)
        elif not now:
            self._judge_waking(story, group, old, new)
            self._turned(story, group, was=False)
            if story.task.kind in RESIZES:
                return (min(old, new), new, False)
        elif new > old:
            return counts
        return counts and (new, new, False)

    def _turned(self, story, group, was):
        """It is kept with the object's history, which a restore of the object takes back."""
        if not was:
            self._referee.losses.turns[group] = story.began, time.time(), self._is_asleep(group)

    def _may_sleep(self, story, group):
        """A group that has woken needs a newer request, or a later window."""
        line, moment, asleep = self._referee.losses.turns.get(group, (0, 0, True))
        line, moment = (0, 0) if asleep else (line, moment)
        wishes, schedules = self._asked("hibernate", "true"), self._asked(SCHEDULE, NAPS)
        renewed = any(each.ended > line for each in (*schedules, *self._exemptions(group)))
        if any(each.ended > line or renewed for each in wishes) or (
            self._began_asleep and not line
        ):
            return True
        hours = range(int(story.began_at // HOUR), int(time.time() // HOUR) + 1)
        later = any(hour % 2 and (renewed or hour * HOUR > moment) for hour in hours)
        return bool(schedules) and later

    def _judge_waking(self, story, group, old, new):
        line = self._referee.losses.turns.get(group, (0,))[0]
        asked = (*self._asked("hibernate", "false"), *self._exemptions(group))
        scheduled = self._asked(SCHEDULE, NAPS)
        self._expect(scheduled or any(s.ended > line for s in asked), "A group wakes unasked")
        had = self._counts.get(group, ())
        wanted = {*had, *(count for each in had for count in story.clamps(group, each))}
        wanted |= self._referee.capacity.minimums(group, story)
        right = story.task.kind in RESIZES or new in {max(old, each) for each in wanted}
        self._expect(right, f"A group that slept with {had} wakes with {new}")

    def check_at_rest(self, row):
        asleep, wanted = self._is_asleep(row["uuid"]), self._wanted(row)
        self._expect(wanted in (None, asleep), f"{row['name']} is asleep: {asleep}")
        if asleep:
            self._expect(not row["node_count"], f"{row['name']} sleeps, and has nodes")
            said = json.loads(self._cluster.row["health_status_reason"]).get("hibernation", "")
            self._expect(said.startswith("Asleep until"), f"Health says {said!r}")

    def _wanted(self, row):
        """None if a race or a crash has left it open."""
        if row["role"] == "master" or column(row, "labels").get(EXEMPT) == "true":
            return False
        scheduled = column(self._cluster.groups[MASTER], "labels").get(SCHEDULE) == NAPS
        by_clock = scheduled and time.time() // HOUR % 2 == 1
        requests = self._asked("hibernate", "true", "false")
        last = max((each.began for each in requests if each.succeeded), default=-math.inf)
        open_ = [each for each in requests if each.ended > last]
        wishes = {each.task.facts["of_cluster"]["hibernate"] == "true" for each in open_}
        if last == -math.inf and self._began_asleep:
            return None
        if last == -math.inf or self._asked(SCHEDULE, NAPS):
            # A request holds until the schedule asks for the opposite, which it does every hour.
            ended = (s.began_at + s.seconds + 2 * HOUR < time.time() for s in open_)
            first = min((each.began for each in open_), default=math.inf)
            unsets = self._asked(SCHEDULE, "none")
            steady = any(s.succeeded and s.ended < first for s in self._asked(SCHEDULE, NAPS))
            wishes = {by_clock} | (set() if steady and not unsets and all(ended) else wishes)
        return wishes.pop() if len(wishes) == 1 else None

    def _is_asleep(self, group):
        return is_asleep(self._cluster.scalable(group))

    def _asked(self, key, *texts):
        sent = (each for each in self._referee.requests("nodegroup_update") if not each.task.error)
        return [each for each in sent if each.task.facts.get("of_cluster", {}).get(key) in texts]

    def _exemptions(self, group):
        edits = self._referee.requests("nodegroup_update", group=group)
        return [each for each in edits if EXEMPT in each.task.facts["changes"].get("labels", ())]

    def _expect(self, holds, text):
        # After a restore, only a loss is a fault.
        self._referee.expect(holds or self._referee.restored or self._referee.damaged, text)


def _group(obj):
    return labels(obj).get(names.GROUP_UUID_LABEL)
