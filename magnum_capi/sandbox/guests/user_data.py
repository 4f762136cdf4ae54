"""A server's user data, as Cluster API's kubeadm bootstrap provider would write it.

tests/real/test_user_data.py compares the two. Whatever this cannot translate is an error.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import serialization

from magnum_capi.kinds import Object
from magnum_capi.sandbox.controllers.objects import dig, name, version
from magnum_capi.sandbox.errors import SandboxError

HEADER = "## template: jinja\n#cloud-config\n"
KUBEADM = "kubeadm.k8s.io/v1beta4"
SUCCESS = "/run/cluster-api/bootstrap-success.complete"
UNINITIALIZED = {"key": "node.cluster.x-k8s.io/uninitialized", "effect": "NoSchedule"}
# By the suffix of its Secret's name, where a control plane node keeps each key pair.
KEY_PAIRS = {
    "ca": ("ca.crt", "ca.key"),
    "etcd": ("etcd/ca.crt", "etcd/ca.key"),
    "proxy": ("front-proxy-ca.crt", "front-proxy-ca.key"),
    "sa": ("sa.pub", "sa.key"),
}
KNOWN = {
    *("clusterConfiguration", "initConfiguration", "joinConfiguration"),
    *("files", "users", "bootCommands", "preKubeadmCommands", "postKubeadmCommands"),
}


@dataclass(frozen=True)
class Bootstrap:
    cluster: Object
    spec: Object
    """A KubeadmConfig's."""
    version: str
    secret: Callable[[str, str], bytes | None]
    """Reads one key of a Secret."""

    def init(self) -> str:
        own = {"apiVersion": KUBEADM, "kind": "InitConfiguration"}
        documents = [self._cluster_configuration(), own | self.spec.get("initConfiguration", {})]
        return self._cloud_config("init", "kubeadm.yaml", documents, self._key_files())

    def join(self, token: str, control_plane: bool) -> str:
        found = {
            "apiServerEndpoint": self._endpoint(),
            "token": token,
            "caCertHashes": [_pin(self._read(f"{name(self.cluster)}-ca", "tls.crt"))],
        }
        config: Object = {"apiVersion": KUBEADM, "kind": "JoinConfiguration"}
        config |= {**self.spec.get("joinConfiguration", {}), "discovery": {"bootstrapToken": found}}
        if control_plane:
            config["controlPlane"] = {}
        else:
            node = config.get("nodeRegistration", {})
            config["nodeRegistration"] = node | {"taints": [*node.get("taints", ()), UNINITIALIZED]}
        keys = self._key_files() if control_plane else []
        return self._cloud_config("join", "kubeadm-join-config.yaml", [config], keys)

    def _endpoint(self) -> str:
        return "{host}:{port}".format(**self.cluster["spec"]["controlPlaneEndpoint"])

    def _cluster_configuration(self) -> Object:
        network = self.cluster["spec"]["clusterNetwork"]
        config = {
            "apiVersion": KUBEADM,
            "kind": "ClusterConfiguration",
            **self.spec.get("clusterConfiguration", {}),
            "clusterName": name(self.cluster),
            "controlPlaneEndpoint": self._endpoint(),
            "kubernetesVersion": self.version,
            "networking": {
                "dnsDomain": network["serviceDomain"],
                "podSubnet": ",".join(network["pods"]["cidrBlocks"]),
                "serviceSubnet": ",".join(network["services"]["cidrBlocks"]),
            },
        }
        if days := config.pop("certificateValidityPeriodDays", None):
            config["certificateValidityPeriod"] = f"{days * 24}h0m0s"
        if version(self.version) < (1, 36):
            gates = config.get("featureGates", {})
            config["featureGates"] = {"ControlPlaneKubeletLocalMode": True, **gates}
        return config

    def _key_files(self) -> list[Object]:
        return [
            _file(
                f"/etc/kubernetes/pki/{file}",
                self._read(f"{name(self.cluster)}-{purpose}", key),
                mode,
            )
            for purpose, files in KEY_PAIRS.items()
            for file, key, mode in zip(files, ("tls.crt", "tls.key"), ("0640", "0600"), strict=True)
        ]

    def _cloud_config(
        self, verb: str, file: str, documents: list[Object], keys: list[Object]
    ) -> str:
        if unknown := sorted(self.spec.keys() - KNOWN):
            raise SandboxError(f"The sandbox cannot put {', '.join(unknown)} into user data.")
        path = f"/run/kubeadm/{file}"
        config = {
            "write_files": [
                *keys,
                *map(self._resolved, self.spec.get("files", ())),
                _file(path, yaml.safe_dump_all(documents, width=2**20)),
                _file("/run/cluster-api/placeholder", ""),
            ],
            "bootcmd": self.spec.get("bootCommands"),
            "runcmd": [
                *self.spec.get("preKubeadmCommands", ()),
                f"kubeadm {verb} --config {path} && echo success > {SUCCESS}",
                *self.spec.get("postKubeadmCommands", ()),
            ],
            "users": [
                {key.replace("sshAuthorizedKeys", "ssh_authorized_keys"): user[key] for key in user}
                for user in self.spec.get("users", ())
            ],
        }
        present = {key: value for key, value in config.items() if value}
        return HEADER + yaml.dump(present, Dumper=_Dumper, width=2**20)

    def _resolved(self, file: Object) -> Object:
        if not (source := dig(file, "contentFrom", "secret")):
            return file
        rest = {key: value for key, value in file.items() if key != "contentFrom"}
        return rest | {"content": self._read(source["name"], source["key"])}

    def _read(self, secret: str, key: str) -> str:
        if (content := self.secret(secret, key)) is None:
            raise SandboxError(f"Secret {secret} lacks {key}.")
        return content.decode()


class _Dumper(yaml.SafeDumper):
    """Writes lines as they are: cloud-init fills in Jinja's variables before it reads the YAML."""

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def _file(path: str, content: str, mode: str = "0640") -> Object:
    return {"path": path, "owner": "root:root", "permissions": mode, "content": content}


def _pin(certificate: str) -> str:
    key = x509.load_pem_x509_certificate(certificate.encode()).public_key()
    encoded = key.public_bytes(
        serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    return f"sha256:{hashlib.sha256(encoded).hexdigest()}"
