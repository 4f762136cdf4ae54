"""The labels that ``clusterctl move`` needs, and those that it loses.

It carries the record and the credential only if they have its label. It carries no HelmRelease and
no RBAC object, which the other planners make again from the record. And it makes the namespace
anew, with no label at all.
"""

from collections.abc import Iterator

from magnum_capi import kinds
from magnum_capi.manifests import cluster as manifests
from magnum_capi.objects.observed import Namespace
from magnum_capi.plan.actions import Label, Ref, Step
from magnum_capi.plan.view import View
from magnum_capi.spec import names
from magnum_capi.status.findings import NAMESPACE


def steps(view: View) -> Iterator[Step]:
    found = view.objects.get(kinds.NAMESPACE, view.names.home, Namespace)
    # The cache holds only a labelled one, and this step has it read directly.
    if not (found.labelled or found.deleting) if found else not view.fresh:
        wanted = manifests.namespace(view.renderer)["metadata"]
        ref = Ref(kinds.NAMESPACE, view.names.home)
        yield Step(NAMESPACE, (Label(ref, wanted["labels"], wanted.get("annotations", {})),))
    if view.secret and not (view.secret.moves or view.secret.deleting):
        yield Step(NAMESPACE, (Label(Ref.to(view.secret), {names.MOVE_LABEL: ""}),))
