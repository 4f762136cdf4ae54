"""Commands for the ``openstack`` client, which can neither change labels nor hibernate a cluster.

Tenants install this package alone, from client/, so it imports nothing of the driver.
"""

import argparse
import fnmatch
import re
import time
from collections.abc import Mapping
from typing import Any

from osc_lib import exceptions
from osc_lib.command import command

# The labels whose change can replace nodes. The driver checks that too, but could only fail later.
REPLACING = (
    *("admission_control_list", "api_server_cert_sans", "*_tls_cipher_suites", "audit_log_*"),
    *("oidc_*", "keystone_auth_enabled", "etcd_*", "availability_zone", "boot_volume_*"),
    *("docker_volume_type", "extra_network_name*", "server_group_policies", "max_pods"),
    *("gpu_count", "gpu_type", "gpu_operator_enabled"),
    *("container_infra_prefix", "block_metadata_service"),
)
_PAUSE = 2
# Seconds after which a request that has left no trace in its group is taken for lost.
_PATIENCE = 300
# A poll soon makes a refused group complete again. Its reason then still ends in codes: [request].
_CODES = re.compile(r" \[[a-z, -]+\]\Z")


class _Edit(command.Command):
    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser: argparse.ArgumentParser = super().get_parser(prog_name)
        parser.add_argument("cluster", metavar="<cluster>", help="The cluster's name or ID.")
        parser.add_argument("--wait", action="store_true", help="Wait, and exit with the outcome.")
        return parser

    def _send(
        self, args: argparse.Namespace, group: str, labels: Mapping[str, str | None], subject: str
    ) -> None:
        patch = [
            {"op": "remove", "path": f"/labels/{key}"}
            if value is None
            else {"op": "add", "path": f"/labels/{key}", "value": value}
            for key, value in labels.items()
        ]
        clients: Any = self.app.client_manager  # Magnum's plug-in adds its own.
        magnum = clients.container_infra
        before = magnum.nodegroups.get(args.cluster, group) if args.wait else None
        magnum.nodegroups.update(args.cluster, group, patch)
        print(f"Request to update {subject} has been accepted.")
        if before:
            print(_outcome(magnum, args.cluster, before))


class _OfGroup(_Edit):
    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument("nodegroup", metavar="<nodegroup>", help="The group's name or ID.")
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        group = parsed_args.nodegroup
        self._send(parsed_args, group, dict(parsed_args.labels), f"nodegroup {group}")


class _OfCluster(_Edit):
    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument("--yes", action="store_true", help="Replace nodes if that is needed.")
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        """Magnum lets nobody edit a cluster's labels, so they go by way of a group."""
        args, labels = parsed_args, dict(parsed_args.labels)
        plain = (key.lower().replace("-", "_") for key in labels)
        costly = [key for key in plain if any(fnmatch.fnmatch(key, each) for each in REPLACING)]
        if costly and not args.yes:
            raise exceptions.CommandError(
                f"A change of {', '.join(costly)} replaces the nodes that it concerns, one at a "
                "time. Nothing was sent. Add --yes to do this."
            )
        unset = " ".join(key for key, value in labels.items() if not value)
        request = {**labels, "unset": unset, "yes": "true" if args.yes else None}
        sent = {f"cluster--{key}": value for key, value in request.items() if value}
        self._send(args, "default-master", sent, f"cluster {args.cluster}")


class _Set(_Edit):
    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument("labels", metavar="<key=value>", nargs="+", type=_pair)
        return parser


class _Unset(_Edit):
    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument("labels", metavar="<key>", nargs="+", type=lambda k: (_key(k), None))
        return parser


class SetLabels(_Set, _OfGroup):
    """Set labels of a node group, and keep its others"""


class UnsetLabels(_Unset, _OfGroup):
    """Remove labels from a node group"""


class SetClusterLabels(_Set, _OfCluster):
    """Set labels of a running cluster, and keep its others"""


class UnsetClusterLabels(_Unset, _OfCluster):
    """Give labels of a running cluster their defaults again"""


class _Turn(_Edit):
    asleep: str

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        sent = {"cluster--hibernate": self.asleep}
        self._send(parsed_args, "default-master", sent, f"cluster {parsed_args.cluster}")


class Hibernate(_Turn):
    """Delete a cluster's workers, with their local data, until it wakes"""

    asleep = "true"


class Wake(_Turn):
    """Give a cluster that hibernates its workers again"""

    asleep = "false"


def _outcome(magnum: Any, reference: str, before: Any) -> str:
    deadline, begun = time.monotonic() + _PATIENCE, False
    while True:
        # Even before the first look, since until the conductor has the request, a poll's is the
        # only save that could be seen.
        time.sleep(_PAUSE)
        # The cluster is in progress before its group is, and ends after it.
        group = magnum.nodegroups.get(reference, before.uuid)
        cluster = magnum.clusters.get(reference)
        begun |= (group.updated_at, group.status) != (before.updated_at, before.status)
        if begun and not any(each.status.endswith("_IN_PROGRESS") for each in (group, cluster)):
            break
        if not begun and time.monotonic() > deadline:
            raise exceptions.CommandError("No conductor has taken the request up.")
    if cluster.status.endswith("_FAILED"):
        raise exceptions.CommandError(f"{cluster.status}: {cluster.status_reason}")
    if group.status.endswith("_FAILED") or _CODES.search(group.status_reason or ""):
        raise exceptions.CommandError(f"UPDATE_FAILED: {group.status_reason}")
    return str(cluster.status)


def _key(text: str) -> str:
    if not re.fullmatch(r"[\w-]+", text.strip()):
        raise argparse.ArgumentTypeError(f"{text!r} is no label's name")
    return text.strip()


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not key=value. Quote a value with spaces")
    return _key(key), value
