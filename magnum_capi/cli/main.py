"""Parses the command line and runs one subcommand."""

import argparse
import importlib
import os
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version

from magnum_capi.errors import DriverError, InvalidInput
from magnum_capi.text import printable

# Each is a module in commands/ with add_arguments(parser) and run(args) -> exit code.
# Only the chosen one is imported: most load Magnum, which takes seconds.
COMMANDS = {
    "check": "test the config and the management cluster, and name each fault's cure",
    "status": "show every cluster, or one in detail",
    "diff": "show what a reconcile or an upgrade would change",
    "refresh": "give running clusters the current add-ons and CA bundle",
    "rollout": "upgrade all clusters of one template to another",
    "maintain": "patch the clusters that have asked for it, each in its window",
    "adopt": "take over another driver's running clusters, or take an orphan back",
    "orphans": "list or delete what is left of clusters that Magnum does not know",
    "repair": "bring a cluster's rows and record back in line with what runs",
    "restore": "take a cluster's etcd back to a snapshot",
    "forget": "let Magnum's delete finish for a cluster that cannot be cleaned up",
    "manifests": "print what the driver needs on the management cluster",
    "kubeconfig": "write the driver's kubeconfig for the management cluster",
    "alerts": "print the Prometheus rules for the gauges of status",
    "labels": "list the labels that tenants can set",
    "images": "list the charts and images to mirror",
    "render": "print every object of a cluster, offline",
    "sandbox": "start or stop a local Magnum with a simulated cloud",
    "demo": "walk through a cluster's life in a sandbox",
}


def main(argv: Sequence[str] | None = None) -> int:
    if not sys.warnoptions:
        # Magnum's dependencies warn of things that no operator can mend. PYTHONWARNINGS shows them.
        warnings.simplefilter("ignore")
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="magnum-capi", description="Tools for the magnum-capi Magnum driver."
    )
    own = f"magnum-capi {version('magnum-capi')} (Magnum {version('magnum')})"
    parser.add_argument("--version", action="version", version=own)
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        if words[:1] == [name]:
            module = importlib.import_module(f"magnum_capi.cli.commands.{name}")
            module.add_arguments(subparser)
            subparser.set_defaults(run=module.run)
    args = parser.parse_args(words)
    try:
        return int(args.run(args))
    except DriverError as error:
        for text in f"magnum-capi: {error.operator_text}".split("\n"):
            print(printable(text), file=sys.stderr)
        return 2 if isinstance(error, InvalidInput) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has seen enough, as head does. Python would complain again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
