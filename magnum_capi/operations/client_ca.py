"""CA rotation: revokes every kubeconfig that Magnum has signed."""

from functools import partial
from typing import Any

from magnum_capi.cloud import authorities
from magnum_capi.engine import signer
from magnum_capi.operations import common
from magnum_capi.plan import commits
from magnum_capi.plan.commits import client_ca, groups
from magnum_capi.plan.view import View


def rotate(context: Any, uuid: str) -> None:
    view = common.commit(context, uuid, partial(client_ca.commit, _new), first=commits.preparation)
    common.follow_up(context, uuid, partial(groups.after_change, [view.record.control_plane.uuid]))


def _new(view: View) -> str:
    return authorities.client_ca(signer.authority(view.names), view.row.issuer, view.now)
