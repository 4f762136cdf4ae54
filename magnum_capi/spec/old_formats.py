"""Turns a record of format 1 or 2, or a group's copy of it, into today's format.

What the data alone cannot tell is listed under ``lacks``, for ``plan/migration.py``.
"""

import json
import re
from typing import Any

import msgspec

from magnum_capi.spec.model import DEFAULT_DRAIN_TIMEOUT, About
from magnum_capi.spec.names import Location

_DRAIN_LABEL = re.compile("node[-_]drain[-_]timeout", re.I)
# Formats 1 and 2 held only a notice's text, whose wording is theirs for good.
_OLD_NOTICES = {
    About.OPEN_METADATA: "Pods on the control plane's node can still read",
    About.KEPT_ADDONS: "The cluster keeps (settings of )?the add-ons",
    About.ADDON_LABELS: r"Nothing is installed for|Manila's share types|Label \w+(=\S+ has no "
    r"effect\. Use| cannot remove the operator's| names .*, which gets no storage class)",
    About.SETTINGS: "",
}


def upgrade(data: dict[str, Any], found: int) -> None:
    groups = data["groups"] if "groups" in data else [data["group"]]
    cluster = data.get("cluster") or {}
    data["lacks"] = [group["uuid"] for group in groups]  # their own labels
    for group in groups:
        if found == 1:
            _place(group, Location.usual(cluster["uuid"]))
        group["columns"] = group.get("columns") or "{}"
        _note_drain(group, [data.get("columns"), *map(cluster.get, ("site_labels", "in_force"))])
    if cluster:
        _upgrade_cluster(cluster, data["lacks"])
    if "groups" in data:
        _upgrade_record(data, data["lacks"])


def _place(group: dict[str, Any], names: Location) -> None:
    name = names.control_plane if group["role"] == "master" else names.group(group["uuid"])
    node = group["node"]
    group["placements"] = [{"name": name, "zone": node["zone"], "flavor": node["flavor"]}]


def _note_drain(group: dict[str, Any], shared: list[Any]) -> None:
    """They held the default timeout of a drain just as they held one that a label had asked for."""
    texts = json.dumps([*shared, group["columns"], group.get("in_force")])
    is_default = group["care"]["drain_timeout"] == DEFAULT_DRAIN_TIMEOUT
    group["care"]["ready_nodes_wait"] = is_default and not _DRAIN_LABEL.search(texts)


def _upgrade_cluster(cluster: dict[str, Any], lacks: list[str]) -> None:
    cluster["location"] = msgspec.to_builtins(Location.usual(cluster["uuid"]))
    cluster["notices"] = [
        {"text": text, "code": next(k for k, v in _OLD_NOTICES.items() if re.match(v, text))}
        for text in cluster.get("notices", ())
    ]
    lacks.append("own_labels")
    if cluster.get("dormant_labels") is None:
        cluster["dormant_labels"] = []
        lacks.append("dormant_labels")


def _upgrade_record(data: dict[str, Any], lacks: list[str]) -> None:
    data.pop("kept_addresses", None)  # An empty one may be a failed read.
    data["authorities_end"] = data.get("authorities_end") or 0
    lacks.append("operation")
    if later := data.pop("next_releases", None):
        data["last_operation"] = {
            "kind": "refresh",  # unless the objects show an upgrade
            "phase": "control plane",
            "asked_at": later["asked_at"],
            "releases": later,
        }
    # Format 2 has none either if it was saved before its own migration.
    if not data.get("releases"):
        data |= {"releases": {"manifests": []}, "columns": "{}"}
        lacks.append("releases")
