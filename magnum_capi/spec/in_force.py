"""Keeps what a tenant sent apart from what is in force.

Terraform reads a cluster's and a group's columns back, and replaces the whole resource if one has
changed. So an upgrade leaves them as they were sent, and the record holds those that differ, as
JSON. No tenant sends the default groups' columns, so those show what is in force.
"""

import dataclasses
import json
from collections.abc import Collection, Mapping
from typing import TypeVar

from magnum_capi.conf import Settings
from magnum_capi.spec.fields import GroupRow, StatusRow
from magnum_capi.spec.labels import reading
from magnum_capi.spec.model import ClusterSpec, GroupSpec
from magnum_capi.spec.record import Record

R = TypeVar("R", bound=StatusRow)


def of(spec: ClusterSpec | GroupSpec, row: R) -> R:
    return dataclasses.replace(row, **json.loads(spec.in_force))


def cluster_labels(record: Record, settings: Settings) -> reading.Labels:
    """By the record alone, since the row may have been restored from a backup."""
    cluster = record.cluster
    columns = json.loads(record.columns) | json.loads(cluster.in_force)
    site = reading.of_site(cluster.site_labels, settings)
    return reading.read(columns["labels"], settings, limited=False).over(site)


def difference(shown: R, actual: R) -> str:
    columns = {name: getattr(actual, name) for name in actual.SETTINGS}
    return json.dumps({k: v for k, v in columns.items() if v != getattr(shown, k)}, sort_keys=True)


def noted(group: GroupSpec, shown: GroupRow, actual: GroupRow) -> GroupSpec:
    """The group that was resolved from ``actual``, for a row that holds ``shown``."""
    return dataclasses.replace(group, columns=shown.columns, in_force=difference(shown, actual))


def following(row: R, own: Collection[str], old: Mapping[str, str], new: Mapping[str, str]) -> R:
    """Of merged labels, Terraform reads back their difference from the source. That stays."""
    if not old.keys() <= row.labels.keys():
        return row
    kept = {
        key: text
        for key, text in row.labels.items()
        if old.get(key) != text or all(name in own for name in reading.canonical({key: text}))
    }
    return dataclasses.replace(row, labels={**new, **kept})
