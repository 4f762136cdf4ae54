"""Manila's share types, their protocols, and who may mount a share."""

from magnum_capi.errors import InvalidInput
from magnum_capi.spec import labels
from magnum_capi.spec.catalog import Services
from magnum_capi.spec.causes import in_any_case
from magnum_capi.spec.labels.reading import Labels, shown
from magnum_capi.spec.model import ClusterSpec, SharesSpec


def resolve(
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


def notices(shares: SharesSpec, given: Labels) -> list[str]:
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
