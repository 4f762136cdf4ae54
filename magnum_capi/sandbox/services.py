"""The one shape that every part of a sandbox has, and how a set of them is started."""

import logging
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from magnum_capi.sandbox.processes import Processes

LOG = logging.getLogger(__name__)

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Service:
    processes: Processes
    name: str
    command: Callable[[], Command]
    """Called once the services that it needs are ready. It may write the files that it names."""
    ready: Callable[[], object]
    needs: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    furnish: Callable[[], object] = lambda: None
    """Fills a new service that is ready, before those that need it start."""

    @property
    def log(self) -> Path:
        return self.processes.log(self.name)

    def start(self) -> None:
        self.processes.start(self.name, self.command(), self.env)

    def wait(self) -> None:
        self.processes.wait_until(self.name, self.ready)

    def stop(self, grace_period: float = 0) -> None:
        self.processes.stop(self.name, grace_period=grace_period)


def module(name: str, *arguments: str | Path) -> Command:
    """As ``python -m``. The default collection of garbage takes a third of a server's start."""
    run = f"runpy.run_module({name!r}, run_name='__main__', alter_sys=True)"
    code = f"import gc, runpy; gc.set_threshold(50_000, 20, 20); {run}"
    return [sys.executable, "-u", "-c", code, *arguments]


def flags(**options: object) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]


def start_all(services: Sequence[Service]) -> None:
    """Starts each as early as it can. The caller must stop them, also after a failure."""
    waiting = list(services)
    starting: list[Service] = []
    done: set[str] = set()
    while waiting or starting:
        for service in [each for each in waiting if done.issuperset(each.needs)]:
            service.start()
            waiting.remove(service)
            starting.append(service)
        oldest = starting[0]
        service = oldest.processes.wait_until(
            oldest.name, lambda: next((each for each in starting if each.ready()), None)
        )
        service.furnish()
        starting.remove(service)
        done.add(service.name)
        LOG.info("%s is ready (%d of %d)", service.name, len(done), len(services))
