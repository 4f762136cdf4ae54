"""magnum-capi rollout: upgrades one template's clusters to another, through Magnum's API."""

import argparse
import dataclasses
from typing import Any

from magnum.common.context import make_admin_context

from magnum_capi.cli import campaign, config
from magnum_capi.cli.commands import diff
from magnum_capi.cloud import magnum_api
from magnum_capi.engine import loop
from magnum_capi.errors import InvalidInput
from magnum_capi.fleet import inventory, trial
from magnum_capi.fleet.waves import Job, Unfit
from magnum_capi.plan.actions import SaveRecord
from magnum_capi.plan.commits import upgrade
from magnum_capi.plan.commits.refresh import Lag
from magnum_capi.plan.view import View
from magnum_capi.spec.record import Trial
from magnum_capi.status.reasons import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--from", dest="old", required=True, metavar="TEMPLATE", help="a name or UUID")
    add("--to", dest="new", required=True, metavar="TEMPLATE", help="a name or UUID")
    add(
        "--max-batch-size",
        type=campaign.number(1, upgrade.MAX_BATCH_SIZE),
        default=1,
        metavar="N",
        help="nodes of a group that each upgrade replaces at a time (default 1)",
    )
    campaign.add_arguments(parser, timeout=6 * 3600)


def run(args: argparse.Namespace) -> int:
    config.load(config.or_default(args.config_file))
    with inventory.database():
        old, new = inventory.own_template(args.old), inventory.own_template(args.new)
        if old.uuid == new.uuid:
            raise InvalidInput("--from and --to name the same template. Make a new one for --to.")
        both = (old.uuid, new.uuid)
        chosen = [each for each in inventory.own_clusters() if each.cluster_template_id in both]
        job = RolloutJob(make_admin_context(all_tenants=True), old, new, args.max_batch_size)
        return campaign.finish(args, campaign.surveyed(args, job, chosen))


class RolloutJob(Job):
    command = "rollout"

    def __init__(self, context: Any, old: Any, new: Any, max_batch_size: int) -> None:
        super().__init__(context)
        self.target = new.uuid
        self._old, self._new, self._max_batch_size = old, new, max_batch_size

    def concerns(self, view: View) -> bool:
        return bool(view.row.cluster_template_id == self._old.uuid)

    def changes(self, view: View) -> tuple[tuple[Lag, ...], tuple[str, ...]]:
        if view.row.failed:
            raise InvalidInput(f"Magnum upgrades no cluster that is {view.row.status}.")
        if why := trial.why_busy(view):
            raise InvalidInput(why)
        # Magnum lets an admin do this, and the tenant could then no longer read the template.
        if not self._new.public and self._new.project_id != view.row.project_id:
            raise InvalidInput("The new template is private to another project.")
        planned = diff.of_upgrade(view, self.target, self._max_batch_size)
        nodes = sum(each.nodes for each in planned.replacements)
        changes = [Lag("upgrade", f"replaces {counted(nodes, 'node')}")]
        changes += [Lag(name, "uninstall") for name in planned.uninstalls]
        # A hash only says that something differs.
        fields = (f for each in planned.replacements for f in each.fields if "_hash" not in f.path)
        return tuple(changes), tuple(dict.fromkeys(map(str, fields)))

    def begin(self, view: View, planned: tuple[Lag, ...]) -> None:
        if view.row.cluster_template_id not in (self._old.uuid, self.target):
            raise Unfit("Its owner has upgraded it to another template.")
        begun = trial.begun(view, self.command, self.target)
        loop.commit(self.context, view, SaveRecord(view.record.with_trial(begun)))
        try:
            if view.row.cluster_template_id != self.target:
                magnum_api.upgrade(view.row.uuid, self.target, self._max_batch_size)
        except InvalidInput as refusal:
            # Magnum's 400 means that nothing has changed, so there is nothing to prove.
            loop.attempt(view.row.uuid, lambda now: self._withdraw(now, view.record.trials))
            raise Unfit(refusal.operator_text) from None

    def _withdraw(self, view: View, earlier: tuple[Trial, ...]) -> None:
        loop.commit(
            self.context, view, SaveRecord(dataclasses.replace(view.record, trials=earlier))
        )
