"""Finds etcd and the Kubernetes programs: on PATH, else in conda-forge's builds."""

import asyncio
import logging
import shutil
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
    prefix = cache.directory() / f"kubernetes-{KUBERNETES}"
    complete = prefix / "complete"
    with cache.locked(cache.directory() / "kubernetes.lock"):
        if not complete.exists():
            LOG.info("Fetching etcd and Kubernetes from conda-forge into %s (once)", prefix)
            shutil.rmtree(prefix, ignore_errors=True)
            try:
                asyncio.run(_install(prefix))
            except Exception as error:  # rattler's errors share no base class.
                raise SandboxError(
                    f"{program} is not on PATH, and fetching it from conda-forge failed: {error}"
                ) from error
            complete.touch()
    return prefix / "bin" / program


async def _install(prefix: Path) -> None:
    import rattler

    downloads = cache.directory() / "conda"
    records = await rattler.solve(
        ["conda-forge"],
        PACKAGES,
        gateway=rattler.Gateway(cache_dir=downloads / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)
