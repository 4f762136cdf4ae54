"""Magnum's rows: fresh reads, and saves that fail if the row has changed since it was read.

Magnum's own ``save()`` overwrites blindly, so a slow poll could undo a newer operation.
"""

import contextlib
import dataclasses
import functools
import json
from collections.abc import Collection, Hashable, Mapping
from datetime import timedelta
from typing import Any, TypeVar, cast

import sqlalchemy as sa
from magnum.db.sqlalchemy import models
from oslo_db import api as db_api
from oslo_db.exception import DBDuplicateEntry
from oslo_db.sqlalchemy import enginefacade
from oslo_utils import timeutils

from magnum_capi.errors import Conflict
from magnum_capi.spec import fields
from magnum_capi.spec.fields import ClusterRow, GroupRow, Row, StatusRow, TemplateRow
from magnum_capi.status.clock import SKEW
from magnum_capi.status.reasons import fit_columns

R = TypeVar("R", bound=Row)
S = TypeVar("S", bound=StatusRow)

_MODELS = {
    ClusterRow: models.Cluster,
    GroupRow: models.NodeGroup,
    TemplateRow: models.ClusterTemplate,
}
_JSON_COLUMNS = {"labels", "node_addresses", "node_labels", "node_taints", "health_status_reason"}
_VERSION_QUERY = sa.text(
    "SELECT id, updated_at, status, node_count, min_node_count, max_node_count "
    "FROM nodegroup WHERE cluster_id = :uuid "
    "UNION ALL SELECT 0, updated_at, status, 0, 0, 0 FROM cluster WHERE uuid = :uuid ORDER BY id"
)


@enginefacade.transaction_context_provider
class _Transaction:
    pass


def cluster(uuid: str) -> ClusterRow | None:
    return next(iter(_select(ClusterRow, "uuid", uuid)), None)


def cluster_and_groups(uuid: str) -> tuple[ClusterRow | None, list[GroupRow]]:
    """On one connection, since getting one costs more than a query."""
    with _reading() as connection:
        found = _rows(connection, ClusterRow, "uuid", uuid)
        return next(iter(found), None), _rows(connection, GroupRow, "cluster_id", uuid)


def clusters() -> list[ClusterRow]:
    return _select(ClusterRow)


def groups(cluster_uuid: str) -> list[GroupRow]:
    return _select(GroupRow, "cluster_id", cluster_uuid)


def template(uuid: str) -> TemplateRow:
    """Also a hidden one, which Magnum would no longer show to the cluster's owner."""
    return _select(TemplateRow, "uuid", uuid)[0]


def template_uuids() -> frozenset[str]:
    return frozenset(each.uuid for each in _select(TemplateRow))


def pin_driver(template_uuid: str, driver: str) -> None:
    """Magnum gives a template that names no driver to whichever serves its distro at the time."""
    if template(template_uuid).driver:
        return
    # Magnum would send another driver's clusters here for good.
    if not any(each.foreign for each in _select(ClusterRow, "cluster_template_id", template_uuid)):
        table = _table(TemplateRow)
        unset = sa.func.coalesce(table.c.driver, "") == ""
        _execute(table.update().where(table.c.uuid == template_uuid, unset).values(driver=driver))


def copy_template(source: str, columns: Mapping[str, Any]) -> None:
    table = models.ClusterTemplate.__table__
    with _reading() as connection:
        found = connection.execute(table.select().where(table.c.uuid == source)).mappings().one()
    values = {**found, **columns, "created_at": timeutils.utcnow(), "updated_at": None}
    with contextlib.suppress(DBDuplicateEntry):
        _execute(table.insert().values({k: v for k, v in values.items() if k != "id"}))


def version(cluster_uuid: str) -> Hashable:
    """Changes whenever one of the cluster's rows does, and costs far less than reading them."""
    with _reading() as connection:
        return tuple(map(tuple, connection.execute(_VERSION_QUERY, {"uuid": cluster_uuid})))


def deletion_begun(cluster_uuid: str, group_uuid: str | None = None) -> bool:
    row, members = cluster_and_groups(cluster_uuid)
    return not row or fields.deletion_begun(row, members, group_uuid)


@db_api.retry_on_deadlock  # type: ignore[untyped-decorator]
def _execute(statement: sa.Executable, values: dict[str, Any] | None = None) -> int:
    with enginefacade.writer.connection.using(_Transaction()) as connection:
        return int(connection.execute(statement, values).rowcount)


def save(row: S, **columns: Any) -> S:
    """Raises Conflict if the row is not as it was read. With no columns, it only claims the row."""
    shape: type = type(row)
    table = _table(shape)
    columns = fit_columns(columns)
    # MySQL keeps whole seconds. Moving on by at least one makes the column a version number.
    now = timeutils.utcnow().replace(microsecond=0)
    if row.updated_at and row.updated_at < now + timedelta(seconds=SKEW):
        now = max(now, row.updated_at.replace(microsecond=0) + timedelta(seconds=1))
    values = {
        k: json.dumps(v) if k in _JSON_COLUMNS else v for k, v in columns.items() if k in table.c
    }
    for field in _compared(shape):
        was = values[f"was_{field.name}"] = getattr(row, field.name)
        values[f"unset_{field.name}"] = was is None or was == field.default
    if not _execute(_guarded_update(shape), {**values, "updated_at": now}):
        raise Conflict(f"{row.name} was changed by another request. Try again.")
    return dataclasses.replace(row, updated_at=now, **columns)


@functools.cache
def _compared(shape: type) -> list[dataclasses.Field[Any]]:
    """The timestamp alone is not enough: Magnum's saves keep it within a second, or set it back."""
    plain = set(_table(shape).c.keys()) - _JSON_COLUMNS
    return [field for field in dataclasses.fields(shape) if field.name in plain]


@functools.cache
def _guarded_update(shape: type) -> sa.Executable:
    """One statement for every state of a row. NULL is read as the field's default."""
    table = _table(shape)
    return table.update().where(
        *(
            (table.c[field.name] == sa.bindparam(f"was_{field.name}"))
            | (
                table.c[field.name].is_(None)
                & sa.bindparam(f"unset_{field.name}", type_=sa.Boolean)
            )
            for field in _compared(shape)
        )
    )


def destroy(row: GroupRow) -> None:
    table = _table(GroupRow)
    _execute(table.delete().where(table.c.uuid == row.uuid))


def insert(cluster_row: ClusterRow, row: GroupRow) -> None:
    try:
        _execute(_insertion(cluster_row, row))
    except DBDuplicateEntry:
        raise Conflict(f"Another request has made a node group {row.name}. Try again.") from None


@db_api.retry_on_deadlock  # type: ignore[untyped-decorator]
def insert_cluster(row: ClusterRow, members: Collection[GroupRow]) -> None:
    """In one transaction, since Magnum can show no cluster that lacks its default groups."""
    table = _table(GroupRow)
    try:
        with enginefacade.writer.connection.using(_Transaction()) as connection:
            connection.execute(_insertion(row, row))
            # A group's create that a purge has overtaken can leave its row behind.
            connection.execute(table.delete().where(table.c.cluster_id == row.uuid))
            for each in members:
                connection.execute(_insertion(row, each))
    except DBDuplicateEntry:
        raise Conflict(f"Another request has made the rows of {row.name}. Try again.") from None


def _insertion(cluster_row: ClusterRow, row: StatusRow) -> sa.Executable:
    source: sa.Table = _MODELS[type(row)].__table__
    values = {k: list(v) if isinstance(v, tuple) else v for k, v in dataclasses.asdict(row).items()}
    values |= {
        "cluster_id": cluster_row.uuid,
        "project_id": cluster_row.project_id,
        "stack_id": cluster_row.stack_id,
        "created_at": timeutils.utcnow().replace(microsecond=0),
    }
    return source.insert().values({k: v for k, v in values.items() if k in source.c})


def _reading() -> Any:
    return enginefacade.reader.connection.using(_Transaction())


def _select(shape: type[R], column: str | None = None, value: str | None = None) -> list[R]:
    with _reading() as connection:
        return _rows(connection, shape, column, value)


def _rows(
    connection: sa.Connection, shape: type[R], column: str | None, value: str | None
) -> list[R]:
    found = connection.execute(_query(cast(type, shape), column), {"value": value}).mappings()
    return [shape(**_decoded(each)) for each in found.all()]


def _decoded(stored: sa.RowMapping) -> dict[str, Any]:
    values = {k: json.loads(v) if v and k in _JSON_COLUMNS else v for k, v in stored.items()}
    return {key: value for key, value in values.items() if value is not None}


@functools.cache
def _table(shape: type) -> sa.TableClause:
    """Magnum's table with JSON as text: its own JSON types defeat SQLAlchemy's statement cache."""
    source = _MODELS[shape].__table__
    wanted = {"id", "cluster_id", *(field.name for field in dataclasses.fields(shape))}
    return sa.table(
        source.name,
        *(
            sa.column(each.name, sa.Text() if each.name in _JSON_COLUMNS else each.type)
            for each in source.columns
            if each.name in wanted
        ),
    )


@functools.cache
def _query(shape: type, column: str | None) -> sa.Executable:
    table = _table(shape)
    columns = [each for each in table.c if each.name not in ("id", "cluster_id")]
    query = sa.select(*columns).order_by(table.c.id)
    return query.where(table.c[column] == sa.bindparam("value")) if column else query
