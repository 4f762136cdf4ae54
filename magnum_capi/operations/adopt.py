"""Adoption and its undoing. Each can be ended at any write, and the next run goes on from there."""

import base64
import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import tenacity

from magnum_capi import kinds, rows
from magnum_capi.cloud import certificates, credentials
from magnum_capi.cloud.catalog import CloudCatalog
from magnum_capi.cloud.logins import ClusterLogin
from magnum_capi.engine import loop, observe, probes, runtime
from magnum_capi.engine.runtime import management
from magnum_capi.errors import (
    Conflict,
    CredentialRejected,
    DriverError,
    InvalidInput,
    Misconfigured,
    Unavailable,
)
from magnum_capi.kube import site_reader
from magnum_capi.manifests import credential as credential_manifests
from magnum_capi.objects.raw import dig
from magnum_capi.objects.site import Site
from magnum_capi.plan import adoption
from magnum_capi.plan.adoption import refusals, resolving
from magnum_capi.plan.adoption.resolving import Facts
from magnum_capi.plan.commits import Commit
from magnum_capi.plan.view import View
from magnum_capi.spec.causes import check_all, refuse
from magnum_capi.spec.fields import GroupRow
from magnum_capi.spec.record import Move, Record, Trial

_ROLE = "Run: magnum-capi manifests --adoption | kubectl apply -f -"
_EXEMPTION = (
    "If Cluster API's webhook keeps its topology, exempt the driver from that for the move, as the "
    "manual's page on switching shows."
)
# Seconds for which the namespace of an adoption that was just undone may take to go.
_NAMESPACE_PATIENCE = 120


@dataclasses.dataclass(frozen=True, slots=True)
class Survey:
    site: Site
    record: Record
    rows: list[GroupRow]  # as they will be


def is_due(view: View) -> bool:
    """Whether the cluster is another driver's, or halfway between the two."""
    under_way = view.has_record and view.record.adoption and view.record.adoption.move
    return view.row.foreign or bool(under_way)


def survey(view: View, *, unhealthy_too: bool = False) -> Survey:
    """Raises with every reason against the adoption. Nothing is written."""
    view = _with_site(view)
    site, found = _site(view), []
    if view.row.foreign and site.is_taken:
        return Survey(site, view.record, list(view.groups.values()))

    def resolve() -> None:
        record, groups = resolving.record(view, site, _facts(view, site))
        refuse(refusals.of_record(view, record, groups) if view.row.foreign else ())
        found.append(Survey(site, record, groups))

    def examine() -> None:
        if view.row.foreign:
            refuse(refusals.of_site(view, site, unhealthy_too=unhealthy_too))
        elif view.record.adoption and view.record.adoption.move is Move.BACK:
            raise InvalidInput("It is being given back. Finish that with adopt --undo.")

    check_all(
        examine,
        lambda: _check_authority(view, site),
        lambda: _try_cluster(site, None),
        resolve,
    )
    return found[0]


def adopt(context: Any, uuid: str, driver: str, *, unhealthy_too: bool = False) -> None:
    def claim(view: View, site: Site) -> Commit:
        survey(view, unhealthy_too=unhealthy_too)
        return adoption.claim(view, site, _facts(view, site), driver) if view.row.foreign else ()

    def finish(view: View, site: Site) -> Commit:
        return adoption.finish(view, site, _facts(view, site), Trial("adopt"))

    def while_due(decide: Callable[[View, Site], Commit]) -> Callable[[View, Site], Commit]:
        def decided(view: View, site: Site) -> Commit:
            if view.row.foreign or _move(view) is Move.BACK:
                raise InvalidInput("Another run has given it back meanwhile.")
            return decide(view, site) if _move(view) else ()

        return decided

    _await_namespace(uuid)
    for decide in (claim, while_due(adoption.take_over), while_due(finish)):
        _commit(context, uuid, decide)


def check_undo(view: View) -> Site:
    if not (view.has_record and view.record.adoption):
        raise InvalidInput("This driver has not adopted it.")
    view = _with_site(view)
    if view.row.foreign and _site(view).is_taken:
        raise InvalidInput("Magnum's database is older than its adoption. Run adopt first.")
    if not view.row.foreign:
        refuse(refusals.of_undo(view, _site(view)))
        _try_cluster(_site(view), adoption.saved_topology(view, _site(view)))
    return _site(view)


def undo(context: Any, uuid: str) -> None:
    def halt(view: View, _: Site) -> Commit:
        check_undo(view)
        return adoption.halt(view)

    for decide in (halt, adoption.restore, adoption.give_back):
        _commit(context, uuid, decide)


def _commit(context: Any, uuid: str, decide: Callable[[View, Site], Commit]) -> None:
    def work(view: View) -> None:
        view = _with_site(view)
        loop.commit(context, view, *decide(view, _site(view)))

    loop.attempt(uuid, work)


def _move(view: View) -> Move | None:
    return view.record.adoption.move if view.record.adoption else None


def _with_site(view: View) -> View:
    if view.site:
        return view
    name = view.row.stack_id if view.row.foreign else view.names.cluster
    with _needing_role():
        site = site_reader.read(management(), view.row.uuid, name or "")
    return dataclasses.replace(view, site=site, location=resolving.location(view.row.uuid, site))


def _site(view: View) -> Site:
    assert view.site
    return view.site


def _facts(view: View, site: Site) -> Facts:
    cloud = dig(site.infrastructure, "spec", "identityRef", "cloudName")
    try:
        held = credential_manifests.from_secret(site.secrets[0], cloud)
        held = dataclasses.replace(held, user_id=credentials.verify(held))
    except CredentialRejected as error:
        raise InvalidInput(
            f"Its cloud credential does not work. Have {site.peer} replace it, or put a new one "
            f"into Secret {site.secrets[0]['metadata']['name']}. {error.operator_text}"
        ) from None
    template = rows.template(view.row.cluster_template_id)
    return Facts(
        template, held, CloudCatalog(ClusterLogin(held)), probes.authorities_end(view.names)
    )


def _check_authority(view: View, site: Site) -> None:
    """It also proves that the Cluster is this row's."""
    running = dig(site.find(kinds.SECRET, f"{site.name}-ca"), "data", "tls.crt") or ""
    stored = certificates.signer(view.row)
    if not stored or base64.b64decode(running).split() != stored.certificate.encode().split():
        raise InvalidInput(
            f"Secret {site.name}-ca does not hold the CA that Magnum signs its kubeconfigs with. "
            "Restore one of the two from a backup."
        )


def _try_cluster(site: Site, topology: Any) -> None:
    """A dry run of the one write that a webhook may refuse, so that none stops a move halfway."""
    patch = {"spec": {"topology": topology}}
    try:
        with _needing_role():
            management().patch(kinds.CLUSTER, site.namespace, site.name, patch, dry_run=True)
    except (Conflict, Unavailable, InvalidInput):
        raise
    except DriverError as error:
        raise InvalidInput(f"{error.operator_text} {_EXEMPTION} Or else: {_ROLE}") from None


@contextlib.contextmanager
def _needing_role() -> Iterator[None]:
    try:
        yield
    except Misconfigured as error:
        raise InvalidInput(
            f"{error.operator_text}. A move needs a role of its own. {_ROLE}"
        ) from None


def _await_namespace(uuid: str) -> None:
    def is_ending() -> bool:
        found = observe.everything(uuid).namespace
        return bool(found and found.deleting)

    tenacity.Retrying(
        retry=tenacity.retry_if_result(bool),
        stop=tenacity.stop_after_attempt(_NAMESPACE_PATIENCE),
        wait=tenacity.wait_fixed(1),
        sleep=runtime.current().clock.sleep,
        retry_error_callback=lambda _: None,  # The claim says what is wrong.
    )(is_ending)
