"""The node script that moves a folder onto a volume, with stand-ins for what needs a disk."""

import json
import os
import subprocess
from importlib import resources

import pytest

SCRIPT = resources.files("magnum_capi.templates").joinpath("mount-volume.sh")
DEVICES = [
    {"type": "nic", "mac": "fa:16:3e:00:00:01"},
    {"type": "disk", "serial": "11111111-2222-3333-4444-555555555555", "tags": ["containerd"]},
    {"type": "disk", "serial": "aaaaaaaa-bbbb-cccc-dddd-eeeeeeeeeeee", "tags": ["etcd"]},
]


def run(tmp_path, disks):
    programs = {
        "cloud-init": f"echo '{json.dumps(DEVICES)}'",
        "lsblk": f"printf '{disks}'",
        "blkid": "exit 2",
        "tee": 'cat >>"$LOG"',
        "umount": 'mv "$1"/* "$DISK"',
        **dict.fromkeys(("udevadm", "mkfs.ext4", "mount"), 'echo "${0##*/} $*" >>"$LOG"'),
    }
    for folder in ("bin", "disk", "data"):
        (tmp_path / folder).mkdir()
    for name, body in programs.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    (tmp_path / "data" / "preloaded").touch()
    env = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "TMPDIR": str(tmp_path)}
    env |= {"LOG": f"{tmp_path}/log", "DISK": f"{tmp_path}/disk"}
    command = ["sh", str(SCRIPT), "etcd", f"{tmp_path}/data"]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    return done, (tmp_path / "log").read_text().splitlines()


@pytest.mark.parametrize(
    "serial", ["aaaaaaaa-bbbb-cccc-d", DEVICES[2]["serial"]], ids=["virtio cuts it", "SCSI"]
)
def test_it_formats_the_tagged_disk_and_keeps_the_folders_content(tmp_path, serial):
    done, log = run(tmp_path, f"/dev/vda\\n/dev/vdb 11111111-2222-3333-4\\n/dev/vdc {serial}\\n")
    assert done.returncode == 0, done.stderr
    assert log[1] == "mkfs.ext4 -q -L etcd /dev/vdc"
    assert log[-2:] == [
        f"LABEL=etcd {tmp_path}/data ext4 defaults,nofail 0 2",
        f"mount {tmp_path}/data",
    ]
    assert (tmp_path / "disk" / "preloaded").exists()


def test_it_formats_nothing_if_the_disk_is_missing(tmp_path):
    done, log = run(tmp_path, "/dev/vda\\n")
    assert (done.returncode, log) == (1, ["udevadm settle"])
    assert "no disk has the serial" in done.stderr
