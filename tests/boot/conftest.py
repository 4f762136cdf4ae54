"""One sandbox whose nodes are QEMU guests: see docs/contributors/sandbox.rst."""

import logging
import os
import sys
from pathlib import Path

import pytest

from magnum_capi.sandbox.errors import SandboxError
from magnum_capi.sandbox.options import Options
from magnum_capi.sandbox.stack import Sandbox
from tests.support.booted import MIRROR, MIRRORED

CONFIG = {
    "magnum_capi.registry_mirrors": f"{MIRRORED}={MIRROR}",
    "magnum_capi.progress_timeout": "14400",
}


@pytest.fixture(scope="session")
def sandbox(tmp_path_factory, crds_dir):
    if directory := os.environ.get("MAGNUM_CAPI_SANDBOX"):
        yield Sandbox(Path(directory))
        return
    progress = logging.getLogger("magnum_capi.sandbox")
    progress.addHandler(logging.StreamHandler(sys.stderr))
    progress.setLevel(logging.INFO)
    started = Sandbox(tmp_path_factory.mktemp("boot"))
    # Rare polls leave the cores to the guests.
    options = Options(crds_dir, status_interval=10, health_interval=30, config=CONFIG, guests=True)
    try:
        started.up(options)
    except SandboxError as error:
        pytest.exit(str(error), pytest.ExitCode.USAGE_ERROR)
    yield started
    started.down()
