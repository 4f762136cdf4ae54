"""Lists a cluster's snapshots now and then, and often while one is awaited."""

import math

from magnum_capi.engine import probes
from magnum_capi.engine.runtime import current
from magnum_capi.errors import DriverError
from magnum_capi.plan import health
from magnum_capi.plan.backups import Listing
from magnum_capi.plan.view import View
from magnum_capi.status.clock import SKEW

_OFTEN, _SELDOM = 300, 3600


def check(view: View) -> tuple[Listing | None, float]:
    """Also gives the time of the next look."""
    if not (health.is_running(view) and (interval := view.record.cluster.etcd.backup_interval)):
        return None, math.inf
    memory, now = current().memory(view.row.uuid), current().clock.monotonic()
    due, listing = memory.backups or (now, Listing())
    if due <= now:
        try:
            times = (each.taken for each in probes.container(view.names).backups())
            listing = Listing(max((at for at in times if at < view.now + SKEW), default=0))
        except DriverError as error:
            listing = Listing(listing.newest, error.tenant_text)
        wait = 0 if listing.error else listing.newest + interval - view.now
        due = now + min(max(wait, 0) + _OFTEN, _SELDOM)
        memory.backups = due, listing
    return listing, view.now + due - now
