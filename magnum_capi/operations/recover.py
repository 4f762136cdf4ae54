"""Takes back a cluster of this driver that a restored database lacks."""

import base64
import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from magnum_capi import kinds
from magnum_capi.cloud import certificates
from magnum_capi.engine import loop, observe, preview, probes
from magnum_capi.engine.runtime import management
from magnum_capi.objects.changes import Change
from magnum_capi.operations import operator
from magnum_capi.plan.actions import CreateClusterRows, Plan, Step
from magnum_capi.plan.commits import recover as decide
from magnum_capi.plan.commits.repair import Evidence
from magnum_capi.plan.view import View
from magnum_capi.spec import fields
from magnum_capi.spec.catalog import KeyPair
from magnum_capi.spec.fields import ClusterRow, GroupRow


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
        planned = decide.commit(view, evidence, dict(_authorities(view)))
        shown = preview.of(view, view, Plan((Step(None, planned),)))
        if write:
            loop.commit(context, view, *planned)
        [made] = (each for each in planned if isinstance(each, CreateClusterRows))
        return Recovery(made.row, made.groups, shown.objects)

    return loop.attempt(uuid, work, lambda _: observe.unlisted(uuid, substitute))


def _authorities(view: View) -> Iterator[tuple[str, KeyPair]]:
    """Those whose Secrets are sound."""
    own = view.names
    for purpose in fields.AUTHORITY_REFS:
        secret = management().get(kinds.SECRET, own.namespace, f"{own.cluster}-{purpose}") or {}
        with contextlib.suppress(KeyError, TypeError, ValueError):
            pems = (base64.b64decode(secret["data"][key]) for key in ("tls.crt", "tls.key"))
            yield purpose, certificates.key_pair(*pems)
