"""Has the Machines replaced whose servers the cloud refused, whether or not healing is on."""

from collections.abc import Iterator

from magnum_capi.objects import servers
from magnum_capi.objects.observed import Machine, Scalable
from magnum_capi.plan import writes
from magnum_capi.plan.actions import Grounds, Step
from magnum_capi.plan.view import View
from magnum_capi.spec.model import GroupSpec
from magnum_capi.status import progress
from magnum_capi.status.clock import Clock
from magnum_capi.status.findings import group_subject


def steps(view: View, group: GroupSpec, scalable: Scalable, clock: Clock) -> Iterator[Step]:
    members = view.objects.members(scalable)
    refused = [machine for machine in members if machine.refused_at and not machine.deleting]
    if refused and _are_withdrawn(view, scalable, members):
        return
    first = min((machine.refused_at for machine in refused if machine.refused_at), default=None)
    if first and clock.passed(first + servers.pause(scalable, first)):
        # Noted first: a crash in between lengthens the pause, and never starts a flood.
        tries = (servers.tries(scalable, first) + 1, int(view.now))
        noted = writes.note(scalable, retries=tries)
        yield Step(group_subject(group.name), (*noted, *writes.delete(refused, Grounds.REFUSED)))


def _are_withdrawn(view: View, scalable: Scalable, members: list[Machine]) -> bool:
    """Cluster API is about to remove them. Until it has seen why, it would replace any that go."""
    surplus = sum(not machine.deleting for machine in members) > scalable.desired
    return surplus and not progress.is_rolling(view.objects, scalable)
