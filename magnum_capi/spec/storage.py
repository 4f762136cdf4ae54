"""The cluster's storage classes: Cinder's with their zone, and Manila's with who may mount."""

from magnum_capi.errors import InvalidInput
from magnum_capi.spec import labels
from magnum_capi.spec.catalog import Services
from magnum_capi.spec.causes import check_all, in_any_case
from magnum_capi.spec.fields import TemplateRow
from magnum_capi.spec.labels.reading import Labels, one_of, shown
from magnum_capi.spec.model import ClusterSpec, SharesSpec, StorageSpec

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


def of_shares(
    cluster: ClusterSpec, given: Labels, cloud: Services, before: SharesSpec | None
) -> SharesSpec:
    offered = cloud.share_types()
    if before and not offered:
        return before  # An outage is no reason to take the classes away.
    network_id = given.get(labels.SHARE_NETWORK)
    if network_id and not (before and network_id == before.network_id):
        network_id = cloud.share_network(network_id, labels.SHARE_NETWORK.name)
    plain = sorted(each.name for each in offered or () if not each.needs_network)
    networked = sorted(each.name for each in offered or () if each.needs_network)
    if not plain and not (networked and network_id):
        raise InvalidInput(
            f"Each of Manila's share types needs a share network. Set label "
            f"{labels.SHARE_NETWORK.name} to one that the nodes can reach."
            if networked
            else "Manila offers this project no share type. Set label manila_csi_enabled=false."
        )
    return SharesSpec(
        types=tuple(plain),
        networked_types=tuple(networked) if network_id else (),
        network_id=network_id,
        clients=given.get(labels.SHARE_CLIENTS) or cluster.network.node_cidr,
        # One that Manila does not list counts too, since its shares may still be mounted.
        cephfs_types=tuple(
            in_any_case(name, (*plain, *networked)) or name
            for name in given.get(labels.CEPHFS_TYPES) or ()
        ),
    )


def share_notices(shares: SharesSpec, given: Labels) -> list[str]:
    """Manila shows a share type's protocol only to admins."""
    label, offered = labels.CEPHFS_TYPES, (*shares.types, *shares.networked_types)
    if given.get(label) is None and not shares.cephfs_types:
        return [
            f"Manila's share types are taken to serve NFS. Name those that serve native CephFS "
            f"in label {label.name}, or set it to none."
        ]
    return [
        f"Label {label.name} names {shown(name)}, which gets no storage class: the cluster's "
        f"share types are {', '.join(map(shown, offered))}."
        for name in shares.cephfs_types
        if name not in offered
    ]
