"""The record: all that was resolved for a cluster, so that a poll needs no user and no config."""

import dataclasses
import functools
import json
import types
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from magnum_capi.errors import DriverError, NewerRecord
from magnum_capi.spec.extras import Extras
from magnum_capi.spec.model import ClusterSpec, GroupSpec

FORMAT = 1
KEY = "record.json"


@dataclass(frozen=True, slots=True)
class CredentialRef:
    id: str
    user_id: str


@dataclass(frozen=True, slots=True)
class RowUpdate:
    """Columns that Magnum's row for this cluster or group has yet to get, as JSON."""

    uuid: str
    columns: str


@dataclass(frozen=True, slots=True)
class Record:
    cluster: ClusterSpec
    groups: tuple[GroupSpec, ...]
    credential: CredentialRef
    retired_credentials: tuple[CredentialRef, ...] = ()
    # Everyone who may hold a credential for the cluster, even one lost in a crash.
    credential_owners: tuple[str, ...] = ()
    row_updates: tuple[RowUpdate, ...] = ()
    deleting: bool = False
    # As <namespace>/<name>, while a resource set beside that Cluster delivers the autoscaler.
    management_cluster: str | None = None

    @property
    def extras(self) -> Extras:
        return Extras(any(group.pool for group in self.groups), self.management_cluster)

    @property
    def control_plane(self) -> GroupSpec:
        return next(group for group in self.groups if group.is_control_plane)

    @property
    def workers(self) -> tuple[GroupSpec, ...]:
        return tuple(g for g in self.groups if not g.is_control_plane and not g.deleting)

    def group(self, uuid: str) -> GroupSpec | None:
        return next((group for group in self.groups if group.uuid == uuid), None)

    def with_group(self, group: GroupSpec) -> "Record":
        groups = {each.uuid: each for each in (*self.groups, group)}
        return dataclasses.replace(self, groups=tuple(groups.values()))

    def without_group(self, uuid: str) -> "Record":
        return dataclasses.replace(self, groups=tuple(g for g in self.groups if g.uuid != uuid))


def dumps(record: Record) -> str:
    return json.dumps({"format": FORMAT, **dataclasses.asdict(record)}, separators=(",", ":"))


def loads(text: str) -> Record:
    try:
        data = json.loads(text)
        found = data.pop("format")
        if found > FORMAT:
            raise NewerRecord(
                f"This cluster's record has format {found}, and this conductor's driver reads up "
                f"to format {FORMAT}. It is left as it is until the operator upgrades magnum-capi."
            )
        record: Record = _decoder(Record)(data)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise DriverError(
            "This cluster's record is damaged. Ask the operator to restore it.",
            f"The record cannot be read: {error!r}",
        ) from error
    return record


@functools.cache
def _decoder(annotation: Any) -> Callable[[Any], Any]:
    """A function that turns parsed JSON into a value of this type."""
    arguments = typing.get_args(annotation)
    if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
        fields = {key: _decoder(hint) for key, hint in typing.get_type_hints(annotation).items()}
        return lambda data: annotation(**{key: fields[key](item) for key, item in data.items()})
    if isinstance(annotation, types.UnionType):
        present = _decoder(arguments[0])
        return lambda data: None if data is None else present(data)
    if typing.get_origin(annotation) is tuple:
        each = _decoder(arguments[0])
        return lambda data: tuple(map(each, data))

    def checked(data: Any) -> Any:
        if not isinstance(data, annotation):
            raise TypeError(f"{data!r} is not of type {annotation.__name__}")
        return data

    return checked
