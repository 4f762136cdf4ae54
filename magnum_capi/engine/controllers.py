"""Which releases of the controllers run, by their Deployments' images.

clusterctl's inventory tells only what it once installed, and other installers keep none.
"""

import re
from dataclasses import dataclass

from magnum_capi import kinds, logs
from magnum_capi.engine.runtime import management
from magnum_capi.errors import Misconfigured
from magnum_capi.kinds import Object
from magnum_capi.spec.cluster_api import Release

LOG = logs.logger(__name__)

# management.yaml lets the driver read Deployments of these names, and no others.
CORE = "capi-controller-manager"
BOOTSTRAP = "capi-kubeadm-bootstrap-controller-manager"
CONTROL_PLANE = "capi-kubeadm-control-plane-controller-manager"
CAPO = "capo-controller-manager"
HELM = "helm-controller"

_TAG = re.compile(r"[^@]*:v?(\d{1,4})\.(\d{1,4})\.(\d{1,4})(?:[-_.][\w.-]*)?(?:@.*)?")


@dataclass(frozen=True, slots=True)
class Deployed:
    image: str
    release: Release | None  # None: the image's tag is no version
    rolling: bool  # Pods of an earlier image still run.


def deployed(name: str) -> list[Deployed]:
    """In any namespace. Raises ``Misconfigured`` if the driver may not look."""
    path = f"/apis/{kinds.DEPLOYMENT.api_version}/deployments?fieldSelector=metadata.name%3D{name}"
    return [_read(each) for each in (management().request("GET", path) or {}).get("items") or ()]


def control_plane_release() -> Release | None:
    """None refuses nothing, since an operator may not have applied the new rights yet."""
    try:
        releases = [each.release for each in deployed(CONTROL_PLANE) if each.release]
    except Misconfigured:
        releases = []
    if not releases:
        LOG.warning(
            "The release of Cluster API is not known, so the Kubernetes version was not checked "
            "against it. magnum-capi check says why."
        )
    return min(releases, default=None)


def _read(deployment: Object) -> Deployed:
    containers = deployment["spec"]["template"]["spec"]["containers"]
    status = deployment.get("status", {})
    image = next((each for each in containers if each["name"] == "manager"), containers[0])["image"]
    tag = _TAG.fullmatch(image)
    rolling = status.get("updatedReplicas", 0) < status.get("replicas", 0)
    return Deployed(image, tuple(map(int, tag.groups())) if tag else None, rolling)
