"""``magnum-capi sandbox up|restart|down``."""

import argparse
import importlib.util
import logging
import shlex
import signal
import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

from magnum_capi.cli import output
from magnum_capi.sandbox.errors import SandboxError
from magnum_capi.sandbox.options import Options
from magnum_capi.sandbox.real.upstream import Upstream

if TYPE_CHECKING:
    from magnum_capi.sandbox.stack import Sandbox

EXTRA_MODULES = ("flask", "keystone", "magnumclient", "openstackclient", "psutil", "rattler")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    up = actions.add_parser("up", help="start a sandbox, and return once it is ready")
    restart = actions.add_parser("restart", help="restart Magnum, to try an option or new code")
    down = actions.add_parser("down", help="end a sandbox's processes, and keep its files")
    for action in (up, restart, down):
        action.add_argument("--dir", type=Path, required=True, help="the sandbox's folder")
    add_sandbox_options(up)
    up.add_argument(
        "--guests", action="store_true", help="boot each node for real, as a QEMU guest"
    )
    _add_set(restart)
    output.add_list(restart, "--unset", "SECTION.OPTION", "an earlier --set to take back")
    for name, content in (
        ("controllers", "upstream's managers and autoscaler, to run in place of the simulators"),
        ("chart", "with --controllers: the cluster-autoscaler chart"),
        (
            "charts",
            "with --controllers: add-on charts, a folder each, for the real helm to install",
        ),
        ("webhooks", "with --controllers: their webhook configurations (default: beside --crds)"),
    ):
        up.add_argument(f"--{name}", type=Path, metavar="DIR", help=content)


def add_sandbox_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cloud",
        choices=("simulated", "real"),
        default="simulated",
        help="real: OpenStack's own services on fake back ends (default: simulated)",
    )
    parser.add_argument(
        "--crds",
        type=Path,
        metavar="DIR",
        help="CRDs of Cluster API, CAPO and Flux to enforce (default: permissive stand-ins)",
    )
    for name, default, stock in (
        ("status", Options.status_interval, 10),
        ("health", Options.health_interval, 60),
    ):
        parser.add_argument(
            f"--{name}-interval",
            type=_seconds,
            default=default,
            metavar="SECONDS",
            help=f"between Magnum's {name} polls (default: {default}; stock Magnum: {stock})",
        )
    _add_set(parser)


def _add_set(parser: argparse.ArgumentParser) -> None:
    text = "an option for magnum.conf"
    output.add_list(parser, "--set", "SECTION.OPTION=VALUE", text, type=_assignment)


def run(args: argparse.Namespace) -> int:
    sandbox = open_sandbox(args.dir)
    if args.action == "down":
        ended = sandbox.down()
        print(f"Ended {', '.join(ended)}." if ended else f"Nothing runs in {sandbox.directory}.")
        return 0
    if args.action == "restart":
        config = sandbox.restart(dict(args.set), args.unset)
        # Only the names: a value may be a password.
        print(f"Magnum runs again. Options set: {', '.join(sorted(config)) or 'none'}.")
        return 0
    upstream = Upstream.check(args.controllers, args.chart, args.webhooks, args.crds, args.charts)
    describe(start(sandbox, args, upstream))
    print(f"\nUse it:  . {shlex.quote(str(sandbox.env_script))}")
    print(f"End it:  magnum-capi sandbox down --dir {shlex.quote(str(sandbox.directory))}")
    return 0


def require_extra() -> None:
    if missing := [name for name in EXTRA_MODULES if not importlib.util.find_spec(name)]:
        raise SandboxError(
            f'The sandbox needs the extra "sandbox" (missing: {", ".join(missing)}). '
            'In a checkout of magnum-capi, run: pip install ".[sandbox]"'
        )


def open_sandbox(directory: Path) -> "Sandbox":
    require_extra()
    from magnum_capi.sandbox.stack import Sandbox

    return Sandbox(directory)


def start(
    sandbox: "Sandbox", args: argparse.Namespace, upstream: Upstream | None = None
) -> Options:
    """From here on, SIGTERM and SIGHUP unwind the stack as Ctrl-C does, so clean-up runs."""
    for signum in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(signum, lambda number, _: sys.exit(128 + number))
    progress = logging.getLogger("magnum_capi.sandbox")
    progress.addHandler(logging.StreamHandler(sys.stderr))
    progress.setLevel(logging.INFO)
    options = Options(
        crds=args.crds,
        status_interval=args.status_interval,
        health_interval=args.health_interval,
        config=dict(args.set),
        real_cloud=args.cloud == "real",
        upstream=upstream,
        guests=getattr(args, "guests", False),
    )
    sandbox.up(options)
    return options


def describe(options: Options) -> None:
    print("The sandbox is ready.\n")
    for topic, text in options.summary().items():
        print(
            textwrap.fill(text, 96, initial_indent=f"{topic + ':':11}", subsequent_indent=" " * 11)
        )


def _seconds(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of seconds, 1 or more")
    return int(text)


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form section.option=value")
    return name, value
