"""Keeps pods from the metadata service on a control plane node that cannot be replaced.

Such a node's user data is fixed, so a DaemonSet sets the rules of ``block-metadata.service``.
"""

import json

from magnum_capi.addons.declaration import mirrored
from magnum_capi.kinds import Object
from magnum_capi.manifests import spares
from magnum_capi.manifests.render import Renderer, without_unset
from magnum_capi.spec import names

COMPONENT = "metadata-block"
_ADDRESS = "169.254.169.254"


def daemon_set(renderer: Renderer, *, envoy: bool) -> str:
    """As the record keeps it. The node has kube-proxy's image already, and that has iptables."""
    cluster = renderer.cluster
    registry = cluster.host.control_plane_baseline.image_repository or cluster.host.image_registry
    rules = [("pods", _rule("FORWARD"))]
    if envoy:
        rules.append(("envoy", _rule("OUTPUT", "--match", "mark", "--mark", "0x800/0x800")))
    tag = cluster.version.replace("+", "_")
    body = renderer.mapping(
        "node/block-metadata-daemon-set",
        *("apiVersion", "kind", "spec"),
        name=names.METADATA_BLOCK,
        rules=rules,
        iptables_image=f"{registry or 'registry.k8s.io'}/kube-proxy:{tag}",
        pause_image=mirrored(spares.IMAGE, cluster.host.image_registry),
    )
    return json.dumps(body)


def objects(renderer: Renderer) -> list[Object]:
    if not (delivered := renderer.cluster.metadata_block):
        return []
    data = {f"{COMPONENT}.json": json.dumps(without_unset([json.loads(delivered)]))}
    return renderer.delivered(names.METADATA_BLOCK, COMPONENT, data)


def _rule(chain: str, *matches: str) -> list[str]:
    return [
        *("iptables", "--wait", "--table", "mangle", "--insert", chain),
        *("--destination", _ADDRESS, "--protocol", "tcp", "--dport", "80", *matches),
        *("--jump", "DROP"),
    ]
