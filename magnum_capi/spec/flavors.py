"""A group's flavors beside its own: fallbacks, or those that the autoscaler picks from."""

from collections.abc import Iterable, Iterator
from functools import partial

from magnum_capi.errors import InvalidInput
from magnum_capi.spec import gpu, labels, node
from magnum_capi.spec.catalog import Catalog
from magnum_capi.spec.causes import check_all, refuse
from magnum_capi.spec.labels.reading import Labels
from magnum_capi.spec.model import GroupSpec, NodeFlavor

# With less, the kubelet and the DaemonSets leave nothing for pods.
_LEAST_MEMORY_MIB = 2000


def named(given: Labels, catalog: Catalog) -> tuple[NodeFlavor, ...]:
    """Those that a label gives by name or ID."""
    picks, fallbacks = given.get(labels.FLAVORS) or (), given.get(labels.FALLBACKS) or ()
    if picks and fallbacks:
        raise InvalidInput(
            f"Labels {labels.FLAVORS.name} and {labels.FALLBACKS.name} exclude each other, since "
            "the first fails over too. Set one of them to none."
        )
    source = (labels.FLAVORS if picks else labels.FALLBACKS).name
    references = fallbacks or [each for each in picks if not _is_pattern(each)]
    found = check_all(*(partial(catalog.flavor, each, source) for each in references))
    return tuple(dict.fromkeys(map(gpu.described, found)))


def others(
    group: GroupSpec, before: GroupSpec | None, given: Labels, catalog: Catalog
) -> list[NodeFlavor]:
    """In the order in which failover tries them: the named ones, and then each pattern's."""
    own, patterns = group.node.flavor, list(filter(_is_pattern, group.scaling.flavors))
    found = [each for each in named(given, catalog) if each.id != own.id]
    image = node.living(group.node.image, catalog) if found or patterns else None
    check_all(
        *(partial(node.check_fit, image, each, given) for each in found),
        lambda: refuse(_other_gpus(own, found if group.scaling.flavors else ())),
    )
    for each in _matches(patterns, group, before, catalog):
        is_new = each.shape not in {flavor.shape for flavor in (own, *found)}
        alike = _gpus(each) == _gpus(own) and each.other_devices == own.other_devices
        fits = each.memory_mib >= _LEAST_MEMORY_MIB and not node.misfits(image, each, given)
        found += [each] if is_new and alike and fits else []
    return found


def _matches(
    patterns: Iterable[str], group: GroupSpec, before: GroupSpec | None, catalog: Catalog
) -> Iterator[NodeFlavor]:
    """While the label stays as it is, no other request brings a flavor or fails for lack of one."""
    same = before and before.scaling.flavors == group.scaling.flavors
    had = {p.flavor.name for p in before.placements if not p.retired} if before and same else None
    for pattern in patterns:
        found = [each for each in catalog.flavors(pattern) if not had or each.name in had]
        if not (found or had):
            raise InvalidInput(
                f"Label {labels.FLAVORS.name}: no flavor's name matches {pattern!r}. See "
                "openstack flavor list."
            )
        yield from sorted(map(gpu.described, found), key=lambda f: (f.shape, f.disk_gib, f.name))


def _other_gpus(own: NodeFlavor, flavors: Iterable[NodeFlavor]) -> Iterator[str]:
    for each in flavors:
        if _gpus(each) != _gpus(own):
            yield (
                f"Label {labels.FLAVORS.name}: {each.name!r} and the group's {own.name!r} differ "
                "in their GPUs, which the autoscaler does not count as waste. Give it a group of "
                "its own."
            )


def _gpus(flavor: NodeFlavor) -> str | None:
    return flavor.gpu_resource if flavor.gpus else None


def _is_pattern(reference: str) -> bool:
    return any(each in reference for each in "*?[")
