"""What a server does on its first boot, besides running kubeadm."""

import base64
import json
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from magnum_capi.manifests import etcd
from magnum_capi.manifests.render import Renderer
from magnum_capi.spec import api_server, reserved, versions
from magnum_capi.spec.model import Baseline, GroupSpec, HostSpec, NodeSpec, Volume

SCRIPTS = "/usr/local/sbin"
UNITS = "/etc/systemd/system"
CONTAINERD_CONFIG = "/etc/containerd/config.toml"
MOUNT_SCRIPT = f"{SCRIPTS}/mount-volume"


@dataclass(frozen=True, slots=True)
class Disk:
    name: str
    folder: str
    volume: Volume


@dataclass(frozen=True, slots=True)
class File:
    path: str
    content: str
    permissions: str = "0644"

    @property
    def encoded(self) -> str:
        return base64.b64encode(self.content.encode()).decode()


def disks(node: NodeSpec) -> list[Disk]:
    volumes = {"containerd": node.container_volume, "etcd": node.etcd_volume}
    return [Disk(name, f"/var/lib/{name}", volume) for name, volume in volumes.items() if volume]


def node_setup(renderer: Renderer, group: GroupSpec) -> Any:
    node, host = group.node, renderer.cluster.host
    baseline = host.baseline(group.is_control_plane)
    files = [*_containerd_files(host), *_mirror_files(baseline, host)]
    commands = [f"{MOUNT_SCRIPT} {disk.name} {disk.folder}" for disk in disks(node)]
    if commands:
        files.append(File(MOUNT_SCRIPT, renderer.text("mount-volume.sh"), "0755"))
    if baseline.await_volumes:
        files += [file for disk in disks(node) for file in _await_files(disk)]
        commands += ["chmod 0700 /var/lib/etcd"] if node.etcd_volume else []
    if baseline.image_repository:
        files.append(script(renderer, "pause-image"))
        commands.append(f"{SCRIPTS}/pause-image {baseline.image_repository} {CONTAINERD_CONFIG}")
    if host.proxy_environment or node.container_volume or baseline.image_repository:
        commands = [
            "systemctl stop containerd",
            *commands,
            "systemctl daemon-reload",
            "systemctl start containerd",
        ]
    if baseline.block_metadata:
        files += [script(renderer, "block-metadata"), unit(renderer, "block-metadata.service")]
        commands.append("systemctl enable --now block-metadata.service")
    if baseline.block_envoy:
        drop_in = f"{UNITS}/block-metadata.service.d/envoy.conf"
        files.append(File(drop_in, renderer.text("node/block-envoy.conf")))
    if baseline.dns_budget:
        files.append(script(renderer, "dns-budget"))
    if baseline.defragment_etcd:
        # A control plane that cannot be replaced must go on rendering the script that it has.
        source = "etcd-defrag-crictl" if baseline.defragment_with_crictl else "etcd-defrag"
        files.append(script(renderer, "etcd-defrag", source))
        files += [unit(renderer, f"etcd-defrag.{kind}") for kind in ("service", "timer")]
        commands.append("systemctl enable --now etcd-defrag.timer")
    if group.is_control_plane and renderer.cluster.api_server.audit_log:
        files.append(File(api_server.AUDIT_POLICY, json.dumps(renderer.data("audit-policy"))))
    if group.is_control_plane and renderer.cluster.api_server.keystone:
        files += _keystone_files(renderer)
    if group.is_control_plane and renderer.cluster.etcd.backup_interval:
        files += [unit(renderer, "etcd-backup.service"), unit(renderer, etcd.TIMER)]
        commands.append(f"systemctl enable --now {etcd.TIMER}")
    node_labels = ",".join(f"{key}={value}" for key, value in node.labels)
    setup = renderer.mapping(
        "node-setup",
        "registration",
        group=group,
        files=files,
        # cloud-init goes on after a failure, and the node would join without its disk.
        commands=[f"{command} || exit 1" for command in commands],
        kubelet_arguments=[("node-labels", node_labels), *node.kubelet_arguments],
        # Apart from those, since an operator's own template may have this flag already.
        reserved=reserved.for_system(node.flavor) if baseline.reserve else None,
    )
    # Not through the template, which takes only plain files, and may be the operator's own.
    more = etcd.files(renderer) if group.is_control_plane else []
    return setup | {"files": [*(setup.get("files") or ()), *more]} if more else setup


def after_kubeadm(host: HostSpec) -> list[str]:
    """For the control plane. The node has joined by then, whatever becomes of these."""
    return [f"{SCRIPTS}/dns-budget"] if host.control_plane_baseline.dns_budget else []


def _await_files(disk: Disk) -> list[File]:
    """The volume is mounted with nofail, so that SSH comes up without it. Its user must not.

    A start that fails for a missing mount is never tried again, so the wait has no end.
    """
    service = "kubelet" if disk.name == "etcd" else disk.name
    return [
        File(
            f"{UNITS}/{service}.service.d/volume.conf", f"[Unit]\nRequiresMountsFor={disk.folder}\n"
        ),
        File(
            rf"{UNITS}/dev-disk-by\x2dlabel-{disk.name}.device.d/volume.conf",
            "[Unit]\nJobRunningTimeoutSec=infinity\n",
        ),
    ]


def script(renderer: Renderer, name: str, source: str | None = None) -> File:
    return File(f"{SCRIPTS}/{name}", renderer.text(f"node/{source or name}.sh"), "0755")


def unit(renderer: Renderer, name: str) -> File:
    return File(f"{UNITS}/{name}", renderer.text(f"node/{name}"))


def _keystone_files(renderer: Renderer) -> list[File]:
    paths = {
        "authentication": api_server.AUTHENTICATION,
        "authorization": api_server.AUTHORIZATION,
        "refusal": api_server.REFUSAL,
    }
    minor = versions.minor(renderer.cluster.version)
    found = renderer.mapping("node/keystone", *paths, minor=minor, refusal_path=api_server.REFUSAL)
    return [File(path, json.dumps(found[key])) for key, path in paths.items()]


def _mirror_files(baseline: Baseline, host: HostSpec) -> list[File]:
    files = []
    for registry, url in baseline.registry_mirrors:
        settings = (
            'capabilities = ["pull", "resolve"]\n'
            f"override_path = {json.dumps(urlsplit(url).path.startswith('/v2'))}\n"
        )
        # containerd 1 ignores a file with no host, and falls back from the hosts to the server.
        hosts = f'server = "{url}"\n{settings}\n[host."{url}"]\n{settings}'
        if registry != host.insecure_registry:
            files.append(File(f"/etc/containerd/certs.d/{registry}/hosts.toml", hosts))
    return files


def _containerd_files(host: HostSpec) -> list[File]:
    files = []
    if host.proxy_environment:
        lines = [f'Environment="{name}={value}"' for name, value in host.proxy_environment]
        text = "\n".join(["[Service]", *lines, ""])
        files.append(File(f"{UNITS}/containerd.service.d/proxy.conf", text))
    if registry := host.insecure_registry:
        # As with Docker: TLS unverified, or else plain HTTP.
        hosts = (
            f'server = "http://{registry}"\n\n'
            f'[host."https://{registry}"]\n'
            'capabilities = ["pull", "resolve"]\n'
            "skip_verify = true\n"
        )
        files.append(File(f"/etc/containerd/certs.d/{registry}/hosts.toml", hosts))
    return files
