"""Manila's share types, and who may mount a share."""

from magnum_capi.errors import InvalidInput
from magnum_capi.spec import labels
from magnum_capi.spec.catalog import Services
from magnum_capi.spec.model import ClusterSpec, SharesSpec
from magnum_capi.spec.reading import Labels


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
    )
