"""What an operator would give a command: a config file, and a kubeconfig of its own."""

import contextlib
import uuid

import yaml

from magnum_capi import kinds
from magnum_capi.spec.names import SYSTEM_NAMESPACE


def config_file(folder, **sections):
    """``sections`` map options to values."""
    path = folder / f"{uuid.uuid4().hex[:8]}.conf"
    path.write_text(
        "".join(
            f"[{section}]\n" + "".join(f"{name} = {value}\n" for name, value in options.items())
            for section, options in sections.items()
        )
    )
    return path


def kubeconfig_with(management, folder, token=None, **cluster):
    """The driver's kubeconfig, with another token or other entries for its cluster."""
    document = yaml.safe_load(management.driver_kubeconfig.read_text())
    document["clusters"][0]["cluster"].update(cluster)
    if token:
        document["users"][0]["user"]["token"] = token
    path = folder / f"{uuid.uuid4().hex[:8]}.kubeconfig"
    path.touch(mode=0o600)
    path.write_text(yaml.safe_dump(document))
    return path


@contextlib.contextmanager
def scratch_account(management, folder, rules=None):
    """Yields its user name and kubeconfig. By default it has the driver's rights."""
    admin, name = management.client(), f"scratch-{uuid.uuid4().hex[:8]}"
    rbac = {"apiVersion": kinds.ROLE.api_version, "metadata": {"name": name}}
    if rules is None:
        rules = driver_rules(management)
    subject = {"kind": "ServiceAccount", "name": name, "namespace": SYSTEM_NAMESPACE}
    objects = [
        {
            "apiVersion": "v1",
            "kind": "ServiceAccount",
            "metadata": {"name": name, "namespace": SYSTEM_NAMESPACE},
        },
        {**rbac, "kind": "ClusterRole", "rules": rules},
        {
            **rbac,
            "kind": "ClusterRoleBinding",
            "roleRef": {"apiGroup": kinds.ROLE.group, "kind": "ClusterRole", "name": name},
            "subjects": [subject],
        },
    ]
    made = [admin.create(obj) for obj in objects]
    try:
        token = admin.token_for(SYSTEM_NAMESPACE, name)
        user = f"system:serviceaccount:{SYSTEM_NAMESPACE}:{name}"
        yield user, kubeconfig_with(management, folder, token)
    finally:
        for obj in made:
            admin.delete(obj)


def driver_rules(management):
    kind = kinds.Kind(kinds.ROLE.api_version, "ClusterRole", namespaced=False)
    return management.client().get(kind, None, "magnum-capi")["rules"]
