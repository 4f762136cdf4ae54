"""Has the API server trust the client CA too. Kubelets, etcd and the front proxy do not."""

import copy

from magnum_capi.kinds import Object
from magnum_capi.manifests import node_setup
from magnum_capi.manifests.node_setup import File
from magnum_capi.manifests.render import Renderer

_ARGUMENT, _CLEANER = "client-ca-file", "forget-client-cas"
# kubeadm mounts this folder into the API server's pod as it is.
_PKI = "/etc/kubernetes/pki"
OWN, BUNDLE = f"{_PKI}/magnum-client-ca.crt", f"{_PKI}/client-cas.crt"


def trusted(renderer: Renderer, control_plane: Object) -> Object:
    """Over whatever an operator's template or another driver gave, which knew nothing of it."""
    if not (client_ca := renderer.cluster.client_ca):
        return control_plane
    config = copy.deepcopy(control_plane["spec"].get("kubeadmConfigSpec", {}))
    api_server = config.setdefault("clusterConfiguration", {}).setdefault("apiServer", {})
    arguments = api_server.get("extraArgs", ())
    others = next((a["value"] for a in arguments if a["name"] == _ARGUMENT), f"{_PKI}/ca.crt")
    api_server["extraArgs"] = [
        *(each for each in arguments if each["name"] != _ARGUMENT),
        {"name": _ARGUMENT, "value": BUNDLE},
    ]
    files = (
        File(OWN, client_ca.certificate),
        node_setup.script(renderer, _CLEANER),
        *(node_setup.unit(renderer, f"{_CLEANER}.{kind}") for kind in ("service", "timer")),
    )
    config.setdefault("files", []).extend(map(_entry, files))
    config.setdefault("preKubeadmCommands", []).extend(
        f"{command} || exit 1"
        for command in (
            f"cat {OWN} {others} > {BUNDLE}",
            f"systemctl enable --now {_CLEANER}.timer",
        )
    )
    return control_plane | {"spec": control_plane["spec"] | {"kubeadmConfigSpec": config}}


def _entry(file: File) -> Object:
    content = {"encoding": "base64", "content": file.encoded}
    return {"path": file.path, "owner": "root:root", "permissions": file.permissions, **content}
