"""Shares add up, and the autoscaler can work with each. One bad pair would stop all its groups."""

import dataclasses

from hypothesis import given
from hypothesis import strategies as st

from magnum_capi.spec import division
from magnum_capi.spec.bounds import Bounds
from magnum_capi.spec.division import Slot

sizes = st.integers(0, 6) | st.integers(0, 400)
often_not = st.sampled_from([False, False, True])


@st.composite
def groups(draw):
    zones, ranks = draw(st.integers(1, 4)), draw(st.integers(1, 3))
    slots = []
    for rank in range(ranks):
        for zone in range(zones):
            size = draw(sizes)
            named = draw(st.integers(0, min(size, 2)))
            dead = draw(st.integers(0, min(size - named, 2)))
            missing = draw(st.integers(0, min(size - named - dead, 2)))
            state = draw(often_not), draw(often_not)
            slots.append(Slot(f"az{zone}", size, rank, *state, named, dead, missing))
    return slots


def total(slots):
    return sum(slot.size for slot in slots)


def may_grow(slots, slot):
    earlier = (each for each in slots if each.zone == slot.zone and each.rank < slot.rank)
    return not (slot.held or slot.retired) and all(each.held or each.retired for each in earlier)


@given(groups(), sizes)
def test_sizes_add_up_to_the_count_and_all_move_one_way(slots, count):
    new = division.resized(slots, count)
    moves = [size - slot.size for size, slot in zip(new, slots, strict=True)]
    assert (sum(new), min(new) >= 0) == (count, True)
    assert sum(map(abs, moves)) == abs(count - total(slots))


@given(groups(), sizes)
def test_a_shrink_takes_a_running_node_only_after_the_named_the_dead_and_the_missing(slots, count):
    new = division.resized(slots, min(count, total(slots)))
    taken = [slot.size - size for size, slot in zip(new, slots, strict=True)]
    for tiers in (1, 2, 3):
        spare = [sum((s.named, s.dead, s.missing)[:tiers]) for s in slots]
        assert sum(map(min, taken, spare)) == min(sum(taken), sum(spare))


@given(groups(), sizes, sizes)
def test_bounds_add_up_and_hold_each_size(slots, below, above):
    group = Bounds(max(0, total(slots) - below), total(slots) + above)
    shares = division.bounds(slots, group)
    assert sum(share.low for share in shares) == group.low
    stuck = not any(may_grow(slots, slot) for slot in slots)
    assert sum(share.high for share in shares) == (total(slots) if stuck else group.high)
    for slot, share in zip(slots, shares, strict=True):
        assert 0 <= share.low <= slot.size <= share.high
        assert share.high == slot.size or may_grow(slots, slot)


def test_the_minimum_does_not_pin_a_small_zone_beside_a_large_one():
    shares = division.bounds([Slot("az1", 1), Slot("az2", 3)], Bounds(1, 6))
    assert [share.low for share in shares] == [0, 1]


@given(groups(), sizes, sizes)
def test_no_share_is_unsound_even_for_a_count_outside_the_bounds(slots, low, width):
    group = Bounds(low, low + width)
    shares = division.bounds(slots, group)
    if len(slots) == 1 and division.opened(slots):
        assert shares == [group]
    else:
        assert all(0 <= b.low <= s.size <= b.high for s, b in zip(slots, shares, strict=True))


@given(st.integers(1, 12), st.lists(sizes, min_size=1, max_size=6), sizes)
def test_zones_stay_even_and_their_maximums_stand_still(zones, counts, above):
    slots = [Slot(f"az{zone}", 0) for zone in range(zones)]
    group = Bounds(0, max(zones, max(counts) + above))
    empty = division.bounds(slots, group)
    assert all(share.high for share in empty)
    for count in counts:
        new = division.resized(slots, count)
        assert max(new) - min(new) <= 1
        slots = [Slot(slot.zone, size) for slot, size in zip(slots, new, strict=True)]
        assert division.bounds(slots, group) == empty


SHAPES = (4, 8), (2, 4), (16, 64)


def picked(slots):
    return [dataclasses.replace(slot, shape=SHAPES[slot.rank]) for slot in slots]


def room(slots, high):
    shares = division.bounds(slots, Bounds(0, total(slots) + high))
    return [share.high - slot.size for slot, share in zip(slots, shares, strict=True)]


@given(groups().map(picked), st.integers(1, 30))
def test_flavors_share_the_room_and_the_largest_gets_the_last_slot(slots, free):
    offers = list(zip(slots, room(slots, free), strict=True))
    usable = [(slot, offer) for slot, offer in offers if not (slot.held or slot.retired)]
    assert all(offer == 0 for slot, offer in offers if slot.held or slot.retired)
    assert sum(offer for _, offer in usable) == (free if usable else 0)
    largest = max((slot.shape for slot, _ in usable), default=None)
    assert not usable or any(offer for slot, offer in usable if slot.shape == largest)
    for slot, offer in usable:
        smaller = (o for s, o in usable if s.zone == slot.zone and s.shape < slot.shape)
        assert all(offer - 1 <= each <= offer for each in smaller)


def test_a_flavor_that_no_other_covers_comes_before_one_with_more_cores():
    slots = [Slot("az1", 0, n, shape=each) for n, each in enumerate([(8, 16), (4, 64), (16, 32)])]
    assert [room(slots, free) for free in (1, 2, 4)] == [[0, 0, 1], [0, 1, 1], [1, 1, 2]]


def test_the_minimum_holds_small_nodes_a_shrink_keeps_large_ones_and_growth_has_the_groups_own():
    slots = picked([Slot("az1", 2, rank) for rank in range(3)])
    assert [share.low for share in division.bounds(slots, Bounds(3, 9))] == [1, 2, 0]
    assert (division.resized(slots, 3), division.resized(slots, 8)) == ([1, 0, 2], [4, 2, 2])
