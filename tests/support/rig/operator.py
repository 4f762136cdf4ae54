"""An operator who runs ``refresh`` and ``rollout`` on the rig."""

from types import SimpleNamespace

import yaml

from magnum_capi.engine import runtime
from magnum_capi.fleet.jobs import RefreshJob
from magnum_capi.fleet.waves import Pace, Run
from magnum_capi.spec.addons.refresh import Overrides
from tests.support.rig.looks import releases

OWN = {"agent": {"source": "calico", "version": "1.0.0"}}


class Operator:
    """While a run waits, the controllers and the conductors take their turns."""

    def __init__(self, rig, folder):
        self.rig, self.file, self.clusters = rig, folder / "addons.yaml", [rig.cluster]
        self.said, self.meanwhile = [], lambda: None

    def start(self, *scene):
        self.rig.start(*scene)
        self.rig.referee.losses.asked_elsewhere = {*releases(self.rig.cluster), *OWN}
        self.rig.referee.damaged = True
        self.offer({})
        return self.rig.cluster

    def offer(self, addons):
        self.file.write_text(yaml.safe_dump(addons))
        self.rig.configure(addons_file=self.file)

    def wait(self, seconds=5):
        self.meanwhile()
        self.rig.wait(seconds)
        for cluster in self.clusters:
            if cluster.row["status"].endswith("_IN_PROGRESS"):
                self.rig.poll("status", cluster)
            self.rig.poll("health", cluster)
            self.rig._idle_at = None  # The rig knows of one cluster's controllers only.
            self.rig.step_controllers(cluster=cluster)

    def plan(self, remove=(), reset=(), **pace):
        job = RefreshJob(Overrides(frozenset(remove), frozenset(reset)))
        return self.survey(job, **pace)

    def survey(self, job, only=None, **pace):
        runtime.current().clock.sleep = self.wait
        pace = Pace(**{"batch": 2, "settle": 5, "timeout": 60} | pace)
        run = Run(job, pace, lambda member, text: self.said.append(f"{member.name} {text}"))
        rows = [SimpleNamespace(**each.row) for each in self.clusters]
        chosen = [row for row in rows if only in (None, row.name)]
        run.survey(chosen, [row for row in rows if row not in chosen])
        return run

    def refresh(self, **options):
        run = self.plan(**options)
        run.carry_out()
        return {member.name: member.stage for member in run.members}
