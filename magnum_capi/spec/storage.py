"""The cluster's storage classes, and the Cinder zone of their volumes."""

from magnum_capi.errors import InvalidInput
from magnum_capi.spec import labels
from magnum_capi.spec.catalog import Services
from magnum_capi.spec.causes import check_all
from magnum_capi.spec.fields import TemplateRow
from magnum_capi.spec.labels.reading import Labels, one_of
from magnum_capi.spec.model import StorageSpec

_CINDERS_DEFAULT_ZONE = "nova"


def resolve(template: TemplateRow, given: Labels, catalog: Services) -> StorageSpec | None:
    wanted = given.get(labels.CINDER_CSI)
    if wanted is False:
        return None
    if not catalog.has_volumes():
        if wanted or template.volume_driver:
            raise InvalidInput(
                "Cinder CSI needs Cinder, which the cloud's catalog does not list. Ask the "
                f"operator, or use a template with the label {labels.CINDER_CSI.name}=false."
            )
        return None
    check_all(lambda: _default_type(given, catalog), lambda: _zone(given, catalog))
    return StorageSpec(
        volume_types=tuple(sorted(catalog.volume_types().names)),
        default_type=_default_type(given, catalog),
        zone=_zone(given, catalog),
        reclaim_policy=given[labels.CSI_RECLAIM],
        binding_mode=given[labels.CSI_BINDING],
        filesystem=given[labels.CSI_FILESYSTEM],
        allow_expansion=given[labels.CSI_EXPANSION],
    )


def notices(storage: StorageSpec | None, catalog: Services) -> list[str]:
    if not storage or storage.zone or not (lacking := _lacking(catalog)):
        return []
    return [
        f"Cinder has no zone {', '.join(lacking)}, so pods there get no volumes. Keep nodes out of "
        f"it, or set label {labels.CSI_ZONE.name}."
    ]


def _default_type(given: Labels, catalog: Services) -> str | None:
    if named := given.get(labels.CSI_DEFAULT_TYPE):
        return catalog.volume_type(named, labels.CSI_DEFAULT_TYPE.name)
    return catalog.volume_types().default


def _zone(given: Labels, catalog: Services) -> str | None:
    """None: each volume is made in the zone of its pod's node, which Cinder must have too."""
    offered = catalog.volume_zones()
    if named := given.get(labels.CSI_ZONE):
        return one_of(labels.CSI_ZONE, named, offered) if offered else named
    unrelated = len(offered) == 1 or not set(offered) & set(catalog.zones())
    if not (_lacking(catalog) and unrelated):
        return None
    return _CINDERS_DEFAULT_ZONE if _CINDERS_DEFAULT_ZONE in offered else min(offered)


def _lacking(catalog: Services) -> list[str]:
    offered = catalog.volume_zones()
    return [zone for zone in catalog.zones() if offered and zone not in offered]
