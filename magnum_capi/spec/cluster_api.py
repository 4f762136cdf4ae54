"""Which Kubernetes versions a release of Cluster API's control plane provider can build."""

from collections.abc import Collection

from magnum_capi.errors import InvalidInput
from magnum_capi.spec import versions

Release = tuple[int, ...]

SOUND = "1.12.8, or 1.13.2 or later"
# Earlier ones give kubeadm a feature gate that it refuses from this minor on.
_MINOR_WITHOUT_GATE, _DROPS_GATE = 36, (1, 12, 2)
# By minor, the first patch whose API server needs a binding of its own to reach the kubelets.
_NEEDS_BINDING = {33: 12, 34: 8, 35: 5, 36: 1}
# The first release of each line that makes this binding in an upgrade. kubeadm init makes it too.
_MAKES_BINDING = {(1, 11): 11, (1, 12): 8, (1, 13): 2}


def is_sound(release: Release) -> bool:
    """Whether it builds and upgrades every Kubernetes version that the driver supports."""
    return release >= _DROPS_GATE and _makes_binding(release)


def check(release: Release | None, wanted: str, running: Collection[str] = ()) -> None:
    """``running`` holds the versions that an upgrade starts from."""
    if not release:
        return
    lead = f"This cloud's Cluster API {'.'.join(map(str, release))} cannot"
    cure = f"or ask the operator for Cluster API {SOUND}."
    if versions.minor(wanted) >= _MINOR_WITHOUT_GATE and release < _DROPS_GATE:
        raise InvalidInput(
            f"{lead} build Kubernetes {wanted}. Use a template for a version before "
            f"v1.{_MINOR_WITHOUT_GATE}, {cure}"
        )
    lacks_binding = not all(map(_needs_binding, running))
    if lacks_binding and _needs_binding(wanted) and not _makes_binding(release):
        raise InvalidInput(
            f"{lead} upgrade this cluster to {wanted}, whose API server would not reach the "
            f"kubelets. Use a template for an earlier patch release, {cure}"
        )


def _needs_binding(version: str) -> bool:
    minor, patch = versions.parse(version)
    return minor >= min(_NEEDS_BINDING) and (patch or 0) >= _NEEDS_BINDING.get(minor, 0)


def _makes_binding(release: Release) -> bool:
    return release >= (1, 11) and release[2] >= _MAKES_BINDING.get((release[0], release[1]), 0)
