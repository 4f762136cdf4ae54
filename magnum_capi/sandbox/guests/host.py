"""What guests need of this machine."""

import functools
import logging
import os
import platform
import shutil
import subprocess
from pathlib import Path
from typing import IO

import psutil

from magnum_capi.sandbox.errors import SandboxError

LOG = logging.getLogger(__name__)

QEMU = "qemu-system-x86_64"
# Each program, and the Debian package that has it.
PROGRAMS = {
    QEMU: "qemu-system-x86",
    "qemu-img": "qemu-utils",
    "mmdebstrap": "mmdebstrap",
    "mke2fs": "e2fsprogs",
    "ip": "iproute2",
    "ssh": "openssh-client",
    "unshare": "util-linux",
    "nsenter": "util-linux",
}
KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
MEMORY_GIB = 8
KVM_SECONDS = 10


def path() -> str:
    """An ordinary user's PATH may lack these two folders."""
    return os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"])


def run(*argv: str | Path, stdout: IO[bytes] | None = None) -> str:
    done = subprocess.run(
        argv,
        env={**os.environ, "PATH": path()},
        stdin=subprocess.DEVNULL,
        stdout=stdout or subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        check=False,
    )
    if done.returncode:
        command = " ".join(map(str, argv))
        raise SandboxError(f"{command} ended with {done.returncode}:\n{done.stderr[-3000:]}")
    return done.stdout or ""


def check() -> None:
    """Names all that is missing at once, before anything is downloaded."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise SandboxError("Guests need Linux on x86-64.")
    wanted = PROGRAMS | ({"newuidmap": "uidmap"} if os.geteuid() else {})
    packages = {package for name, package in wanted.items() if not shutil.which(name, path=path())}
    if not KEYRING.exists():
        packages.add("debian-archive-keyring")
    lacks = [f"Install: apt-get install {' '.join(sorted(packages))}"] if packages else []
    if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
        lacks.append("Let this user open /dev/net/tun. Its usual mode is 0666.")
    if "util-linux" not in packages:
        try:
            run("unshare", "--user", "--map-root-user", "--net", "true")
        except SandboxError:
            lacks.append("Allow user namespaces: `unshare --user --map-root-user --net` fails.")
    if psutil.virtual_memory().total < MEMORY_GIB * 2**30:
        lacks.append(f"Use a machine with {MEMORY_GIB} GiB of memory or more.")
    if lacks:
        raise SandboxError("\n* ".join(["This machine cannot boot guests yet.", *lacks]))


@functools.cache
def kvm_boots(kernel: Path) -> bool:
    """Some virtual machines have a /dev/kvm that makes guests, but cannot run a stock kernel."""
    # With no disk the kernel panics, which ends QEMU.
    command: list[str | Path] = [QEMU, "-accel", "kvm", "-cpu", "host", "-nodefaults", "-no-reboot"]
    command += ["-display", "none", "-serial", "stdio", "-m", "512", "-kernel", kernel]
    command += ["-append", "console=ttyS0 quiet panic=-1"]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=KVM_SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        return False
    return b"Kernel panic - not syncing: VFS" in done.stdout
