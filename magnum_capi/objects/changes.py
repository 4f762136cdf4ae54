"""The difference between two versions of an object, field by field, fit to be shown."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.spec import names

_LONGEST_SHOWN = 200
_URL_PASSWORD = re.compile(r"[^\s/@=\"']*:[^\s/@]*@(?!sha256:)")


@dataclass(frozen=True, slots=True)
class Field:
    path: str
    old: Any  # None: unset
    new: Any

    def __str__(self) -> str:
        old, new = ("unset" if each is None else json.dumps(each) for each in (self.old, self.new))
        return f"{self.path}: {old} -> {new}"


@dataclass(frozen=True, slots=True)
class Change:
    action: str  # create, update or delete
    kind: str
    name: str
    fields: tuple[Field, ...] = ()

    def __str__(self) -> str:
        return f"{self.action} {self.kind} {self.name}"


def of_object(before: Object | None, after: Object | None) -> Change | None:
    obj = after or before
    if not obj:
        return None
    kind, name = obj["kind"], obj["metadata"]["name"]
    if not (before and after):
        return Change("create" if after else "delete", kind, name)
    differing = fields(_written(before), _written(after))
    shown = () if kind == kinds.SECRET.name else differing
    return Change("update", kind, name, shown) if differing else None


def replaced(live: Object, obj: Object) -> Object:
    """The object with new content, and with what others have put into its metadata."""
    metadata = dict(live["metadata"])
    for key in ("labels", "annotations"):
        both = {**metadata.get(key, {}), **obj["metadata"].get(key, {})}
        metadata[key] = {name: value for name, value in both.items() if value is not None}
    return {**obj, "metadata": metadata}


def fields(before: Any, after: Any) -> tuple[Field, ...]:
    old, new = dict(_leaves(before)), dict(_leaves(after))
    return tuple(
        Field(path, _shown(path, old.get(path)), _shown(path, new.get(path)))
        for path in sorted({*old, *new})
        if old.get(path) != new.get(path)
    )


def _written(obj: Object) -> Object:
    """Without what the API server and the controllers keep."""
    metadata = {key: obj["metadata"].get(key) for key in ("labels", "annotations")}
    return {**obj, "metadata": metadata, "status": None}


def _leaves(data: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(data, dict):
        for key, value in data.items():
            step = f".{key}" if re.fullmatch(r"[\w-]+", key) else f"[{key}]"
            yield from _leaves(value, path + step)
    elif isinstance(data, list | tuple):
        for index, item in enumerate(data):
            yield from _leaves(item, f"{path}[{index}]")
    else:
        yield path.removeprefix("."), data


def _shown(path: str, value: Any) -> Any:
    """A node's files and a proxy's URL can hold a password."""
    if not isinstance(value, str):
        return value
    if path.endswith(".content") or len(value) > _LONGEST_SHOWN:
        return f"<{len(value)} characters, hash {names.digest(value, 6)}>"
    return _URL_PASSWORD.sub("***@", value)
