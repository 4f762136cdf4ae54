"""Finds etcd and the Kubernetes programs: on PATH, else in conda-forge's builds."""

import asyncio
import logging
import shutil
from collections.abc import Sequence
from pathlib import Path

from magnum_capi.sandbox import cache
from magnum_capi.sandbox.processes import SandboxError

LOG = logging.getLogger(__name__)

KUBERNETES = "1.34"
PACKAGES = (
    "etcd >=3.4.16",
    f"kubernetes-server {KUBERNETES}.*",
    f"kubernetes-client {KUBERNETES}.*",
)


def find(program: str) -> Path:
    if found := shutil.which(program):
        return Path(found).absolute()
    return fetch(f"kubernetes-{KUBERNETES}", PACKAGES) / "bin" / program


def fetch(name: str, packages: Sequence[str]) -> Path:
    """The folder in the user's cache that holds these packages. They are installed once."""
    prefix = cache.directory() / name
    complete, wanted = prefix / "complete", ", ".join(packages)
    with cache.locked(cache.directory() / f"{name}.lock"):
        if not complete.exists():
            LOG.info("Fetching %s from conda-forge into %s (once)", wanted, prefix)
            shutil.rmtree(prefix, ignore_errors=True)
            try:
                asyncio.run(_install(prefix, packages))
            except Exception as error:  # rattler's errors share no base class.
                raise SandboxError(f"Fetching {wanted} from conda-forge failed: {error}") from error
            complete.touch()
    return prefix


async def _install(prefix: Path, packages: Sequence[str]) -> None:
    import rattler

    downloads = cache.directory() / "conda"
    records = await rattler.solve(
        ["conda-forge"],
        packages,
        gateway=rattler.Gateway(cache_dir=downloads / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)
