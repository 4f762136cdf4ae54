"""Background processes that outlive their starter, recorded in a folder so that it can end them."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from magnum_capi.errors import DriverError

START_TIMEOUT = 300
GRACE_PERIOD = 2
LOG_TAIL_LINES = 25
INTERRUPTS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class SandboxError(DriverError):
    """A part of the sandbox cannot start or stop."""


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

    def start_module(self, name: str, module: str, *args: str | Path) -> None:
        self.start(name, [sys.executable, "-u", "-m", module, *args])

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

    def wait_until(self, name: str, ready: Callable[[], object]) -> None:
        """Fails as soon as any process has exited: the one waited for may depend on it."""
        deadline = time.monotonic() + START_TIMEOUT
        while not ready():
            for other in self._names():
                if not self.pid(other):
                    raise self.failure(other, "exited")
            if time.monotonic() > deadline:
                raise self.failure(name, f"was not ready within {START_TIMEOUT} seconds")
            time.sleep(0.2)

    def failure(self, name: str, what: str) -> SandboxError:
        lines = self.log(name).read_text(errors="replace").splitlines()[-LOG_TAIL_LINES:]
        tail = "".join(f"\n  {line[:300]}" for line in lines)
        return SandboxError(f"{name} {what}. The end of {self.log(name)}:{tail}")

    def stop(self, *names: str, grace_period: float = GRACE_PERIOD) -> None:
        for signum, patience in ((signal.SIGTERM, grace_period), (signal.SIGKILL, 30)):
            for pid in filter(None, map(self.pid, names)):
                # Each leads its own process group, so its children go too.
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(pid, signum)
            deadline = time.monotonic() + patience
            while any(map(self.pid, names)) and time.monotonic() < deadline:
                time.sleep(0.05)
        if survivors := [name for name in names if self.pid(name)]:
            raise SandboxError(f"Could not end {', '.join(survivors)} in {self._directory}.")
        for name in names:
            (self._records / name).unlink(missing_ok=True)

    def stop_all(self) -> None:
        with _uninterrupted():
            self.stop(*self._names())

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


def _identity(pid: int) -> str | None:
    """The boot and the tick at which a live process started."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    state, started = fields[0], fields[19]
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return None if state in "ZX" else f"{boot}/{started}"
