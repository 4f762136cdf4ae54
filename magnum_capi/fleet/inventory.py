"""Magnum's clusters and templates, of every project."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from magnum.common.context import make_admin_context
from magnum.db.sqlalchemy import models
from oslo_db import exception as db_exception
from oslo_db.sqlalchemy import enginefacade

from magnum_capi import conf
from magnum_capi.driver import ENTRY_POINT, Driver
from magnum_capi.errors import InvalidInput, Misconfigured
from magnum_capi.spec.causes import nearest
from magnum_capi.spec.labels.reading import shown
from magnum_capi.spec.names import Location


def admin() -> Any:
    return make_admin_context(all_tenants=True)


def clusters() -> list[Any]:
    """Those of other drivers too."""
    return _all(models.Cluster)


def templates() -> list[Any]:
    return _all(models.ClusterTemplate)


def own_templates() -> list[Any]:
    return [template for template in templates() if _is_own(template)]


def own_clusters() -> list[Any]:
    found = clusters()
    own = {template.uuid for template in own_templates()}
    return [cluster for cluster in found if cluster.cluster_template_id in own]


def own_cluster(reference: str) -> Any:
    """Also by the name of its namespace, or of one of its objects, nodes or servers."""
    own = own_clusters()
    homes = [each for each in own if Location.usual(each.uuid).is_in(reference.strip().lower())]
    if len(homes) == 1 and not _matching(clusters(), reference):
        return homes[0]
    if not _matching(own, reference) and _matching(clusters(), reference):
        raise InvalidInput(f"Cluster {shown(reference)} belongs to another driver.")
    return _one(own, "cluster", reference)


def any_cluster(reference: str) -> Any:
    return _one(clusters(), "cluster", reference)


def of_project(chosen: list[Any], project_id: str | None) -> list[Any]:
    if project_id is None:
        return chosen
    wanted = project_id.strip()
    if not any(each.project_id == wanted for each in clusters()):
        raise InvalidInput(
            f"No cluster is in project {shown(project_id)}. Give the project's ID, not its name."
        )
    return [each for each in chosen if each.project_id == wanted]


def own_template(reference: str, project_id: str | None = None) -> Any:
    """With a project, one that it may use."""
    usable = [t for t in templates() if t.public or project_id in (None, t.project_id)]
    kind = "template of the cluster's project" if project_id else "template"
    template = _one(usable, kind, reference)
    if not _is_own(template):
        raise InvalidInput(
            f"Template {shown(reference)} is another driver's. "
            f"Use one whose driver is {ENTRY_POINT}."
        )
    return template


@contextlib.contextmanager
def database() -> Iterator[None]:
    """oslo.db would retry for minutes, and SQLite would make the file that it does not find."""
    conf.CONF.set_override("max_retries", 0, "database")
    try:
        url = sa.make_url(conf.CONF.database.connection or "")
        if url.get_backend_name() == "sqlite" and not Path(url.database or "").is_file():
            raise _unreadable(f"there is no file {url.database}")
        yield
    except (sa.exc.ArgumentError, ValueError):
        # Their text may quote the password.
        raise _unreadable("it is not a database URL") from None
    except (db_exception.DBError, sa.exc.SQLAlchemyError, ImportError) as error:
        raise _unreadable(str(error).splitlines()[0]) from None


def _all(model: Any) -> list[Any]:
    """Magnum's own list of templates leaves a transaction open, which would block a write."""
    with database(), enginefacade.reader.using(admin()) as session:
        return list(session.query(model).order_by(model.id))


def _is_own(template: Any) -> bool:
    try:
        return Driver().serves(template)
    except Exception as error:  # For a template that names no driver, Magnum loads them all.
        raise Misconfigured(f"A driver does not load: {error!r}. Run magnum-capi check.") from error


def _unreadable(cause: str) -> Misconfigured:
    return Misconfigured(f"Magnum's database cannot be read. [database] connection: {cause}.")


def _matching(rows: Sequence[Any], reference: str) -> list[Any]:
    by_uuid = [row for row in rows if row.uuid == reference.strip().lower()]
    return by_uuid or [row for row in rows if row.name == reference]


def _one(rows: Sequence[Any], kind: str, reference: str) -> Any:
    found = _matching(rows, reference)
    if len(found) > 1:
        choices = ", ".join(f"{row.uuid} (project {row.project_id})" for row in found)
        raise InvalidInput(
            f"More than one {kind} is named {shown(reference)}. Use one of {choices}."
        )
    if not found:
        near = nearest(reference, (row.name or "" for row in rows))
        hint = f" Did you mean {shown(near)}?" if near else ""
        raise InvalidInput(f"No {kind} has the name or UUID {shown(reference)}.{hint}")
    return found[0]
