"""``magnum-capi demo``: a sandbox, a cluster's life in it, and nothing left behind."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from magnum_capi.cli.commands import sandbox as sandbox_command


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dir", type=Path, help="keep the sandbox's files here (default: a temporary folder)"
    )
    sandbox_command.add_sandbox_options(parser)


def run(args: argparse.Namespace) -> int:
    sandbox_command.require_extra()
    from magnum_capi.sandbox.walkthrough import Walkthrough

    sandbox = sandbox_command.open_sandbox(
        args.dir or Path(tempfile.mkdtemp(prefix="magnum-capi-demo-"))
    )
    keep_files = bool(args.dir)
    try:
        options = sandbox_command.start(sandbox, args)
        try:
            sandbox_command.describe(options)
            Walkthrough(sandbox).run()
        finally:
            sandbox.down()
    except Exception:
        if (logs := sandbox.directory / "logs").exists():
            keep_files = True
            print(f"The logs are in {logs}", file=sys.stderr)
        raise
    finally:
        if not keep_files:
            shutil.rmtree(sandbox.directory)
    print("\nDone. The sandbox has ended. For one that stays: magnum-capi sandbox up --dir DIR")
    return 0
