"""magnum-capi refresh: gives running clusters the operator's add-ons, CA bundle and addresses."""

import argparse
import dataclasses
from typing import Any

from magnum.common.context import make_admin_context

from magnum_capi.addons.table import BUILT_IN
from magnum_capi.cli import campaign, config
from magnum_capi.cloud import credentials
from magnum_capi.engine import loop
from magnum_capi.errors import InvalidInput
from magnum_capi.fleet import inventory, trial
from magnum_capi.fleet.waves import Job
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

_ONLY_THE_LIST = "It is busy or unhealthy, and gets only its allow-list. Refresh it again later."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("clusters", nargs="*", metavar="CLUSTER", help="a name or UUID")
    add("--all", action="store_true", help="every cluster of this driver")
    for flag, text in (
        ("--remove", "uninstall this release, which addons_file no longer offers"),
        ("--reset", f"drop what the operator's files no longer say of this release or {CA_BUNDLE}"),
    ):
        add(flag, action="append", default=[], metavar="NAME", help=f"{text}; may be repeated")
    campaign.add_arguments(parser, timeout=1800)


def run(args: argparse.Namespace) -> int:
    if args.all == bool(args.clusters):
        raise InvalidInput("Name the clusters to refresh, or give --all, but not both.")
    settings = config.load(config.or_default(args.config_file))
    entries = addons_file.read(settings.addons_file)
    credentials.ca_bundle()
    endpoint.egress_cidrs(settings)
    overrides = Overrides(frozenset(args.remove), frozenset(args.reset))
    check_removable(overrides, entries)
    with inventory.database():
        named = {each.uuid: each for each in map(inventory.own_cluster, args.clusters)}
        job = RefreshJob(make_admin_context(all_tenants=True), overrides)
        chosen = inventory.own_clusters() if args.all else list(named.values())
        planned = campaign.surveyed(args, job, chosen)
        known = {CA_BUNDLE, *BUILT_IN, *entries, *job.releases_seen}
        for name in sorted((overrides.remove | overrides.reset) - known):
            hint = f" Did you mean {near}?" if (near := nearest(name, known)) else ""
            raise InvalidInput(f"None of these clusters has a release {shown(name)}.{hint}")
        return campaign.finish(args, planned)


class RefreshJob(Job):
    command = "refresh"

    def __init__(self, context: Any, overrides: Overrides) -> None:
        super().__init__(context)
        self._overrides = overrides
        self.releases_seen: set[str] = set()

    def changes(self, view: View) -> tuple[tuple[Lag, ...], tuple[str, ...]]:
        for each in filter(None, (view.record.releases, view.record.next_releases)):
            self.releases_seen.update(each.removed, (m.name for m in each.manifests))
        plan = self._planned(view)
        return plan.lags, plan.notes

    def begin(self, view: View, planned: tuple[Lag, ...]) -> None:
        plan = refresh.of_allow_list(view) if self.is_urgent(planned) else self._planned(view)
        if plan.lags != planned:
            # The canary has not tried what the files say now.
            raise InvalidInput("Its changes are no longer those of the plan.")
        begun = trial.begun(view, self.command, self.target, [lag.name for lag in plan.lags])
        loop.commit(self.context, view, *plan.commit(view, begun))

    def mends_own_failure(self) -> bool:
        return True

    def is_urgent(self, changes: tuple[Lag, ...]) -> bool:
        return [change.name for change in changes] == [ALLOW_LIST]

    def _planned(self, view: View) -> refresh.Refresh:
        if not agreement.record_is_current(view):
            raise agreement.refusal(agreement.RECORD_IS_BEHIND)
        access = refresh.of_allow_list(view)
        if access.lags and (trial.why_busy(view) or trial.why_unhealthy(view)):
            # It may be locked out, and then none of its operations ends until it has the list.
            return dataclasses.replace(access, notes=(_ONLY_THE_LIST,))
        return operator.refresh_of(view, self._overrides)
