"""Serves the simulated cloud: ``python -m ... FOLDER``."""

import sys
from pathlib import Path

from magnum_capi.sandbox import serving
from magnum_capi.sandbox.cloud.app import make_app
from magnum_capi.sandbox.folder import Settings

if __name__ == "__main__":
    settings = Settings.read(Path(sys.argv[1]))
    serving.serve(make_app(settings.keystone_url), settings.cloud_port)
