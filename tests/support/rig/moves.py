"""The random moves of one history."""

import math

from magnum import objects

from magnum_capi import kinds
from magnum_capi.cli.example import identifier
from magnum_capi.kube import reader
from magnum_capi.sandbox.controllers.objects import annotations, deleting, dig, name
from magnum_capi.spec.annotations import MAX_SIZE, MIN_SIZE
from tests.support.rig.backups import Store
from tests.support.rig.capacity import LONGEST_HOLD
from tests.support.rig.cluster import COLLEAGUE, OWNER, VERSIONS, WORKER, column
from tests.support.rig.looks import (
    block_drains,
    kill,
    make_room,
    move_in,
    move_out,
    refuse,
    revive,
    run_for,
)
from tests.support.rig.scenes import (
    AUTOSCALED,
    BACKED_UP,
    CREATED,
    GROUPS,
    MIXED,
    NAPS,
    NOTHING,
    RELABELLED,
    SCHEDULE,
    SERVER_GROUP,
    SPREAD,
    ZONES,
)
from tests.support.rig.snapshots import key, restoring

YEAR = 365 * 86400
AT_ONCE = 3
SCENES = 9
SLEEPERS = 0.3  # the share of the histories in which the cluster is often put to sleep and woken
STEPS = (0, 1, 2, 3, 3, 4, 4, 5, 5, 6, 7, 9, 13, math.inf, math.inf, math.inf)
SKEWS = (0, 0, 20, 120, 360, 900, YEAR)
DAMAGE = ({MIN_SIZE: None}, {MIN_SIZE: None, MAX_SIZE: None}, {MAX_SIZE: "many"})


class Moves:
    def __init__(self, rig, dice):
        self.rig, self._dice = rig, dice
        scene = dice.choice(
            [CREATED, BACKED_UP, GROUPS, GROUPS, NOTHING, SPREAD, SPREAD, MIXED, MIXED]
        )
        self.cluster = rig.start(*scene)
        # Races need company, so most moves go to one group.
        self._focus = (
            dice.choice([WORKER, "a", "b"]) if scene in (GROUPS, SPREAD, MIXED) else WORKER
        )
        self._spread = scene in (SPREAD, MIXED)
        self.doomed = scene == NOTHING or dice.random() < 0.25
        # Without a restore, the referee can also hold the driver to every request.
        self._restores = dice.random() < 0.5
        self._troubles = dice.random() < 0.4
        self._sleeps = dice.random() < SLEEPERS
        if scene == NOTHING:
            self.cluster.create(2, **AUTOSCALED).advance(dice.randrange(120))

    def play(self):
        scenes = (self._a_request_among_other_things, self._a_request_and_a_poll_take_turns)
        scenes += (self._two_requests_then_a_whole_poll, self._polls_chase_the_autoscaler)
        for _ in range(SCENES):
            self._dice.choice(scenes)()
            self.rig.referee.check()
        self.finish()

    def _a_request_among_other_things(self):
        self.happen()
        self.request()
        self.happen()
        self.happen()

    def _a_request_and_a_poll_take_turns(self):
        self.autoscale()
        self.poll()
        self.request()
        self.take_turns()
        self.happen()

    def _two_requests_then_a_whole_poll(self):
        self.request()
        self.request()
        self.happen()
        self.poll(steps=math.inf)

    def _polls_chase_the_autoscaler(self):
        for _ in range(2):
            self.autoscale()
            self.poll()
        self.poll(steps=math.inf)
        self.take_turns()

    def request(self):
        make = self._one_of(
            (self._resize, 6),
            (self._remove_a_node, 3),
            (lambda: self.cluster.update(self._dice.randrange(7)), 2),
            (self._edit_bounds, 3),
            (self._edit_labels, 3),
            (self._edit_capacity, 3 * self._spread),
            (self._relabel, 1),
            (lambda: restoring(self.cluster), 2 * bool(key(self.cluster))),
            (self._sleep_or_wake, 14 * self._sleeps),
            (self._create_or_delete_group, 3),
            (lambda: self.cluster.upgrade(*map(self._dice.choice, (VERSIONS[1:], (1, 1, 2)))), 1),
            (lambda: self.cluster.rotate_credential(self._dice.choice([OWNER, COLLEAGUE])), 1),
            (self.cluster.rotate_ca, 1.5),
            (self.cluster.delete, 2 * self.doomed),
        )
        if task := make():
            task.conductor = self._dice.choice(self.rig.conductors)
            self._run(task)

    def _relabel(self):
        label = self._dice.choice([*RELABELLED])
        consent = {"yes": "true"} if label in ("max_pods", "etcd_backup_interval") else {}
        return self.cluster.relabel(**{label: self._dice.choice(RELABELLED[label])}, **consent)

    def _sleep_or_wake(self):
        exempt = self._dice.choice(["true", "false"])
        return self._one_of(
            (self.cluster.hibernate, 4),
            (self.cluster.wake, 4),
            (lambda: self.cluster.relabel(hibernation_schedule=NAPS), 1),
            (lambda: self.cluster.label(self._group(), hibernation_exempt=exempt), 1),
        )()

    def happen(self):
        self._one_of(
            (self.poll, 5),
            (self.take_turns, 5),
            (self.autoscale, 4),
            (self._let_time_pass, 3),
            (self._let_an_hour_pass, 2 * self._sleeps),
            (self._crash, 2),
            (self._drift, 1),
            (self._set_a_clock, 2),
            (self._refuse, 4 * self._spread),
            (self._kill, 3 * self._troubles),
            (lambda: block_drains(self.cluster, self._dice.random() < 0.7), self._troubles),
            (self._get_a_neighbour, 0.5),
            (self._settle, 0.5),
            (self._restore, 2 * self._restores),
            (self._pause, 0.4),
            (lambda: self.rig.pause(False), 2),
        )()

    def finish(self):
        self._settle()
        if self.cluster.row and self.rig.referee.restored:
            self._recover()
        move_out(self.cluster)
        if self.cluster.row and self.doomed:
            self.cluster.delete()
            self.rig.settle()
        if self.cluster.row and self.cluster.row["status"] == "DELETE_FAILED":
            self.cluster.forget()
            self.rig.settle()
            self.rig.referee.expect(not self.cluster.row, "A forgotten cluster stays")
        self.rig.referee.check()

    def poll(self, steps=None):
        on, watched = self._dice.randrange(2), reader.kinds_read()
        share = self._dice.choice([1, 1, 0.7, 0])
        self.rig.conductors[on].catch_up([kind for kind in watched if self._dice.random() < share])
        waiting = (self.cluster.row or {}).get("status", "").endswith("_IN_PROGRESS")
        which = "status" if waiting and self._dice.random() < 0.7 else "health"
        which = "watch" if self._dice.random() < 0.35 else which
        self._run(self.cluster.poll(which, on), steps)

    def take_turns(self):
        for _ in range(self._dice.randint(1, 5)):
            if running := self.rig.running:
                self._run(self._dice.choice(running), self._dice.choice([1, 1, 2, 3, math.inf]))

    def autoscale(self):
        deployment = self._deployment(group := self._group())
        low, high = (annotations(deployment or {}).get(key, "") for key in (MIN_SIZE, MAX_SIZE))
        if low.isdecimal() and high.isdecimal():
            row = self.cluster.groups[group]
            if column(row, "labels").get("auto_scaling_enabled") != "true":
                # It has just become fixed, and its placements lose their bounds one by one.
                self.rig.referee.tampered.add(row["uuid"])
            self.rig.scale(deployment, self._dice.randint(int(low), int(high)))
            if self.rig.referee.met_refusal and self._dice.random() < 0.7:
                self.rig.step_controllers(6)

    def _refuse(self):
        """The cloud runs out of a zone, of a flavor or of everything, or has room again."""
        if self.rig.kube.get(kinds.NAMESPACE, None, self.cluster.names.namespace):
            subject = self._dice.choice(
                [*ZONES, *map(identifier, ("m1.medium", "c1.huge")), WORKER, "a", "b"]
            )
            text = self._dice.choice(["Quota exceeded", "No room", "No room", None])
            self.rig.note(f"for {subject}, the cloud says: {text}")
            refuse(self.cluster, text, subject)

    def _kill(self):
        """One node dies, or all in its zone do."""
        group = self._group()
        found = self.cluster.objects(kinds.MACHINE, group) if group in self.cluster.groups else []
        if nodes := [each for each in found if dig(each, "status", "nodeRef")]:
            first = self._dice.choice(nodes)
            zone = [
                m
                for m in nodes
                if m["spec"].get("failureDomain") == first["spec"].get("failureDomain")
            ]
            kill(self.cluster, *self._dice.choice([[first], zone]))
            self.rig.step_controllers(self._dice.choice([0, 2, 2]))

    def _get_a_neighbour(self):
        kind = self._dice.choice(
            [kinds.MACHINE_DEPLOYMENT, kinds.HEALTH_CHECK, kinds.MACHINE_TEMPLATE]
        )
        namespace = self.rig.kube.get(kinds.NAMESPACE, None, self.cluster.names.namespace)
        if (found := self.cluster.objects(kind)) and not deleting(namespace):
            move_in(self.cluster, self._dice.choice(found))

    def _settle(self):
        """With sound nodes, no blocking budget and room in the cloud, once every hold has ended."""
        if self.doomed:
            move_out(self.cluster)
        if self.rig.referee.disruption.troubled:
            run_for(self.rig, self._dice.choice([0, 400, 1600]), 400)
            revive(self.cluster)
            block_drains(self.cluster, False)
        if self.rig.referee.met_refusal:
            for task in self.rig.running:
                task.finish()
            self.rig.pause(False)
            make_room(self.cluster)
            run_for(self.rig, 3 * LONGEST_HOLD, LONGEST_HOLD)
        self.rig.settle()

    def _restore(self):
        stores = [each for each in Store if self._dice.random() < 0.35] or [Store.ROWS]
        moments = self.rig.backups.moments
        if self._dice.random() < 0.5:
            self.rig.backups.restore(self._dice.choice(moments), *stores)
        else:
            for store in stores:
                self.rig.backups.restore(self._dice.choice(moments), store)

    def _pause(self):
        self.rig.pause()

    def _recover(self):
        """What the manual tells an operator to do after a restore leaves no disagreement."""
        self.rig.poll("health")
        if self.cluster.row["health_status"] == "HEALTHY" or self.cluster.repair().finish().error:
            return
        if "credential" in self.cluster.row["health_status_reason"]:
            self.cluster.rotate_credential().finish()
        self._settle()  # Only now may the driver withdraw a refused server, which starts a hold.
        reason = (self.cluster.row or {}).get("health_status_reason") or ""
        self.rig.referee.expect("magnum-capi repair" not in reason, f"A repair leaves {reason}")
        if self.cluster.row:
            self.rig.referee.check_stores_agree()

    def _run(self, task, steps=None):
        reads = self._dice.randrange(18) if self._dice.random() < 0.2 else math.inf
        task.advance(steps or self._dice.choice(STEPS), reads)
        if len(running := self.rig.running) > AT_ONCE:
            running[0].finish()

    def _one_of(self, *weighted):
        return self._dice.choices(*zip(*weighted, strict=True))[0]

    def _group(self):
        return self._focus if self._dice.random() < 0.8 else self._dice.choice([WORKER, "a", "b"])

    def _deployment(self, group):
        found = group in self.cluster.groups and self.cluster.deployment(group)
        found = found and self._dice.choice(self.cluster.parts(self.cluster.groups[group]["uuid"]))
        return found if found and not deleting(found) else None

    def _resize(self):
        return self.cluster.resize(self._dice.randrange(6), self._group())

    def _remove_a_node(self):
        group = self._group()
        if self._deployment(group) and (machines := self.cluster.objects(kinds.MACHINE, group)):
            named = self._dice.sample(machines, min(len(machines), self._dice.choice([1, 1, 2])))
            count = self.rig.referee.capacity.count(self.cluster.groups[group]["uuid"])
            count -= len(named) + self._dice.choice([0, 0, 0, 1])
            return self.cluster.resize(max(0, count), group, list(map(name, named)))
        return None

    def _edit_bounds(self):
        field = self._dice.choice(["min_node_count", "max_node_count"])
        return self.cluster.update_group(self._group(), **{field: self._dice.randrange(6)})

    def _edit_labels(self):
        if not (row := self.cluster.groups.get(self._group())):
            return None
        if self._dice.random() < 0.5 and "node_labels" in objects.NodeGroup.fields:
            changes = {"node_labels": {"edit": f"number-{len(self.rig.tasks)}"}}
        else:
            labels = column(row, "labels")
            switch = "false" if labels.get("auto_scaling_enabled") == "true" else "true"
            changes = {"labels": labels | {"auto_scaling_enabled": switch}}
        return self.cluster.update_group(row["name"], **changes)

    def _edit_capacity(self):
        group = self._group()
        choices = {
            "availability_zones": ["az1 az2", "az2 az3", "az3 az1 az2", "az1"],
            "fallback_flavors": ["none", "m1.large", "m1.xlarge m1.large"],
            "autoscaler_flavors": ["none", "c1.*", "r1.large c1.huge"],
            "autoscaler_schedule": [SCHEDULE, SCHEDULE, "none"],
        }
        label = self._dice.choice(list(choices))
        if label == "autoscaler_schedule" and group in self.cluster.groups:
            self.rig.referee.capacity.scheduled.add(self.cluster.groups[group]["uuid"])
        rivals = [each for each in choices if each.endswith("_flavors")]
        off = dict.fromkeys(rivals if label in rivals else (), "none")
        return self.cluster.label(group, **off | {label: self._dice.choice(choices[label])})

    def _create_or_delete_group(self):
        group = self._dice.choice("ab")
        if group in self.cluster.groups:
            return self.cluster.delete_group(group)
        high, labels = (4, SERVER_GROUP) if group == "a" else (None, {})
        return self.cluster.create_group(group, self._dice.randrange(3), 0, high, **labels)

    def _let_time_pass(self):
        self.rig.step_controllers(self._dice.choice([1, 3, 12]))
        self.rig.wait(self._dice.choice([0, 1, 10, 10, 40, 400]))

    def _let_an_hour_pass(self):
        """Controllers that rested for so long would rightly time an operation out."""
        self.rig.step_controllers(12)
        self.rig.wait(3600)

    def _set_a_clock(self):
        skew = self._dice.choice([-1, 1]) * self._dice.choice(SKEWS)
        self.rig.set_clock(self._dice.randrange(2), skew)

    def _crash(self):
        if running := self.rig.running:
            self._dice.choice(running).crash()

    def _drift(self):
        group = self._group()
        deployment, row = self._deployment(group), self.cluster.groups.get(group)
        if deployment and MAX_SIZE not in annotations(deployment):
            self.rig.referee.tampered.add(row["uuid"])
            self.rig.scale(deployment, self._dice.randrange(4), who="an admin")
        elif deployment and self._dice.random() < 0.6:
            damage = self._dice.choice(DAMAGE)
            self.rig.note(f"an admin annotates {name(deployment)}: {damage}")
            self.rig.kube.patch(deployment, {"metadata": {"annotations": damage}})
        elif found := self.cluster.objects(self._dice.choice([kinds.HELM_RELEASE, kinds.ROLE])):
            victim = self._dice.choice(found)
            self.rig.note(f"an admin deletes {victim['kind']} {name(victim)}")
            self.rig.kube.delete(victim)
