"""The three ways into a pass: Magnum's two periodic calls, and a change that the watch sees."""

from typing import Any

from magnum.common.context import make_admin_context

from magnum_capi import logs
from magnum_capi.engine import loop, observe, passes, runtime
from magnum_capi.engine.observe import ClusterGone
from magnum_capi.engine.runtime import Crowded
from magnum_capi.errors import Conflict, DriverError
from magnum_capi.plan import reconcile, row_status
from magnum_capi.plan.view import Trigger
from magnum_capi.spec.fields import Teardown
from magnum_capi.status.findings import Health, unknown

LOG = logs.logger(__name__)

_UNEXPECTED = "The driver met an unexpected error. Ask the operator to read the conductor's log."


def poll_status(context: Any, uuid: str, stack_id: str | None) -> tuple[str, str | None] | None:
    """The status and its reason, if this poll has ended an operation."""
    try:
        with runtime.current().polling(uuid, Trigger.STATUS):
            if Teardown.of(stack_id) is Teardown.FORGOTTEN:
                # The management cluster may be gone for good.
                return passes.on(context, observe.rows_alone(uuid), Trigger.STATUS).ending
            # Only a process that polls gets workers.
            runtime.current().serve(on_change)
            return passes.run(context, uuid, Trigger.STATUS).ending
    except (ClusterGone, Conflict, Crowded):
        return None
    except Exception as error:
        reason = _reported(uuid, error)
    # An outage fails nothing. The reason says why nothing moves.
    with loop.left_to_polls(uuid):
        loop.attempt(
            uuid,
            lambda view: loop.commit(context, view, *row_status.explanation(view, reason)),
            observe.rows_alone,
        )
    return None


def poll_health(context: Any, uuid: str) -> Health | None:
    try:
        with runtime.current().polling(uuid, Trigger.HEALTH):
            runtime.current().serve(on_change)
            verdict = passes.run(context, uuid, Trigger.HEALTH).verdict
            return verdict.health if verdict else None
    except (ClusterGone, Crowded) as error:
        LOG.debug("Cluster %s: health poll skipped: %s", uuid, type(error).__name__)
        return None
    except Exception as error:  # Magnum would only log it, and keep the last verdict for ever.
        return unknown(_reported(uuid, error))


def on_change(uuid: str) -> bool:
    """False: it is to be tried again."""
    context = make_admin_context(all_tenants=True)
    logs.tag(context, uuid)
    try:
        passes.run(context, uuid, Trigger.WATCH)
    except ClusterGone:
        runtime.current().forget(uuid)
    except Conflict:
        return False
    except Exception as error:  # The worker must go on. The next health poll meets it too.
        _reported(uuid, error)
        return False
    return True


def poll_now(context: Any, uuid: str) -> None:
    loop.attempt(
        uuid, lambda view: loop.converge(context, passes.seen(view, Trigger.HEALTH), reconcile.plan)
    )


def _reported(uuid: str, error: Exception) -> str:
    """Logs the operator's text, and gives the tenant's."""
    runtime.current().note_break(uuid)
    if not isinstance(error, DriverError):
        LOG.exception("Cluster %s: unexpected error", uuid)
        return _UNEXPECTED
    LOG.warning("Cluster %s: %s", uuid, error.operator_text)
    return error.tenant_text
