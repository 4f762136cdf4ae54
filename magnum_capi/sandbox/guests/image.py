"""Builds the guests' node image, from Debian's packages and conda-forge's Kubernetes."""

import hashlib
import io
import json
import logging
import shutil
import tarfile
from dataclasses import dataclass
from pathlib import Path

from magnum_capi.sandbox import binaries, cache
from magnum_capi.sandbox.guests import host
from magnum_capi.spec.names import digest

LOG = logging.getLogger(__name__)

SUITE = "trixie"
PACKAGES = (
    *("linux-image-cloud-amd64", "systemd-sysv", "udev", "dbus", "kmod", "e2fsprogs"),
    *("cloud-init", "openssh-server", "sudo", "iproute2", "iptables", "nftables", "conntrack"),
    *("containerd", "runc", "containernetworking-plugins", "catatonit", "busybox"),
    *("etcd-server", "etcd-client"),
)
# Copied over the packages' files.
FILES = Path(__file__).with_name("root")
PROGRAMS = (
    *("kubeadm", "kubelet", "kubectl", "kube-proxy"),
    *("kube-apiserver", "kube-controller-manager", "kube-scheduler"),
)
# By the name of each container image, after ``sandbox.invalid/``.
ENTRY_POINTS = {"pause": ["/pause", "-P"], "coredns": ["start-coredns"], "node": []}
# Memory is cheap here, and CPU time is not.
GO_SETTINGS = ("GOGC=400", "GOMAXPROCS=1")
SIZE = "20G"


@dataclass(frozen=True)
class Image:
    kernel: Path
    disk: Path


def build(minor: str) -> Image:
    """For a Kubernetes version such as 1.34. It is built again only when its recipe changes."""
    recipe = [path.read_text() for path in (Path(__file__), *_files())]
    folder = cache.entry(f"node-{minor}-{digest(recipe)}", lambda path: _assemble(path, minor))
    return Image(folder / "vmlinuz", folder / "disk.raw")


def _files() -> list[Path]:
    return sorted(path for path in FILES.rglob("*") if path.is_file())


def _debian(folder: Path) -> None:
    LOG.info("Installing Debian %s into %s (once, some minutes)", SUITE, folder)
    folder.mkdir()
    # The kernel is booted directly, and finds its disk without an initrd.
    no_initrd = (
        'chroot "$1" dpkg-divert --quiet --no-rename /usr/sbin/update-initramfs'
        ' && ln -s /bin/true "$1/usr/sbin/update-initramfs"'
    )
    with (folder / "root.tar").open("wb") as archive:
        host.run(
            *("mmdebstrap", "--variant=apt", f"--include={','.join(PACKAGES)}"),
            *(f"--essential-hook={no_initrd}", "--dpkgopt=path-exclude=/usr/share/doc/*"),
            *(SUITE, "-", "http://deb.debian.org/debian"),
            stdout=archive,
        )


def _assemble(folder: Path, minor: str) -> None:
    debian = cache.entry(f"debian-{SUITE}-{digest(PACKAGES)}", _debian)
    parts = [f"kubernetes-{part} {minor}.*" for part in ("server", "node", "client")]
    programs = binaries.fetch(f"node-programs-{minor}", [*parts, "coredns"]) / "bin"
    LOG.info("Assembling the node image for Kubernetes %s in %s (once)", minor, folder)
    root = folder / "root"
    root.mkdir(parents=True)
    unpack = ("--no-same-owner", "--same-permissions", "--exclude=./dev/*")
    host.run("tar", "--extract", *unpack, "--file", debian / "root.tar", "--directory", root)
    for program in (*PROGRAMS, "coredns"):
        shutil.copy(programs / program, root / "usr/local/bin")
    for path in _files():
        target = root / path.relative_to(FILES)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        target.write_text(text := path.read_text())
        target.chmod(0o755 if text.startswith("#!") else 0o644)
    _write_containers(root)
    for key in root.glob("etc/ssh/ssh_host_*"):
        key.unlink()
    shutil.copy(next(root.glob("boot/vmlinuz-*")), folder / "vmlinuz")
    # In a user namespace, this user's files are root's.
    as_root = ("unshare", "--user", "--map-root-user")
    host.run(*as_root, "chroot", root, "/usr/local/sbin/sandbox-prepare")
    host.run(*as_root, "mke2fs", "-q", "-t", "ext4", "-d", root, folder / "disk.raw", SIZE)
    shutil.rmtree(root)


def _write_containers(root: Path) -> None:
    """An archive for ``ctr images import``.

    Importing Kubernetes' programs would take an emulated guest many minutes. So the images hold
    little but links, and containerd gives each container the node's /usr.
    """
    layer = _archive({"pause": (root / "usr/bin/catatonit").read_bytes()}, links=True)
    content = {"layer.tar": layer}
    for name, entry_point in ENTRY_POINTS.items():
        config = {
            "architecture": "amd64",
            "os": "linux",
            "config": {
                "Entrypoint": entry_point,
                "Env": ["PATH=/usr/local/bin:/usr/sbin:/usr/bin", *GO_SETTINGS],
            },
            "rootfs": {
                "type": "layers",
                "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"],
            },
        }
        content[f"{name}.json"] = json.dumps(config).encode()
    manifest = [
        {"Config": f"{n}.json", "RepoTags": [f"sandbox.invalid/{n}:1"], "Layers": ["layer.tar"]}
        for n in ENTRY_POINTS
    ]
    content["manifest.json"] = json.dumps(manifest).encode()
    (root / "usr/local/share/containers.tar").write_bytes(_archive(content))


def _archive(content: dict[str, bytes], links: bool = False) -> bytes:
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, data in content.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(data), 0o755
            archive.addfile(member, io.BytesIO(data))
        for name in ("bin", "sbin", "lib", "lib64") if links else ():
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE, f"usr/{name}"
            archive.addfile(member)
    return buffer.getvalue()
