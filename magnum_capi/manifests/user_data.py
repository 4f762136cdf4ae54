"""Whether Nova will take the user data that the kubeadm bootstrap provider makes for a group."""

import json
import math

import yaml

from magnum_capi import kinds
from magnum_capi.errors import InvalidInput
from magnum_capi.kinds import Object
from magnum_capi.manifests import group as manifests
from magnum_capi.manifests.render import Renderer
from magnum_capi.spec.model import GroupSpec

# Nova takes 65,535 characters of base64, and CAPO does not compress.
LIMIT = 65535 // 4 * 3
# What the provider adds: kubeadm's command, the cluster's addresses, a token and a placeholder.
_FRAME = 1500
_AROUND_A_FILE = 100
_FROM_A_SECRET = 260
_INDENT = 6
# The service accounts' key pair is the provider's own, with 2,048 bits.
_SERVICE_ACCOUNT_KEYS = 2600
_AUTHORITIES = 3


def check(renderer: Renderer, group: GroupSpec, key_bits: int) -> None:
    """``key_bits`` is the length of Magnum's RSA keys, which an older cluster's CAs have."""
    grown = group.is_control_plane and renderer.cluster.client_ca
    if group.pool or (group.origin and not grown):
        return  # A pool's provider need not be Nova, and Nova has taken an adopted group's.
    if group.is_control_plane:
        config = manifests.scalable(renderer, group, 1)["spec"].get("kubeadmConfigSpec", {})
        found = size(config, key_bits)
        own = "API server settings, node labels"
    else:
        template = manifests.template(renderer, group, kinds.BOOTSTRAP_TEMPLATE)
        found, own = size(template["spec"].get("template", {}).get("spec", {})), "node labels"
    if found > LIMIT:
        raise InvalidInput(
            f"The nodes of group {group.name} would get about {found} bytes of user data, and Nova "
            f"takes {LIMIT}. Use fewer or shorter {own}, taints or no_proxy entries. If you have "
            "few, ask the operator, whose mirrors, certificates and templates count too."
        )


def size(config: Object, key_bits: int = 0) -> int:
    """In bytes, and a little more than the truth. Only a control plane has ``key_bits``."""
    # The first control plane node's is the longest, and it does not join.
    unused = ("files", "joinConfiguration") if key_bits else ("files",)
    rest = {key: value for key, value in config.items() if key not in unused}
    # Through JSON, since YAML would write what two places share only once.
    found = _FRAME + _indented(yaml.safe_dump(json.loads(json.dumps(rest)), allow_unicode=True))
    for file in config.get("files", ()):
        found += _AROUND_A_FILE + len(file["path"]) + _indented(file.get("content", ""))
        found += _FROM_A_SECRET if "contentFrom" in file else 0
    if key_bits:
        # A certificate and its key in PEM, with the longest name that Magnum puts there.
        found += _AUTHORITIES * (1100 + math.ceil(1.22 * key_bits)) + _SERVICE_ACCOUNT_KEYS
    return found


def _indented(text: str) -> int:
    return len(text.encode()) + _INDENT * (text.count("\n") + 1)
