"""Commands for the ``openstack`` client, whose release 5 cannot change a node group's labels.

Tenants install this without Magnum, so it imports nothing of the driver.
"""

import argparse
import re
from collections.abc import Callable
from typing import Any

from osc_lib.command import command


def _key(text: str) -> str:
    if not re.fullmatch(r"[\w-]+", text.strip()):
        raise argparse.ArgumentTypeError(f"{text!r} is no label's name")
    return text.strip()


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not key=value. Quote a value with spaces")
    return _key(key), value


class _EditLabels(command.Command):
    operand: tuple[str, Callable[[str], tuple[str, str | None]]]  # None removes the label

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser: argparse.ArgumentParser = super().get_parser(prog_name)
        parser.add_argument("cluster", metavar="<cluster>", help="The cluster's name or ID.")
        parser.add_argument("nodegroup", metavar="<nodegroup>", help="The group's name or ID.")
        parser.add_argument("labels", metavar=self.operand[0], nargs="+", type=self.operand[1])
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        patch = [
            {"op": "remove", "path": f"/labels/{key}"}
            if value is None
            else {"op": "add", "path": f"/labels/{key}", "value": value}
            for key, value in dict(parsed_args.labels).items()
        ]
        clients: Any = self.app.client_manager  # Magnum's plug-in adds its own.
        clients.container_infra.nodegroups.update(parsed_args.cluster, parsed_args.nodegroup, patch)
        print(f"Request to update nodegroup {parsed_args.nodegroup} has been accepted.")


class SetLabels(_EditLabels):
    """Set labels of a node group, and keep its others"""

    operand = ("<key=value>", _pair)


class UnsetLabels(_EditLabels):
    """Remove labels from a node group"""

    operand = ("<key>", lambda text: (_key(text), None))
