"""What the sandbox's Python servers share: a WSGI server, and SQLite that threads can use."""

import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import sqlalchemy
import sqlalchemy.orm
import werkzeug.serving

from magnum_capi.sandbox.loopback import HOST


def serve(app: WSGIApplication, port: int) -> None:
    werkzeug.serving.make_server(HOST, port, app, threaded=True).serve_forever()


def one_at_a_time(app: WSGIApplication) -> WSGIApplication:
    lock = threading.Lock()

    def serve_alone(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        with lock:
            return app(environ, start_response)

    return serve_alone


def database_options(path: Path) -> dict[str, str]:
    """Without syncs to disk, Keystone's migrations take a fraction of a second."""
    return {"connection": f"sqlite:///{path}?timeout=60", "sqlite_synchronous": "false"}


def serialize_transactions() -> None:
    """SQLite fails a reader that turns writer while another writes, but lets a writer queue."""

    @sqlalchemy.event.listens_for(sqlalchemy.Engine, "begin")
    def begin_as_writer(connection: sqlalchemy.Connection) -> None:
        # The marker is oslo.db's, and keeps it from sending its own BEGIN.
        if "in_transaction" not in connection.info:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            connection.info["in_transaction"] = True


def end_stray_transactions() -> None:
    """Magnum runs some queries after closing their session, which begins a transaction that
    nothing ends. Here it would hold the write lock."""

    @sqlalchemy.event.listens_for(sqlalchemy.orm.Session, "do_orm_execute")
    def close_afterwards(state: sqlalchemy.orm.ORMExecuteState) -> Any:
        if state.session.in_transaction() or not state.is_select:
            return None
        with state.session:
            return state.invoke_statement().freeze()()
