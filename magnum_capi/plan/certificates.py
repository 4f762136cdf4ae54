"""Gives the clusters of earlier releases what new ones have against the end of certificates."""

from collections.abc import Iterator

from magnum_capi.manifests.group import RENEWAL_DAYS
from magnum_capi.plan import agreement, writes
from magnum_capi.plan.actions import Step
from magnum_capi.plan.edits import SetRenewal
from magnum_capi.plan.view import View
from magnum_capi.status.findings import CERTIFICATES


def steps(view: View) -> Iterator[Step]:
    record = view.record
    found = view.scalable(record.control_plane)
    # Without a load balancer, the API's address would go with the replaced node.
    wanted = (
        record.cluster.endpoint.load_balancer and found and not (found.renews or found.deleting)
    )
    if wanted and found and not agreement.record_is_behind(view, record.control_plane):
        yield Step(CERTIFICATES, writes.patch(found, SetRenewal(RENEWAL_DAYS)))
