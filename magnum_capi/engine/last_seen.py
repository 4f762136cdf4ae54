"""Since when this process has followed each cluster without a break."""

import dataclasses

from magnum_capi.plan.view import View

# Seconds without a poll that got through, after which the cluster has been unseen.
GAP = 300
_FORGOTTEN_AFTER = 3600

_sighted: dict[str, tuple[float, float]] = {}  # by UUID: the first time and the last


def watched(view: View, *, may_end: bool = False) -> View:
    """The view for a poll or a pass, which has hereby seen the cluster."""
    if view.paused:
        lose(view.row.uuid)
    else:
        note(view.row.uuid, view.now)
    return dataclasses.replace(view, watched_since=since(view.row.uuid, view.now), may_end=may_end)


def since(uuid: str, now: float) -> float:
    first, last = _sighted.get(uuid, (now, now))
    return first if now - last <= GAP else now


def note(uuid: str, now: float) -> None:
    if uuid not in _sighted:
        # Another conductor may finish a delete, and then nothing here is told of it.
        for gone in [k for k, (_, last) in list(_sighted.items()) if now - last > _FORGOTTEN_AFTER]:
            _sighted.pop(gone, None)
    _sighted[uuid] = (since(uuid, now), now)


def lose(uuid: str) -> None:
    _sighted.pop(uuid, None)
