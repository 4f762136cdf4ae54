"""The operator's delete of a cluster that has no row. Nothing polls it, so the caller repeats."""

from typing import Any

from magnum_capi.engine import loop, observe, probes
from magnum_capi.errors import InvalidInput
from magnum_capi.plan import guard, reconcile, teardown
from magnum_capi.plan.view import Orphan, View
from magnum_capi.status.clock import Clock


def describe(orphan: Orphan) -> list[str]:
    """What a delete would remove, besides the credentials."""
    view = _observe(orphan)
    namespace = [f"namespace {view.names.namespace}, with all in it"] if view.namespace else []
    return [*namespace, *probes.leftovers(view).describe()]


def delete(context: Any, orphan: Orphan) -> str | None:
    """Does what can be done now. Gives what the delete waits for, or None once all has gone."""

    def work(view: View) -> str | None:
        view, plan = loop.converge(context, view, reconcile.of_orphan)
        for error in plan.errors.values():
            raise error
        stage = teardown.of_orphan(view, Clock(view.now))
        return None if stage.is_empty else stage.waiting or "Deleting its objects."

    return loop.attempt(orphan.uuid, work, lambda _: _observe(orphan))


def _observe(orphan: Orphan) -> View:
    view = observe.orphan(orphan)
    if view.paused:
        raise InvalidInput(guard.PAUSED)
    if not orphan.project_id:
        raise InvalidInput("Nothing names its project, so its servers cannot be found.")
    return view
