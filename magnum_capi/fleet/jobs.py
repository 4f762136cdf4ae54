"""The changes that go through the whole fleet."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from magnum_capi import conf
from magnum_capi.addons.table import BUILT_IN
from magnum_capi.cloud import credentials, magnum_api
from magnum_capi.engine import loop
from magnum_capi.errors import InvalidInput
from magnum_capi.fleet import diffs, inventory, trial
from magnum_capi.fleet.waves import Job, Unfit, note_trials
from magnum_capi.operations import operator
from magnum_capi.plan import agreement
from magnum_capi.plan.commits import refresh
from magnum_capi.plan.commits.refresh import Lag
from magnum_capi.plan.view import View
from magnum_capi.spec import endpoint
from magnum_capi.spec.addons import addons_file
from magnum_capi.spec.addons.refresh import ALLOW_LIST, CA_BUNDLE, Overrides, check_removable
from magnum_capi.spec.causes import nearest
from magnum_capi.spec.labels.reading import shown
from magnum_capi.status.reasons import counted

_ONLY_THE_LIST = "It is busy or unhealthy, and gets only its allow-list. Refresh it again later."


class RefreshJob(Job):
    command = "refresh"
    mends_own_failure = True

    def __init__(self, overrides: Overrides) -> None:
        # A mistake in the operator's files would otherwise skip each cluster in turn.
        entries = addons_file.read(conf.settings().addons_file)
        credentials.ca_bundle()
        endpoint.egress_cidrs(conf.settings())
        check_removable(overrides, entries)
        self._overrides, self._known = overrides, {CA_BUNDLE, *BUILT_IN, *entries}

    def check_names(self) -> None:
        """For after the survey, which has met every cluster's releases."""
        for name in sorted((self._overrides.remove | self._overrides.reset) - self._known):
            hint = f" Did you mean {near}?" if (near := nearest(name, self._known)) else ""
            raise InvalidInput(f"None of these clusters has a release {shown(name)}.{hint}")

    def changes(self, view: View) -> tuple[tuple[Lag, ...], tuple[str, ...]]:
        for each in view.record.all_releases:
            self._known.update(each.removed, (m.name for m in each.manifests))
        plan = self._planned(view)
        return plan.lags, plan.notes

    def begin(self, view: View, planned: tuple[Lag, ...]) -> None:
        plan = refresh.of_allow_list(view) if self.is_urgent(planned) else self._planned(view)
        if plan.lags != planned:
            # The canary has not tried what the files say now.
            raise InvalidInput("Its changes are no longer those of the plan.")
        begun = trial.begun(view, self.command, "", [lag.name for lag in plan.lags])
        loop.commit(inventory.admin(), view, *plan.commit(view, begun))

    def is_urgent(self, changes: tuple[Lag, ...]) -> bool:
        return [change.name for change in changes] == [ALLOW_LIST]

    def _planned(self, view: View) -> refresh.Refresh:
        if not agreement.record_is_current(view):
            raise agreement.refusal(agreement.RECORD_IS_BEHIND)
        access = refresh.of_allow_list(view)
        if view.names.adopted:
            return access  # Its add-ons, and the Secrets that they read, are the other driver's.
        if access.lags and (trial.why_busy(view) or trial.why_unhealthy(view)):
            # It may be locked out, and then none of its operations ends until it has the list.
            return dataclasses.replace(access, notes=(_ONLY_THE_LIST,))
        return operator.refresh_of(view, self._overrides)


class RolloutJob(Job):
    command = "rollout"

    def __init__(self, successors: Mapping[str, Any], max_batch_size: int) -> None:
        """``successors`` has each new template, by the UUID of the old one."""
        self._successors, self._max_batch_size = successors, max_batch_size
        self._targets: dict[str, tuple[str, str]] = {}  # from and to, by the cluster's UUID

    def concerns(self, view: View) -> bool:
        return view.row.cluster_template_id in self._successors

    def changes(self, view: View) -> tuple[tuple[Lag, ...], tuple[str, ...]]:
        if view.row.failed:
            raise InvalidInput(f"Magnum upgrades no cluster that is {view.row.status}.")
        if why := trial.why_busy(view):
            raise InvalidInput(why)
        new = self._successors[view.row.cluster_template_id]
        self._targets[view.row.uuid] = view.row.cluster_template_id, new.uuid
        # Magnum lets an admin do this, and the tenant could then no longer read the template.
        if not new.public and new.project_id != view.row.project_id:
            raise InvalidInput("The new template is private to another project.")
        planned = diffs.of_upgrade(view, new.uuid, self._max_batch_size)
        changes = [Lag("upgrade", f"replaces {counted(planned.replaced, 'node')}")]
        changes += [Lag(name, "uninstall") for name in planned.uninstalls]
        # A hash only says that something differs.
        fields = (f for each in planned.replacements for f in each.fields if "_hash" not in f.path)
        return tuple(changes), tuple(dict.fromkeys(map(str, fields)))

    def begin(self, view: View, planned: tuple[Lag, ...]) -> None:
        _, target = planned_move = self._targets[view.row.uuid]
        if view.row.cluster_template_id not in planned_move:
            raise Unfit("Its owner has upgraded it to another template.")
        begun = trial.begun(view, self.command, target)
        note_trials(view, view.record.with_trial(begun).trials)
        try:
            if view.row.cluster_template_id != target:
                magnum_api.upgrade(view.row.uuid, target, self._max_batch_size)
        except InvalidInput as refusal:
            # Magnum's 400 means that nothing has changed, so there is nothing to prove.
            loop.attempt(view.row.uuid, lambda now: note_trials(now, view.record.trials))
            raise Unfit(refusal.operator_text) from None
