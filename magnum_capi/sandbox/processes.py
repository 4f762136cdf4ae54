"""Background processes that outlive their starter, recorded in a folder so that it can end them."""

import contextlib
import json
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import psutil

from magnum_capi.sandbox.errors import SandboxError

T = TypeVar("T")

START_TIMEOUT = 600
GRACE_PERIOD = 2
LOG_TAIL_LINES = 25
INTERRUPTS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Processes:
    """Each process has a name, a record in ``run/`` and a log in ``logs/``."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._records = directory / "run"
        self._children: dict[str, subprocess.Popen[bytes]] = {}

    def log(self, name: str) -> Path:
        return self._directory / "logs" / f"{name}.log"

    def start(
        self, name: str, argv: Sequence[str | Path], env: Mapping[str, str] | None = None
    ) -> None:
        scratch = self._directory / "tmp"
        for folder in (self._records, self.log(name).parent, scratch):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _uninterrupted(), self.log(name).open("ab") as log:
            child = self._children[name] = subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=scratch,
                env={**local_environment(), "TMPDIR": str(scratch), **(env or {})},
                start_new_session=True,
                umask=0o077,
            )
            record = {"pid": child.pid, "identity": _identity(child.pid)}
            (self._records / name).write_text(json.dumps(record))

    def pid(self, name: str) -> int | None:
        """None unless the very process that was recorded still runs: the kernel reuses IDs."""
        if child := self._children.get(name):
            if child.poll() is None:
                return child.pid
            del self._children[name]
        try:
            record = json.loads((self._records / name).read_text())
        except (FileNotFoundError, ValueError):
            return None
        identity = _identity(record["pid"])
        return int(record["pid"]) if identity and identity == record["identity"] else None

    def running(self) -> list[str]:
        return [name for name in self._names() if self.pid(name)]

    def wait_until(self, name: str, ready: Callable[[], T | None]) -> T:
        """Fails as soon as any process has exited: the one waited for may depend on it."""
        deadline = time.monotonic() + START_TIMEOUT
        while not (result := ready()):
            for other in self._names():
                if not self.pid(other):
                    raise self.failure(other, "exited")
            if time.monotonic() > deadline:
                raise self.failure(name, f"was not ready within {START_TIMEOUT} seconds")
            time.sleep(0.2)
        return result

    def failure(self, name: str, what: str) -> SandboxError:
        lines = self.log(name).read_text(errors="replace").splitlines()[-LOG_TAIL_LINES:]
        tail = "".join(f"\n  {line[:300]}" for line in lines)
        return SandboxError(f"{name} {what}. The end of {self.log(name)}:{tail}")

    def stop(self, *names: str, grace_period: float = GRACE_PERIOD) -> None:
        """Ends their descendants too."""
        family = [member for pid in filter(None, map(self.pid, names)) for member in _family(pid)]
        for signum, patience in ((signal.SIGTERM, grace_period), (signal.SIGKILL, 30)):
            for member in family:
                with contextlib.suppress(psutil.NoSuchProcess):
                    member.send_signal(signum)
            deadline = time.monotonic() + patience
            while any(map(_is_alive, family)) and time.monotonic() < deadline:
                time.sleep(0.05)
        if survivors := [str(member.pid) for member in family if _is_alive(member)]:
            raise SandboxError(
                f"Could not end process {', '.join(survivors)} of {self._directory}."
            )
        for name in names:
            if child := self._children.pop(name, None):
                child.wait()
            (self._records / name).unlink(missing_ok=True)

    def stop_all(self) -> None:
        with _uninterrupted():
            # A process may record another while it is being ended.
            while names := self._names():
                self.stop(*names)

    def _names(self) -> list[str]:
        return sorted({*self._children, *(path.name for path in self._records.glob("*"))})


def local_environment() -> dict[str, str]:
    """This process's environment, less what would lead a child to a proxy or to a real cloud."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.lower().endswith("_proxy")
        and not name.startswith(("OS_", "ETCD_", "KUBERNETES_"))
        and name != "KUBECONFIG"
    }


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Puts off Ctrl-C and its like, which could else leave a process unrecorded or unended."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[int] = []
    handlers = {
        signum: signal.signal(signum, lambda number, _: received.append(number))
        for signum in INTERRUPTS
    }
    try:
        yield
    finally:
        for signum, handler in handlers.items():
            signal.signal(signum, handler)
        if received:
            signal.raise_signal(received[0])


def _identity(pid: int) -> float | None:
    """How long after the boot a live process started. Setting the clock does not change that."""
    with contextlib.suppress(psutil.NoSuchProcess):
        boot, process = psutil.boot_time(), psutil.Process(pid)
        if _is_alive(process):
            return round(process.create_time() - boot, 2)
    return None


def _family(pid: int) -> list[psutil.Process]:
    try:
        leader = psutil.Process(pid)
        return [leader, *leader.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
