"""The one way in which a request runs: read, decide, commit, and then follow up with a planner."""

import functools
from collections.abc import Callable
from typing import Any

from magnum_capi import conf, rows
from magnum_capi.cloud import credentials, logins
from magnum_capi.cloud.catalog import CloudCatalog
from magnum_capi.engine import controllers, loop, observe, probes
from magnum_capi.engine.loop import Planner
from magnum_capi.engine.observe import Observer
from magnum_capi.plan import commits
from magnum_capi.plan.actions import DeleteCertificates
from magnum_capi.plan.commits import Commit, Facts
from magnum_capi.plan.view import View
from magnum_capi.spec import fields


def commit(
    context: Any,
    uuid: str,
    decide: Callable[[View, Facts], Commit],
    observer: Observer = observe.everything,
    first: Planner | None = None,
) -> View:
    """Decides again, on a new read, whenever a write loses a race. Gives the view afterwards."""

    def work(view: View) -> View:
        commits.check_ours(view)
        view = loop.converge(context, view, first)[0] if first else view
        return loop.commit(context, view, *decide(view, facts(context, view)))

    return loop.attempt(uuid, work, observer)


def follow_up(
    context: Any, uuid: str, planner: Planner, observer: Observer = observe.everything
) -> None:
    """Starts at once what the commit asks for. A poll finishes whatever this cannot."""
    with loop.left_to_polls(uuid):
        loop.attempt(uuid, lambda view: loop.converge(context, view, planner), observer)


def prepare(context: Any, view: View) -> View:
    return loop.converge(context, view, commits.preparation)[0]


def facts(context: Any, view: View) -> Facts:
    """With no context, they are those of an operator's preview."""

    @functools.cache
    def catalog() -> CloudCatalog:
        """Looks things up in the cluster's own region and project, whoever asks."""
        if context and context.project_id == view.row.project_id:
            return CloudCatalog(logins.of(context, probes.region(view)))
        return CloudCatalog(logins.ClusterLogin(probes.credential(view.names)))

    return Facts(
        user_id=(context and context.user_id) or "",
        project_id=(context and context.project_id) or "",
        catalog=catalog,
        template=rows.template,
        control_plane_release=controllers.control_plane_release,
        credential_works=lambda: probes.test_credential(view.names)[1],
        project_takes_logins=lambda: credentials.takes_logins(view.row.project_id),
        authority_key_bits=conf.authority_key_bits(),
        magnum_label_defaults=conf.magnum_label_defaults(),
    )


def discard_authorities(context: Any, view: View, magnum_cluster: Any) -> None:
    """Those that Magnum has made for this request, and has put into its object."""
    made = (magnum_cluster[column] for column in fields.CERTIFICATE_REFS.values())
    loop.commit(context, view, DeleteCertificates(tuple(filter(None, made))))
