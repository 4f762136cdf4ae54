"""The referee's part for which node went, and for how many of a group went at once.

It judges the Machines that Cluster API's controllers delete, and reads no mark of the driver's.
"""

import math
from collections import defaultdict

from magnum_capi import kinds
from magnum_capi.sandbox.controllers import conditions, fleet
from magnum_capi.sandbox.controllers.objects import (
    DEPLOYMENT_NAME,
    annotations,
    deleting,
    labels,
    name,
)
from magnum_capi.spec import names
from tests.support.rig.losses import RESIZES


class Disruption:
    def __init__(self, referee):
        self._referee, self._cluster = referee, referee.cluster
        self.troubled = False  # A node has been made to die, or a budget to block.
        self.budget_blocks = self.budget_has_blocked = False
        self.ever_dead = set()
        self.put_to_sleep = set()  # the Machines that a group has had while it was asleep
        self._gone = []  # the Machines whose deletion has begun in this pass of the controllers
        # By group: who has changed its count since it last stood still. None: not the driver.
        self._scalers = defaultdict(list)
        self._largest = defaultdict(int)
        self._died = {}  # by name: the line of the log at which Cluster API saw it

    def scaled(self, group, story):
        self._scalers[group].append(story)

    def changed(self, before, after):
        """Of a Machine."""
        if not (before and after):
            return
        if not _is_dead(after):
            self._died.pop(name(after), None)
        elif not _is_dead(before):
            self._died[name(after)] = len(self._referee.rig.log)
        if deleting(after) and not deleting(before):
            self._gone.append(before)
        drained = _stage(before) == "DrainingNode" != _stage(after)
        if drained and self.budget_blocks and _owner(after) and not self._was_forced(after):
            self._expect(False, f"{name(after)} goes against its pods' budget")

    def controllers_ran(self):
        gone, self._gone = self._gone, []
        if not (gone or any(self._scalers.values())):
            return
        by_group = defaultdict(list)
        for each in self._cluster.objects(kinds.MACHINE):
            by_group[_group(each)].append(each)
        for each in gone:
            if DEPLOYMENT_NAME in labels(each) and not self._ends(_group(each)):
                self._judge(each, by_group[_group(each)])
        for group in self._scalers:
            self._largest[group] = max(self._largest[group], len(by_group[group]))
            if self._stands_still(group, by_group[group]):
                self._scalers[group] = []

    def check_at_rest(self):
        left = set(map(name, self._cluster.objects(kinds.MACHINE)))
        for story in self._referee.requests("cluster_resize"):
            stays = left.intersection(story.task.facts["remove"]) if story.succeeded else ()
            self._expect(not stays, f"{stays} stays, though {story.task} has named it")
        for each in self._cluster.objects(kinds.MACHINE):
            marked = "cluster.x-k8s.io/delete-machine" in annotations(each)
            self._expect(not marked, f"{name(each)} keeps a mark that no shrink covers")

    def _judge(self, machine, members):
        group = _group(machine)
        resizes = self._referee.requests("cluster_resize", group=group)
        if not fleet.has_node(machine) or self._is_named(machine):
            return
        if _is_dead(machine) or fleet.needs_repair(machine):
            self._judge_healing(group, members)
        elif not self._scalers[group]:
            self._judge_rollout(members)
        elif not any(map(_is_outdated, (machine, *members))):
            self._judge_shrink(machine, members, resizes)

    def _judge_healing(self, group, members):
        healed = [each for each in members if deleting(each) and fleet.needs_repair(each)]
        limit = math.ceil(max(self._largest[group], len(members)) / 4)
        # A machine that is stuck raises the limit, and a poll lowers it only later.
        if not (self._scalers[group] or self._referee.met_refusal or self.budget_has_blocked):
            dead = [each for each in healed if fleet.has_node(each) and not _is_outdated(each)]
            self._expect(len(dead) <= limit, f"Healing takes {len(dead)} of {len(members)} nodes")

    def _judge_rollout(self, members):
        upgrades = self._referee.requests("cluster_upgrade")
        batch = max((story.task.facts["batch"] for story in upgrades), default=1)
        sound = (m for m in members if fleet.has_node(m) and name(m) not in self.ever_dead)
        draining = [m for m in sound if deleting(m) and _is_outdated(m) and not self._is_named(m)]
        self._expect(len(draining) <= batch, f"{len(draining)} nodes drain in a batch of {batch}")

    def _judge_shrink(self, machine, members, resizes):
        """A sound node that nobody has named."""
        living = {name(each): each for each in members if not deleting(each)}
        for story in (each for each in resizes if each.reached and not each.task.error):
            owed = [living[each] for each in story.task.facts["remove"] if each in living]
            beside = [name(each) for each in owed if _owner(each) == _owner(machine)]
            if beside and story in self._scalers[_group(machine)]:
                self._expect(False, f"{name(machine)} goes in place of the named {beside}")
        first, *others = self._scalers[_group(machine)]
        if (
            first
            and first.task.kind in RESIZES
            and not others
            and self._sets_agree(_group(machine))
        ):
            dead = [each for each in living if self._died.get(each, math.inf) < first.began]
            self._expect(not dead, f"{name(machine)} goes, and the dead {dead} stays")

    def _is_named(self, machine):
        if name(machine) in self._referee.rig.cloud.store.left_out:
            return True
        resizes = self._referee.requests("cluster_resize")
        return any(name(machine) in s.task.facts["remove"] for s in resizes if not s.task.error)

    def _sets_agree(self, group):
        """Whether each placement's sets have heard of its size, and hold no surge."""
        sets = self._cluster.objects(kinds.MACHINE_SET)
        sizes = (each["spec"]["replicas"] for each in sets if _group(each) == group)
        return sum(sizes) == self._referee.capacity.count(group)

    def _stands_still(self, group, members):
        placed = sorted(map(_owner, members))
        wanted = [name(p) for p in self._cluster.parts(group) for _ in range(p["spec"]["replicas"])]
        return placed == wanted and not any(map(deleting, members)) and self._sets_agree(group)

    def _was_forced(self, machine):
        return self._ends(_group(machine)) or name(machine) in self.ever_dead | self.put_to_sleep

    def _ends(self, group):
        requests = self._referee.requests
        return bool(requests("cluster_delete") or requests("nodegroup_delete", group=group))

    def _expect(self, holds, text):
        # A restore brings Machines back, and takes counts back with no request.
        self._referee.expect(holds or self._referee.restored or self._referee.damaged, text)


def _group(machine):
    return labels(machine).get(names.GROUP_UUID_LABEL)


def _owner(machine):
    return labels(machine).get(DEPLOYMENT_NAME, "")


def _stage(machine):
    return conditions.get(machine, "Deleting").reason


def _is_dead(machine):
    return conditions.get(machine, "NodeReady").reason == "NodeReadyUnknown"


def _is_outdated(machine):
    return conditions.get(machine, "UpToDate").holds is False
