"""Commands for the ``openstack`` client, whose release 5 cannot change a node group's labels.

Tenants install this without Magnum, so it imports nothing of the driver.
"""

import argparse
import re
from collections.abc import Mapping
from typing import Any

from osc_lib.command import command


class _EditLabels(command.Command):
    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser: argparse.ArgumentParser = super().get_parser(prog_name)
        parser.add_argument("cluster", metavar="<cluster>", help="The cluster's name or ID.")
        parser.add_argument("nodegroup", metavar="<nodegroup>", help="The group's name or ID.")
        return parser

    def _send(self, args: argparse.Namespace, labels: Mapping[str, str | None]) -> None:
        patch = [
            {"op": "remove", "path": f"/labels/{key}"}
            if value is None
            else {"op": "add", "path": f"/labels/{key}", "value": value}
            for key, value in labels.items()
        ]
        clients: Any = self.app.client_manager  # Magnum's plug-in adds its own.
        clients.container_infra.nodegroups.update(args.cluster, args.nodegroup, patch)
        print(f"Request to update nodegroup {args.nodegroup} has been accepted.")


class SetLabels(_EditLabels):
    """Set labels of a node group, and keep its others"""

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument("labels", metavar="<key=value>", nargs="+", type=_pair)
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        self._send(parsed_args, dict(parsed_args.labels))


class UnsetLabels(_EditLabels):
    """Remove labels from a node group"""

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument("keys", metavar="<key>", nargs="+", type=_key)
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        self._send(parsed_args, dict.fromkeys(parsed_args.keys))


def _key(text: str) -> str:
    if not re.fullmatch(r"[\w-]+", text.strip()):
        raise argparse.ArgumentTypeError(f"{text!r} is no label's name")
    return text.strip()


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not key=value. Quote a value with spaces")
    return _key(key), value
