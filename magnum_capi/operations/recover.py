"""Takes back a cluster of this driver that a restored database lacks."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from magnum_capi.cloud import authorities
from magnum_capi.engine import loop, observe, preview, probes, signer
from magnum_capi.errors import InvalidInput, Misconfigured
from magnum_capi.objects.changes import Change
from magnum_capi.operations import operator
from magnum_capi.plan.actions import CreateClusterRows, Plan, Step
from magnum_capi.plan.commits import recover as decide
from magnum_capi.plan.commits.repair import Evidence
from magnum_capi.plan.view import View
from magnum_capi.spec import fields
from magnum_capi.spec.catalog import KeyPair
from magnum_capi.spec.fields import ClusterRow, GroupRow
from magnum_capi.spec.record import Record


@dataclass(frozen=True, slots=True)
class Recovery:
    row: ClusterRow
    groups: tuple[GroupRow, ...]
    objects: tuple[Change, ...]  # what changes on the management cluster


def recover(
    context: Any, uuid: str, templates: Collection[str], substitute: str = "", *, write: bool
) -> Recovery:
    """``substitute`` is the template that it gets if its own is not among ``templates``."""

    def work(view: View) -> Recovery:
        evidence = Evidence(
            operator.copies(view), probes.releases(view.names), frozenset(templates)
        )
        planned = decide.commit(view, evidence, _signers)
        shown = preview.of(view, view, Plan((Step(None, planned),)))
        if write:
            loop.commit(context, view, *planned)
        [made] = (each for each in planned if isinstance(each, CreateClusterRows))
        return Recovery(made.row, made.groups, shown.objects)

    return loop.attempt(uuid, work, lambda _: observe.unlisted(uuid, substitute))


def _signers(stored: Record) -> dict[str, KeyPair]:
    own, client_ca = stored.cluster.names, stored.cluster.client_ca
    try:
        if client_ca:
            return {"ca": authorities.signer(signer.authority(own), client_ca.certificate)}
        return {purpose: signer.authority(own, purpose) for purpose in fields.AUTHORITY_REFS}
    except Misconfigured as error:
        raise InvalidInput(error.operator_text) from None
