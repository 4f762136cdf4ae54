"""The actions that bring an object or a row to what is wanted. No difference, no action."""

from collections.abc import Iterable, Iterator
from typing import Any

from magnum_capi.kinds import Kind, Object
from magnum_capi.manifests.render import stamped
from magnum_capi.objects import decode
from magnum_capi.objects.observed import Managed, Observed, Scalable
from magnum_capi.plan.actions import Action, Create, Delete, Grounds, Patch, Ref, Replace, SaveRow
from magnum_capi.plan.edits import Edit, SetCount, SetHints, SetState
from magnum_capi.plan.view import View
from magnum_capi.spec.fields import StatusRow
from magnum_capi.status import reasons


def keep(view: View, obj: Object) -> tuple[Action, ...]:
    obj = stamped(obj)
    found = view.objects.get(Kind.of(obj), obj["metadata"]["name"], Managed)
    if not found:
        return (Create(obj),)
    return () if found.deleting or found.fingerprint == decode.fingerprint(obj) else (Replace(obj),)


def delete(found: Iterable[Observed | None], because: Grounds) -> tuple[Action, ...]:
    return tuple(Delete(Ref.to(each), because) for each in found if each and not each.deleting)


def of_component(view: View, *components: str) -> Iterator[Observed]:
    return (each for each in view.objects if each.component in components)


def patch(found: Observed, *changes: Edit) -> tuple[Action, ...]:
    return (Patch(Ref.to(found), changes),) if changes else ()


def differing(scalable: Scalable, *wanted: Edit) -> Iterator[Edit]:
    """Those that would change the object, and of hints and states only the part that would."""
    for edit in wanted:
        noted = {k: v for k, v in edit.annotations.items() if scalable.annotations.get(k) != v}
        state = {k: v for k, v in edit.state.items() if getattr(scalable.state, k) != v}
        if isinstance(edit, SetCount):
            yield from [edit] if edit.replicas != scalable.desired else ()
        elif noted or state:
            yield type(edit)(noted or state) if isinstance(edit, SetState | SetHints) else edit


def edit(scalable: Scalable, *wanted: Edit) -> tuple[Action, ...]:
    return patch(scalable, *differing(scalable, *wanted))


def note(scalable: Scalable, **state: Any) -> tuple[Action, ...]:
    return edit(scalable, SetState(state))


def save(row: StatusRow, **columns: Any) -> tuple[Action, ...]:
    fitted = reasons.fit_columns(columns)
    changes = {name: value for name, value in fitted.items() if not _holds(row, name, value)}
    return (SaveRow(row.uuid, changes),) if changes else ()


def _holds(row: StatusRow, name: str, value: Any) -> bool:
    stored = getattr(row, name)
    return bool(stored == value or (stored == () and value == []))
