"""The user data that the sandbox gives its guests, beside that of the real bootstrap provider."""

import base64

import yaml

from magnum_capi import kinds
from magnum_capi.manifests.user_data import size
from magnum_capi.sandbox.controllers.objects import CONTROL_PLANE, dig, labels, name
from magnum_capi.sandbox.guests.user_data import Bootstrap
from tests.support import user_data
from tests.support.projects import new_tenant
from tests.support.real_cluster import PATIENCE

LABELS = {
    "etcd_volume_size": "2",
    "audit_log_enabled": "true",
    "api_server_cert_sans": "api.example",
}
# This sandbox declares etcd external. The provider then hands out a client certificate for it, and
# gives its CA's key no path.
ETCD_KEYS = ("/etcd/ca.key", "/apiserver-etcd-client.crt", "/apiserver-etcd-client.key")


def pruned(data):
    """Without what Go writes for unset fields."""
    if isinstance(data, list):
        return [pruned(each) for each in data]
    if isinstance(data, dict):
        found = {key: pruned(value) for key, value in data.items()}
        return {
            key: value
            for key, value in found.items()
            if value not in ({}, None) or key == "controlPlane"
        }
    return data


def meaning(text):
    config, contents = yaml.safe_load(text), user_data.files(text)
    files = {
        file["path"]: (file["owner"], file["permissions"], contents[file["path"]].strip())
        for file in config.pop("write_files")
        if file["path"] and not file["path"].endswith(ETCD_KEYS)
    }
    # What Cluster API's own files under /run hold is compared as data, or not at all.
    files |= {path: file[:2] for path, file in files.items() if path.startswith("/run/")}
    return {
        **config,
        "header": text.splitlines()[:2],
        "files": files,
        "runcmd": [command.split() for command in config["runcmd"]],
        "kubeadm": pruned([*filter(None, yaml.safe_load_all(user_data.kubeadm_config(text)))]),
    }


def test_both_say_the_same_to_each_kind_of_node(sandbox):
    with new_tenant(sandbox) as tenant:
        template = tenant.create_template(docker_volume_size=5, https_proxy="http://proxy.example")
        cluster = tenant.create_cluster(
            template, labels=LABELS, keypair="default", master_count=3, master_lb_enabled=True
        )
        cluster.wait_for("CREATE_COMPLETE", timeout=PATIENCE)

        def secret(title, key):
            encoded = dig(cluster.kube.get(kinds.SECRET, cluster.namespace, title), "data", key)
            return base64.b64decode(encoded or "")

        [owner], [plane] = cluster.objects(kinds.CLUSTER), cluster.objects(kinds.CONTROL_PLANE)
        [template], seen = cluster.objects(kinds.BOOTSTRAP_TEMPLATE), set()
        for machine in cluster.objects(kinds.MACHINE):
            is_control_plane = CONTROL_PLANE in labels(machine)
            spec = template["spec"]["template"]["spec"]
            spec = plane["spec"]["kubeadmConfigSpec"] if is_control_plane else spec
            ours = Bootstrap(owner, spec, machine["spec"]["version"], secret)
            real = secret(name(machine), "value")
            assert len(real) <= size(spec, 2048 if is_control_plane else 0)
            theirs = meaning(real.decode())
            token = dig(theirs["kubeadm"][0], "discovery", "bootstrapToken", "token")
            assert meaning(ours.join(token, is_control_plane) if token else ours.init()) == theirs
            seen.add((is_control_plane, bool(token)))
        assert seen == {(True, False), (True, True), (False, True)}
