"""What one sandbox can reuse from the last, kept in the user's cache folder."""

import contextlib
import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path


def directory() -> Path:
    path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "magnum-capi"
    path.mkdir(parents=True, exist_ok=True)
    return path


def entry(name: str, fill: Callable[[Path], None]) -> Path:
    """A folder that is filled once. What an interrupted attempt left is thrown away."""
    path = directory() / name
    with locked(path.with_name(f"{path.name}.lock")):
        if not (path / "complete").exists():
            shutil.rmtree(path, ignore_errors=True)
            fill(path)
            (path / "complete").touch()
    return path


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Excludes other processes. The kernel lets go if this one dies."""
    with path.open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
