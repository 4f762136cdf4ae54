"""The invariants, judged from outside: by each write as it lands, and by the state at rest.

What Magnum leaves no driver a way to get right is excused, and each such case is a Limit.
"""

import json
import math
import time
import traceback

from magnum.common import exception

from magnum_capi import kinds
from magnum_capi.errors import DriverError
from magnum_capi.sandbox.controllers.objects import annotations, deleting, labels, name, uid
from magnum_capi.spec import names
from magnum_capi.spec.annotations import CREDENTIAL, MAX_SIZE, MIN_SIZE
from tests.limits import Limit
from tests.support.rig import snapshots
from tests.support.rig.backups import Store
from tests.support.rig.capacity import Capacity
from tests.support.rig.cluster import column, is_neighbours
from tests.support.rig.disruption import Disruption
from tests.support.rig.losses import RESIZES, SCALABLE, Losses
from tests.support.rig.scenes import RELABELLED, WINDOW_MINIMUM
from tests.support.rig.sleep import Sleep
from tests.support.rig.story import Story, is_asleep, state_of
from tests.support.rig.trust import Trust, entries

POLLS = ("status", "health", "watch")


class Referee:
    def __init__(self, rig, cluster):
        self.rig, self.cluster = rig, cluster
        self.stories = {}
        self.faults = []
        self.limits_met = set()
        self.tampered = set()  # fixed groups that somebody else has scaled
        self.restored, self._restores = set(), []  # the stores that have gone back, and when
        self.damaged = False  # A test has broken something that only an operator can mend.
        self.paused_at = math.inf
        self.met_refusal = False  # The cloud has been made to refuse servers.
        self.losses, self.capacity = Losses(self), Capacity(self)
        self.disruption, self.trust = Disruption(self), Trust(self)
        self.sleep = Sleep(self)
        self._deleted = {}  # when the driver deleted the cluster (None) or a group
        self._others = self._foreign()

    def fail(self, text):
        self.faults.append(text)
        self.check()

    def check(self):
        __tracebackhide__ = True
        if self.faults:
            raise AssertionError("\n".join([self.faults[0], "", *self.rig.log]))

    def expect(self, holds, text):
        """Not raised here, where the driver or Magnum could catch it."""
        if not holds:
            self.faults.append(text)
            self.rig.note(f"!! {text}")

    def excused(self, limit, applies):
        if applies:
            self.limits_met.add(limit)
        return bool(applies)

    def requests(self, *kinds, group=...):
        found = [story for story in self.stories.values() if story.task.kind in kinds]
        return [story for story in found if group in (..., story.group)]

    # As things happen

    def began(self, task):
        self.stories[task] = Story(task, len(self.rig.log))
        self.trust.began(self.stories[task])
        self._note_rows()

    def ended(self, task):
        story = self.stories[task]
        story.ended, story.seconds = len(self.rig.log), time.time() - story.began_at
        for obj in self.rig.api.everything() if story.revived and not task.crashed else ():
            stays = uid(obj) in story.revived and not deleting(obj)
            self.expect(not stays, f"{name(obj)} comes back after its deletion, and stays")
        routine = (exception.ClusterNotFound, exception.NodeGroupNotFound)
        if task.kind not in POLLS:
            routine = (DriverError, exception.MagnumException)
        if task.error and not isinstance(task.error, routine):
            self.expect(False, "".join(traceback.format_exception(task.error)))

    def committed(self, task, statement):
        self._note_rows()
        story = self.stories[task]
        if (self.cluster.row or {}).get("coe_version"):
            self.losses.have_run |= {kinds.CLUSTER.name, kinds.CONTROL_PLANE.name}
        self.trust.committed(task, statement)
        if "nodegroup" in statement and self.paused_at < math.inf:
            statuses = {each["uuid"]: each["status"] for each in self.cluster.groups.values()}
            story.refused |= statuses.get(story.group) == "UPDATE_FAILED"
        if "nodegroup" in statement and not story.saved:
            story.saved = True
            if task.kind in RESIZES and (live := self.cluster.scalable(story.group)):
                count = self.capacity.count(story.group)
                story.reached = count == task.facts["count"]
                story.passed = count > task.facts["count"]
                story.unseen = task.facts["count"] in state_of(live).agreed

    def called_cloud(self, task, call):
        self.expect(self.stories[task].began <= self.paused_at, f"{task} ignores the pause")
        self.losses.called_cloud(self.stories[task], call)

    def restoring(self, moment, stores):
        self._note_rows()
        self.restored |= set(stores)
        self._restores.append(len(self.rig.log))
        if Store.OBJECTS in stores:
            self.losses.restore(moment.lineage)
        if self.restored >= {Store.ROWS, Store.RECORD, Store.OBJECTS}:
            # With every witness gone back, the cluster may really be that young.
            self.losses.have_run = set()

    def restored_during(self, story):
        return any(story.began < each for each in self._restores)

    def changed(self, task, change):
        before, after, obj = change.before, change.after, change.obj
        group = labels(obj).get(names.GROUP_UUID_LABEL)
        if is_neighbours(obj):
            self.expect(not task, f"{task} touches the neighbour's {name(obj)}")
            return
        if obj["kind"] == kinds.MACHINE.name:
            self.disruption.changed(before, after)
        counts = None
        if before and after and obj["kind"] in SCALABLE:
            counts = self.capacity.counts(change, self.stories.get(task))
            if counts[0] != counts[1] or counts[2]:
                self.disruption.scaled(group, self.stories.get(task))
        if after and obj["kind"] in SCALABLE and group:
            counts = self.sleep.changed(self.stories.get(task), before, after, counts)
        if task:
            home = obj["metadata"].get("namespace", name(obj))
            own = home == task.cluster.names.namespace or name(obj) == task.cluster.names.backups
            self.expect(own, f"{task} touches {home}")
            snapshots.check_change(self, before, after)
            self.expect(self.stories[task].began <= self.paused_at, f"{task} ignores the pause")
            self.losses.changed(self.stories[task], change, counts)
            # After a restore, only losses are faults: a count may grow, and a group come back.
            if obj["kind"] in (*SCALABLE, kinds.CLUSTER.name) and not (
                self.restored or self.damaged
            ):
                self._judge(self.stories[task], group, before, after, counts)
        if after and obj["kind"] in SCALABLE:
            for story in self.requests(*RESIZES, group=group):
                count = self.capacity.count(group)
                story.passed |= story.saved and count > story.task.facts["count"]
                story.reached |= story.saved and count == story.task.facts["count"]

    def _judge(self, story, group, before, after, counts):
        if not after or (deleting(after) and not deleting(before)):
            if not self.capacity.is_spent(before):
                self._deleted.setdefault(group, len(self.rig.log))
            return
        if not before:
            # A task that checked just before the delete may still make it, and then takes it back.
            since = min(self._deleted.get(key, math.inf) for key in (None, group))
            self.expect(story.began < since, f"{name(after)} comes back after its deletion")
            story.revived += [uid(after)] if since < math.inf else []
        if after["kind"] not in SCALABLE:
            return
        if not before or _scaling(before) != _scaling(after):
            self._judge_bounds(after)
        old, new, withdraws = counts or (0, 0, False)
        if withdraws:
            lows = [low for low, high, _ in story.rows[group] if high] or [old]
            self.expect(min(old, *lows) <= new <= old, f"A hold takes the count to {new}")
        elif old != new:
            self._judge_count(story, group, old, new)

    def _judge_bounds(self, obj):
        count, low, high = _scaling(obj)
        if (low, high) != (None, None):
            sound = str(low).isdecimal() and str(high).isdecimal()
            sound = sound and (low != high or self.capacity.may_be_narrow(obj))
            self.expect(
                sound and int(low) <= count <= int(high),
                f"{name(obj)} has bad bounds: {count} in {low}..{high}",
            )

    def _judge_count(self, writer, group, old, new):
        """The driver may set a count once for a resize, or move it inside the bounds."""
        for story in self.requests(*RESIZES, group=group):
            wanted = story.task.facts["count"]
            open_ = not story.task.done or not (
                story.applied or story.succeeded or story.task.error
            )
            if story.saved and open_ and new in {wanted, *story.clamps(group, wanted)}:
                story.applied = True
                return
        restored = group in self.tampered and any(new == row[2] for row in writer.rows[group])
        scheduled = new > old and new in self.capacity.minimums(group, writer)
        if restored or scheduled or new in writer.clamps(group, old):
            return
        refused = [
            story
            for story in self.requests("cluster_update", group=group)
            if story.saved and story.task.error and self._disturbed(story)
            if any(new == row[2] for row in story.rows[group])
        ]
        slow = new > old and any(
            story.task.facts["count"] == new and story.overlaps(writer) and story.is_slow
            for story in self.requests(*RESIZES, group=group)
        )
        self.expect(
            self.excused(Limit.LATE_RESTORE, refused)
            or self.excused(Limit.SLOW_RESIZE, slow and writer.task.kind in POLLS),
            f"The count is undone: {writer.task} takes it from {old} to {new}",
        )

    def _disturbed(self, story):
        """Whether it was slower than the handover, or another request came in between."""
        others = [each for each in self.stories.values() if each.task.kind not in POLLS]
        return story.is_slow or any(map(story.overlaps, others))

    def _note_rows(self):
        for group in self.cluster.groups.values():
            state = (group["min_node_count"], group["max_node_count"], group["node_count"])
            for story in self.stories.values():
                if not story.task.done or story.task.kind in RESIZES:
                    story.rows.setdefault(group["uuid"], set()).add(state)

    # At rest

    def check_settled(self):
        self.expect(self._foreign() == self._others, "Another cluster is touched")
        row, groups = self.cluster.row, self.cluster.groups
        for each in filter(None, [row, *groups.values()]):
            failed = each["status"].endswith("_FAILED")
            self.expect(each["status_reason"] or not failed, f"{each['name']} fails with no reason")
        if self.restored or self.damaged:
            # Requests may be lost, and health may be bad. But if it is good, it must be true.
            if row and row["health_status"] == "HEALTHY" and not self.damaged:
                self.check_stores_agree()
        elif not row:
            self._check_gone()
        elif any(story.succeeded for story in self.requests("cluster_delete")):
            self.expect(False, "A delete is lost")
        elif row["status"] != "CREATE_FAILED":
            self._check_alive(row, groups)
        self.check()

    def check_stores_agree(self):
        """After a restore: the rows describe what runs, whichever requests were lost."""
        row, groups = self.cluster.row, self.cluster.groups
        if not self.cluster.objects(kinds.CLUSTER) or not row["status"].endswith("_COMPLETE"):
            return
        known = {group["uuid"] for group in groups.values()}
        for each in self.cluster.objects(kinds.MACHINE_DEPLOYMENT):
            has_row = labels(each)[names.GROUP_UUID_LABEL] in known
            self.expect(has_row, f"{name(each)} runs, and Magnum does not list it")
        for group in groups.values():
            if self.cluster.scalable(group["uuid"]) and group["status"].endswith("_COMPLETE"):
                count = self.capacity.count(group["uuid"])
                self.expect(group["node_count"] == count, f"{group['name']} is not at {count}")
                self.capacity.check_at_rest(group, _is_autoscaled(group))
        self._check_autoscaler()
        self.trust.check_access()

    def _check_autoscaler(self):
        wanted = any(_scaling(each)[1] for each in self.cluster.objects(kinds.MACHINE_DEPLOYMENT))
        releases = map(name, self.cluster.objects(kinds.HELM_RELEASE))
        self.expect((names.AUTOSCALER in releases) == wanted, f"Autoscaler wanted: {wanted}")

    def _check_gone(self):
        makers = self.requests("cluster_create", "nodegroup_create", "credential_rotate")
        died = [story for story in makers if story.task.crashed]
        overtaken = any(any(map(each.overlaps, died)) for each in self.requests("cluster_delete"))
        if remains := self.cluster.remains():
            self.expect(
                self.excused(Limit.OVERTAKEN_CRASH, overtaken), f"A delete leaves {remains}"
            )
        if not self.excused(Limit.OVERTAKEN_CRASH, overtaken and entries(self.cluster)):
            self.trust.check_store()

    def _check_alive(self, row, groups):
        self.expect(row["status"].endswith("_COMPLETE"), f"The cluster stays {row['status']}")
        reasons = json.loads(row["health_status_reason"] or "{}")
        disputed = [group for group in groups.values() if self._is_disputed(group)]
        for group in disputed:
            self.expect(
                "no request for that" in reasons[f"nodegroup/{group['name']}"],
                "A dispute is hidden",
            )
        wanted_health = "UNHEALTHY" if disputed else "HEALTHY"
        self.expect(row["health_status"] == wanted_health, f"Health: {reasons}")
        alive = {group["uuid"] for group in groups.values()}
        for obj in self.rig.api.everything(self.cluster.names.namespace):
            owner = labels(obj).get(names.GROUP_UUID_LABEL)
            theirs = is_neighbours(obj)
            self.expect(theirs or owner in (None, *alive), f"A deleted group leaves {name(obj)}")
        for story in self.requests("nodegroup_delete"):
            self.expect(not (story.succeeded and story.group in alive), "A group's delete is lost")
        version = self.rig.database.select("cluster_template", uuid=row["cluster_template_id"])[0]
        for group in groups.values():
            if self.cluster.scalable(group["uuid"]) or not group["status"].endswith("_FAILED"):
                self._check_group(group, version["image_id"])
                self._check_resizes(group)
                self._check_edits(group)
        self._check_autoscaler()
        self.disruption.check_at_rest()
        self.trust.check_store()
        self.trust.check_access()
        self.trust.check_revoked()
        [secret] = [s for s in self.cluster.objects(kinds.SECRET) if name(s) == names.CLOUD_SECRET]
        held, _, owner = annotations(secret)[CREDENTIAL].partition("/")
        self.expect(row["user_id"] == owner, "The cluster's user is not its credential's")
        for release in self.cluster.objects(kinds.HELM_RELEASE):
            text = json.dumps(release["spec"])
            self.expect(held in text or "credential-id" not in text, "An old credential is in use")

    def _is_disputed(self, group):
        """Whether the row has another count, and a reason to have it that no poll can know."""
        live = self.cluster.scalable(group["uuid"])
        if not live or self.capacity.count(group["uuid"]) == group["node_count"]:
            return False
        resizes = self.requests(*RESIZES, group=group["uuid"])
        return (
            group["uuid"] in self.tampered
            or self.excused(
                Limit.UNMARKED_UPDATE,
                any(s.task.crashed and s.task.kind == "cluster_update" for s in resizes),
            )
            or self.excused(
                Limit.LATE_RESTORE, any(s.task.error and self._disturbed(s) for s in resizes)
            )
        )

    def _check_group(self, group, version):
        title, live = group["name"], self.cluster.scalable(group["uuid"])
        self.expect(group["status"].endswith("_COMPLETE"), f"{title} stays {group['status']}")
        if not live:
            self.fail(f"{title} has no object")
        count = self.capacity.count(group["uuid"])
        disputed = self._is_disputed(group)
        self.expect(
            group["node_count"] == count or disputed, f"The row of {title} is not at {count}"
        )
        scaled = _is_autoscaled(group)
        self.capacity.check_at_rest(group, scaled)
        self.sleep.check_at_rest(group)
        agreed = state_of(live).agreed
        wanted_agreed = {count} if scaled or is_asleep(live) else set()
        self.expect(agreed == wanted_agreed or disputed, f"{title} has agreed {agreed}")
        machines = self.cluster.objects(kinds.MACHINE, title)
        self.expect(len(machines) == count, f"{title} has {len(machines)} of {count} machines")
        behind = {machine["spec"]["version"] for machine in machines} - {version}
        self.expect(not behind, f"{title} runs {behind}, and the cluster's template is {version}")
        setup = json.dumps([live, self.cluster.objects(kinds.BOOTSTRAP_TEMPLATE, title)])
        for value in column(group, "node_labels").values() if "node_labels" in group else ():
            self.expect(value in setup, f"The nodes of {title} lack the label {value}")

    def _check_resizes(self, group):
        resizes = [story for story in self.requests(*RESIZES, group=group["uuid"]) if story.saved]
        for story in resizes:
            wanted = story.task.facts["count"]
            rivals = [each for each in resizes if each.overlaps(story)]
            later = [each for each in resizes if each.began > story.began]
            refused = story.task.error or (story.task.crashed and story.refused)
            if story.reached or refused or story.clamps(story.group, wanted) - {wanted}:
                continue
            if story.task.crashed and (
                (wanted < WINDOW_MINIMUM and story.group in self.capacity.scheduled)
                or self.sleep.last_asleep.get(story.group, -1) >= story.began
            ):
                continue  # It would have been refused.
            if any(each.reached for each in rivals) or (later and (rivals or story.task.crashed)):
                continue
            if story.task.crashed and (
                self.excused(Limit.LOST_SHRINK, story.passed)
                or self.excused(Limit.UNMARKED_UPDATE, story.task.kind == "cluster_update")
            ):
                continue
            requests = self.requests(*RESIZES, "nodegroup_update", group=story.group)
            failed = any(each.task.error and each.ended > story.began for each in requests)
            # Magnum gives a `cluster update` no count but the row's.
            put_back = story.task.kind == "cluster_update" and any(r.task.error for r in rivals)
            self.expect(
                self.excused(Limit.LATE_RESTORE, put_back)
                or self.excused(Limit.UNSEEN_RESIZE, story.task.crashed and story.unseen)
                or self.excused(Limit.OVERWRITTEN_RESIZE, story.task.crashed and failed),
                f"A resize is lost: {story.task}",
            )

    def _check_edits(self, group):
        edits = self.requests("nodegroup_update", group=group["uuid"])
        for story in edits:
            for key, value in story.task.facts["changes"].items() if story.succeeded else ():
                rivals = [
                    each.task.facts["changes"][key]
                    for each in edits
                    if key in each.task.facts["changes"] and each.ended > story.began
                ]
                found, *rivals = map(_without_clusters, [column(group, key), *rivals])
                self.expect(found in rivals, f"An edit is lost: {key}={value}")
            for key in story.task.facts.get("of_cluster", {}).keys() & RELABELLED.keys():
                later = (
                    each.task.facts.get("of_cluster", {})
                    for each in edits
                    if each.ended > story.began
                )
                shown = column(group, "labels").get(key)
                kept = not story.succeeded or shown in [each.get(key) for each in later]
                self.expect(kept, f"A change of the cluster's {key} is lost")

    def _foreign(self):
        other = self.rig.bystander
        if other is self.cluster:
            return None
        objects = self.rig.api.everything(other.names.namespace)
        return objects, self.rig.cloud.named(other.names.cloud_prefix), other.row, other.groups


def _is_autoscaled(group):
    switch = column(group, "labels").get("auto_scaling_enabled") == "true"
    has_room = (group["min_node_count"] or 0) < (group["max_node_count"] or 0)
    return switch and group["role"] != "master" and has_room


def _scaling(obj):
    return obj["spec"]["replicas"], annotations(obj).get(MIN_SIZE), annotations(obj).get(MAX_SIZE)


def _without_clusters(value):
    """A default group's row also shows the labels that have changed on its cluster."""
    is_labels = isinstance(value, dict)
    return {k: v for k, v in value.items() if k not in RELABELLED} if is_labels else value
