"""Keeps what a tenant sent apart from what is in force.

Terraform reads a cluster's and a group's columns back, and replaces the whole resource if one has
changed. So an upgrade leaves them as they were sent, and the record holds those that differ, as
JSON. No tenant sends the default groups' columns, so those show what is in force.
"""

import dataclasses
import json
from collections.abc import Mapping
from typing import TypeVar

from magnum_capi.spec import reading
from magnum_capi.spec.fields import ClusterRow, GroupRow, StatusRow, TemplateRow
from magnum_capi.spec.model import ClusterSpec, GroupSpec

R = TypeVar("R", bound=StatusRow)
T = TypeVar("T")


def of(spec: ClusterSpec | GroupSpec, row: R) -> R:
    return dataclasses.replace(row, **json.loads(spec.in_force))


def difference(shown: R, actual: R) -> str:
    columns = {name: getattr(actual, name) for name in actual.SETTINGS}
    return json.dumps({k: v for k, v in columns.items() if v != getattr(shown, k)}, sort_keys=True)


def noted(group: GroupSpec, shown: GroupRow, actual: GroupRow) -> GroupSpec:
    """The group that was resolved from ``actual``, for a row that holds ``shown``."""
    return dataclasses.replace(group, columns=shown.columns, in_force=difference(shown, actual))


def follow(own: T, old: T, new: T) -> T:
    """A value that the tenant left as it was inherited follows its source."""
    return new if own == old else own


def follow_labels(
    own: Mapping[str, str], old: Mapping[str, str], new: Mapping[str, str]
) -> Mapping[str, str]:
    mine, was, now = map(reading.canonical, (own, old, new))
    followed = {key: follow(mine.get(key), was.get(key), now.get(key)) for key in {**mine, **now}}
    found = {key: value for key, value in followed.items() if value is not None}
    return own if found == mine else found


def edited(actual: GroupRow, old: GroupRow, new: GroupRow) -> GroupRow:
    """What is in force once the tenant has changed the row from ``old`` to ``new``."""
    found, was, now = (reading.canonical(each.labels) for each in (actual, old, new))
    for key in {**was, **now}:
        if key not in now:
            found.pop(key, None)
        elif now[key] != was.get(key):
            found[key] = now[key]
    labels = new.labels if found == now else found
    return dataclasses.replace(new, labels=labels, image_id=actual.image_id)


def shown_cluster(row: ClusterRow, old: TemplateRow, new: TemplateRow) -> ClusterRow:
    labels = _shown_labels(row.labels, old.labels, new.labels)
    return dataclasses.replace(row, cluster_template_id=new.uuid, labels=labels)


def shown_group(row: GroupRow, actual: GroupRow, old: ClusterRow, new: ClusterRow) -> GroupRow:
    if row.is_default:
        return actual
    return dataclasses.replace(row, labels=_shown_labels(row.labels, old.labels, new.labels))


def _shown_labels(
    own: Mapping[str, str], old: Mapping[str, str], new: Mapping[str, str]
) -> Mapping[str, str]:
    """Of merged labels, Terraform reads back their difference from the source. That stays."""
    if not old.keys() <= own.keys():
        return own
    return {**new, **{key: text for key, text in own.items() if old.get(key) != text}}
