"""Finds etcd and the Kubernetes programs: on PATH, else in conda-forge's builds."""

import asyncio
import logging
import shutil
from collections.abc import Sequence
from pathlib import Path

from magnum_capi.sandbox import cache
from magnum_capi.sandbox.errors import SandboxError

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
    wanted = ", ".join(packages)

    def fill(prefix: Path) -> None:
        LOG.info("Fetching %s from conda-forge into %s (once)", wanted, prefix)
        try:
            asyncio.run(_install(prefix, packages))
        except Exception as error:  # rattler's errors share no base class.
            raise SandboxError(f"Fetching {wanted} from conda-forge failed: {error}") from error

    return cache.entry(name, fill)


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
