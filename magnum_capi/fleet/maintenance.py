"""Brings the clusters that ask for patches to the templates that the operator names."""

import contextlib
import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from magnum_capi import conf, rows
from magnum_capi.engine import loop, runtime
from magnum_capi.errors import DriverError, InvalidInput
from magnum_capi.fleet import inventory
from magnum_capi.fleet.jobs import RolloutJob
from magnum_capi.fleet.waves import Member, Stage, Waiting, check_awake, check_window
from magnum_capi.operations import common
from magnum_capi.plan.actions import SaveRecord
from magnum_capi.plan.commits.refresh import Lag
from magnum_capi.plan.view import View
from magnum_capi.spec import upgrade, versions
from magnum_capi.spec.labels.reading import shown
from magnum_capi.spec.model import About

_UNCHECKED = "Its disruption budgets were not checked, since its API cannot be read from here."


def successors() -> dict[str, Any]:
    """By the old template's UUID. A name may be that of several, as adoption's copies have."""
    found: dict[str, Any] = {}
    for entry in conf.settings().template_successors:
        old, equals, new = (each.strip() for each in entry.partition("="))
        if not (old and equals and new):
            raise conf.misconfigured(f"template_successors: {shown(entry)} is not old=new.")
        try:
            target = inventory.own_template(new)
        except InvalidInput as error:
            raise conf.misconfigured(f"template_successors: {error}") from None
        # One that is gone has no cluster left.
        for each in inventory.own_templates():
            if (
                old in (each.uuid, each.name)
                and found.setdefault(each.uuid, target).uuid != target.uuid
            ):
                raise conf.misconfigured(f"template_successors: {shown(old)} has two successors.")
    return {old: _last(old, found) for old in found}


def _last(uuid: str, found: Mapping[str, Any]) -> Any:
    """A cluster that has missed a patch gets the newest at once."""
    for _ in found:
        if (following := found[uuid]).uuid not in found:
            return following
        uuid = following.uuid
    raise conf.misconfigured(f"template_successors: {shown(following.name)} follows itself.")


class MaintainJob(RolloutJob):
    def __init__(self, successors: Mapping[str, Any], ignore_windows: bool = False) -> None:
        super().__init__(successors, max_batch_size=1)
        self._ignore_windows = ignore_windows

    def concerns(self, view: View) -> bool:
        return view.has_record and view.record.cluster.maintenance.patches

    def changes(self, view: View) -> tuple[tuple[Lag, ...], tuple[str, ...]]:
        if not (new := self._successors.get(view.row.cluster_template_id)):
            return (), ()
        # These first, so that a run asks the cloud nothing for one that waits.
        check_awake(view)
        if not self._ignore_windows:
            check_window(view)
        catalog, running = common.facts(None, view).catalog(), view.record.cluster.version
        version, _ = upgrade.version_and_image(
            view.record, rows.template(new.uuid), catalog, view.settings
        )
        if versions.minor(version) != versions.minor(running):
            raise InvalidInput(
                f"Template {shown(new.name)} has {version}, which is no patch of {running}."
            )
        lags, notes = super().changes(view)
        # Each successor gets a canary of its own.
        return (Lag(new.name, "successor"), *lags), (*notes, *_check_budgets(view))

    def begin(self, view: View, planned: tuple[Lag, ...]) -> None:
        if not self.concerns(view):
            raise Waiting("Its owner has turned auto_upgrade off.")
        _check_budgets(view)
        super().begin(view, planned)


def tell_tenants(members: Iterable[Member]) -> None:
    """Each cluster's notices say what a patch waits for. An upgrade takes that away by itself."""
    for member in members:
        texts = [f"A patch is due. {member.reason}"] if member.waits else []

        def note(view: View, texts: list[str] = texts) -> None:
            before = view.record.cluster
            cluster = before.without_notices(About.WAITING_PATCH).noting(
                *texts, code=About.WAITING_PATCH
            )
            if set(cluster.notices) != set(before.notices):
                saved = SaveRecord(dataclasses.replace(view.record, cluster=cluster))
                loop.commit(inventory.admin(), view, saved)

        if member.stage in (Stage.SKIPPED, Stage.CURRENT):
            with contextlib.suppress(DriverError):  # The next run says it.
                loop.attempt(member.uuid, note)


def _check_budgets(view: View) -> list[str]:
    """One that allows no disruption would stall the upgrade at its first drain."""
    found = runtime.current().workload(view.names).blocking_budgets(view.settings)
    if found:
        raise Waiting(f"It waits until PodDisruptionBudget {found[0]} allows a disruption.")
    return [_UNCHECKED] if found is None else []
