"""Magnum's database in SQLite, with a boundary before each transaction."""

import contextlib
import functools
import sqlite3
import threading
from functools import partial
from types import SimpleNamespace

import sqlalchemy as sa
from magnum.db.sqlalchemy import api, models
from oslo_db.sqlalchemy import enginefacade, exc_filters

from tests.support.rig import tasks

_templates = {}


@functools.cache
def _connected():
    """For all tests, since each engine compiles every query anew."""
    # One connection is enough: a task never pauses inside a transaction.
    own = sqlite3.connect(":memory:", check_same_thread=False)
    engine = sa.create_engine("sqlite://", creator=lambda: own, poolclass=sa.StaticPool)
    exc_filters.register_engine(engine)
    manager = enginefacade.transaction_context()
    manager.configure(connection="sqlite://")
    manager.patch_engine(engine)
    models.Base.metadata.create_all(engine)
    return own, engine, manager, own.serialize()


class Database:
    def __init__(self, patch, wrote):
        self._wrote = wrote
        self._local = threading.local()
        # The referee asks far more often than anything changes.
        self._selected, self._selected_at = {}, None
        self._own, self._engine, manager, self._empty = _connected()
        self.clear()
        sa.event.listen(self._engine, "after_cursor_execute", self._executed)
        # Without this, SQLAlchemy compiles each of Magnum's queries anew.
        for json_type in models.JsonEncodedType.__subclasses__():
            patch.setattr(json_type, "cache_ok", True)
        patch.setattr(enginefacade, "reader", self._facade(manager.reader, writes=False))
        patch.setattr(enginefacade, "writer", self._facade(manager.writer, writes=True))
        finder = api.Connection.get_cluster_template_by_uuid
        patch.setattr(api.Connection, finder.__name__, self._remembered(finder))

    def clear(self):
        self.load(self._empty)

    def close(self):
        sa.event.remove(self._engine, "after_cursor_execute", self._executed)

    def select(self, table, **where):
        """Past Magnum and the driver, and no boundary."""
        if self._selected_at != self._own.total_changes:
            self._selected, self._selected_at = {}, self._own.total_changes
        if (key := (table, *where.items())) not in self._selected:
            terms = " AND ".join(f"{column} = :{column}" for column in where) or "1"
            found = self._own.execute(f"SELECT * FROM {table} WHERE {terms}", where)
            columns = [each[0] for each in found.description]
            self._selected[key] = [dict(zip(columns, row, strict=True)) for row in found]
        return [dict(row) for row in self._selected[key]]

    def execute(self, statement, *values):
        with self._own:
            self._own.execute(statement, values)

    def replace(self, table, rows):
        """Without the columns that this Magnum does not have."""
        self.execute(f"DELETE FROM {table}")
        for row in rows:
            known = {k: v for k, v in row.items() if k in models.Base.metadata.tables[table].c}
            marks = ", ".join("?" * len(known))
            self.execute(f"INSERT INTO {table} {tuple(known)} VALUES ({marks})", *known.values())

    def dump(self):
        return self._own.serialize()

    def load(self, dump):
        self._own.deserialize(dump)
        self._selected_at = None

    def _remembered(self, finder):
        """Every poll looks its template up, and building that query is a third of its work."""

        def remembered(connection, context, uuid):
            stored = repr(self.select("cluster_template", uuid=uuid))
            key = (stored, context.project_id, context.is_admin, context.all_tenants)
            if key in _templates:
                tasks.boundary("database", write=False)
            else:
                _templates[key] = finder(connection, context, uuid)
            return _templates[key]

        return remembered

    def _facade(self, manager, writes):
        """As much of oslo.db's as Magnum and the driver use."""
        connection = SimpleNamespace(using=partial(self._stepped, manager.connection, writes))
        return SimpleNamespace(using=partial(self._stepped, manager, writes), connection=connection)

    @contextlib.contextmanager
    def _stepped(self, manager, writes, context):
        outermost = getattr(self._local, "statements", None) is None
        if outermost:
            tasks.boundary("database", write=writes)
            self._local.statements = []
        statements = self._local.statements
        try:
            with manager.using(context) as resource:
                yield resource
        finally:
            if outermost:
                self._local.statements = None
        if outermost and writes:
            self._wrote("; ".join(statements))

    def _executed(self, connection, cursor, statement, *details):
        if not tasks.current():
            return
        # This fails on a statement that has passed no boundary.
        self._local.statements.append(statement.partition(".")[0].partition(" (")[0])
