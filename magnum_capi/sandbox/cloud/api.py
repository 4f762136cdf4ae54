"""What the simulated services share: the caller, errors, filters and paging."""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from flask import g, request

Record = dict[str, Any]

OPERATOR_PROJECT = "0" * 32
CREATED = "2026-01-01T00:00:00Z"

_NOT_FILTERS = {"limit", "marker", "fields", "sort", "sort_key", "sort_dir"}


@dataclass(frozen=True, slots=True)
class Caller:
    user_id: str
    project_id: str
    roles: frozenset[str]

    @property
    def is_admin(self) -> bool:
        return "admin" in self.roles

    def owns(self, record: Record) -> bool:
        return self.is_admin or record["project_id"] == self.project_id


class ApiError(Exception):
    def __init__(self, status: int, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.message = message
        self.headers = headers or {}


def caller() -> Caller:
    current: Caller = g.caller
    return current


def fixed_id(*path: str) -> str:
    """The ID of a ready-made resource, the same in every run."""
    return str(uuid.uuid5(uuid.NAMESPACE_URL, "/".join(path)))


def new_id() -> str:
    return str(uuid.uuid4())


def link(path: str, relation: str = "self") -> Record:
    return {"rel": relation, "href": request.url_root + path}


def body(key: str, *required: str) -> Record:
    """The object under ``key`` in the request."""
    document = request.get_json(force=True, silent=True)
    fields = document.get(key) if isinstance(document, dict) else None
    if not isinstance(fields, dict):
        raise ApiError(400, f"Invalid input: '{key}' is a required property")
    for name in required:
        if name not in fields:
            raise ApiError(400, f"Invalid input: '{name}' is a required property")
    return fields


def find(records: Iterable[Record], record_id: str, kind: str) -> Record:
    for record in records:
        if record["id"] == record_id:
            return record
    raise ApiError(404, f"{kind} {record_id} could not be found.")


def filtered(records: Iterable[Record], **overrides: list[str]) -> list[Record]:
    """The records that pass the query. A repeated parameter gives alternatives."""
    asked = request.args.to_dict(flat=False) | overrides
    query = [(key, values) for key, values in asked.items() if key not in _NOT_FILTERS]
    return [
        record
        for record in records
        if all(any(_matches(record, key, value) for value in values) for key, values in query)
    ]


def _matches(record: Record, key: str, wanted: str) -> bool:
    if key == "tags":
        return set(wanted.split(",")) <= set(record.get("tags", ()))
    if key == "fixed_ips":
        name, _, value = wanted.partition("=")
        return any(address.get(name) == value for address in record[key])
    if isinstance(record.get(key), bool):
        return str(record[key]).lower() == wanted.lower()
    return key in record and str(record[key]) == wanted


def page(records: list[Record], default_size: int = 1000) -> tuple[list[Record], str | None]:
    """One page, and the query string of the next."""
    if marker := request.args.get("marker"):
        ids = [record["id"] for record in records]
        if marker not in ids:
            raise ApiError(400, f"marker [{marker}] not found")
        records = records[ids.index(marker) + 1 :]
    size = min(request.args.get("limit", type=int) or default_size, g.get("page_size", 1000))
    if len(records) <= size:
        return records, None
    query = {**request.args.to_dict(flat=False), "marker": [records[size - 1]["id"]]}
    return records[:size], urlencode(query, doseq=True)


def listing(key: str, records: list[Record]) -> Record:
    """A page as Nova, Neutron and Octavia give it."""
    records, following = page(records)
    if fields := request.args.getlist("fields"):
        records = [{name: each[name] for name in fields if name in each} for each in records]
    if following is None:
        return {key: records}
    next_link = {"rel": "next", "href": f"{request.base_url}?{following}"}
    return {key: records, f"{key}_links": [next_link]}
