"""Draws pictures/timeline.svg from what the driver does on the race tests' rig: ./run generate"""

import itertools
import json
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from pathlib import Path

import pytest

from magnum_capi.sandbox.controllers.knobs import Knob
from tests.support.rig import looks, scenes, world
from tests.support.rig.autoscaler import Autoscaler
from tests.support.rig.cluster import WORKER

ZONES = {"az1": "#54aeff", "az2": "#6fdd8b"}
MAXIMUM, MINUTES = 8, 30
# By the minute: the nodes that the pods need, and the time in which the first zone has no host.
DEMAND, FULL = {0: 2, 3: 4, 9: 7, 18: 8, 24: 2}, range(7, 13)
LEFT, BOTTOM, ACROSS, UP = 44, 250, 25, 24


@dataclass(frozen=True)
class Minute:
    clock: str
    demand: int
    ready: tuple[int, ...]  # in each zone
    count: int  # in Magnum
    reason: str

    @property
    def refusal(self) -> str:
        return "".join(re.findall(r"The cloud refused.*? UTC", self.reason))


def play() -> list[Minute]:
    with world.installed() as rig, pytest.MonkeyPatch.context() as patch:
        cluster = Autoscaler(rig, patch).start(*scenes.ZONED)
        labels = {"max_node_count": str(MAXIMUM), "availability_zones": " ".join(ZONES)}
        looks.done(cluster.create(DEMAND[0], **scenes.AUTOSCALED | labels))
        minutes, demand = [], 0
        for minute in range(MINUTES):
            clock = time.strftime("%H:%M", time.gmtime())
            if minute == FULL.start:
                looks.refuse(cluster, "No valid host was found", next(iter(ZONES)))
            if minute == FULL.stop:
                looks.make_room(cluster)
            if minute in DEMAND:
                demand = DEMAND[minute]
                looks.turn(cluster, Knob.DEMAND, str(demand))
            looks.run_for(rig, 60, 20)
            ready = tuple(each["status"]["readyReplicas"] for each in looks.deployments(cluster))
            reason = json.loads(cluster.row["health_status_reason"])[f"nodegroup/{WORKER}"]
            count = cluster.groups[WORKER]["node_count"]
            minutes.append(Minute(clock, demand, ready, count, reason))
        return minutes


def draw(minutes: list[Minute]) -> Iterator[str]:
    yield (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 820 356" width="820" height="356" '
        'font-family="sans-serif" font-size="12"><rect width="820" height="356" fill="#fff"/>'
    )
    for nodes in range(0, MAXIMUM + 1, 2):
        yield f'<path d="M{LEFT} {_y(nodes)}H{_x(MINUTES)}" stroke="#d0d7de"/>'
        yield _text(LEFT - 18, _y(nodes) + 4, str(nodes))
    for at, minute in enumerate(minutes):
        tops = itertools.accumulate(minute.ready)
        for colour, ready, top in zip(ZONES.values(), minute.ready, tops, strict=True):
            yield _box(_x(at), _y(top), ACROSS - 1, ready * UP, colour)
        yield _dot(_x(at) + ACROSS // 2, _y(minute.count))
    steps = "".join(f"V{_y(each.demand)}H{_x(at + 1)}" for at, each in enumerate(minutes))
    yield _dashes(f"M{LEFT} {_y(minutes[0].demand)}{steps}")
    for at in range(0, MINUTES, 5):
        yield _text(_x(at) - 16, BOTTOM + 18, minutes[at].clock)

    held = [at for at, minute in enumerate(minutes) if minute.refusal]
    for y, span, colour, words in (
        (278, FULL, "#ffcecb", "az1 has no host"),
        (302, held, "#fae17d", "az1 is held"),
    ):
        yield _box(_x(span[0]), y, len(span) * ACROSS, 20, colour)
        yield _text(_x(span[0]) + 4, y + 15, words)
    yield _text(LEFT, 344, f"Health: “{minutes[held[0]].refusal}”")

    for x, (zone, colour) in zip((LEFT, 220), ZONES.items(), strict=True):
        yield _box(x, 14, 14, 14, colour) + _text(x + 20, 26, f"ready nodes in {zone}")
    yield _dashes("M396 21h24") + _text(426, 26, "nodes that the pods need")
    yield _dot(628, 21) + _text(640, 26, "node_count in Magnum")
    yield "</svg>\n"


def _x(minute: int) -> int:
    return LEFT + minute * ACROSS


def _y(nodes: int) -> int:
    return BOTTOM - nodes * UP


def _box(x: int, y: int, width: int, height: int, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{colour}"/>'


def _dot(x: int, y: int) -> str:
    return f'<circle cx="{x}" cy="{y}" r="4" fill="#8250df"/>'


def _dashes(path: str) -> str:
    return f'<path d="{path}" fill="none" stroke="#1f2328" stroke-dasharray="5 3"/>'


def _text(x: int, y: int, words: str) -> str:
    return f'<text x="{x}" y="{y}">{escape(words)}</text>'


if __name__ == "__main__":
    target = Path(__file__).parent / "pictures" / "timeline.svg"
    target.write_text("\n".join(draw(play())), "utf-8")
    print(f"Wrote {target}")
