"""Keeps the resource sets that deliver spare nodes' placeholders, and the metadata block."""

from collections.abc import Iterator

from magnum_capi.manifests import metadata_block
from magnum_capi.manifests import spares as manifests
from magnum_capi.plan import writes
from magnum_capi.plan.actions import Step
from magnum_capi.plan.view import View
from magnum_capi.status.findings import METADATA_BLOCK, SPARES


def steps(view: View) -> Iterator[Step]:
    scheduled = {g.name: view.size(g).spares for g in view.record.workers if g.scaling.windows}
    for obj in manifests.objects(view.renderer, view.record, scheduled):
        yield Step(SPARES, writes.keep(view, obj))
    for obj in metadata_block.objects(view.renderer):
        yield Step(METADATA_BLOCK, writes.keep(view, obj))
