"""A node's volumes: the script that mounts them, and the services that wait for them."""

import dataclasses
import json
import os
import subprocess
from importlib import resources

import pytest

from magnum_capi.conf import Settings
from magnum_capi.spec import carry_over, names
from magnum_capi.spec.model import Baseline
from magnum_capi.status import outcome
from tests.support.planning import node_files, plan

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


def with_volumes(labels=(), **fields):
    return plan({"etcd_volume_size": "10", **dict(labels)}, docker_volume_size=5, **fields)


def control_plane(planned):
    return planned.last("KubeadmControlPlane")["spec"]["kubeadmConfigSpec"]


def with_cluster(planned, cluster):
    return dataclasses.replace(planned, record=dataclasses.replace(planned.record, cluster=cluster))


def as_released(planned):
    """With the baselines that version 0.2 recorded."""
    worker, cluster = Baseline(block_metadata=True), planned.record.cluster
    plane = dataclasses.replace(worker, dns_budget=True, defragment_etcd=True)
    host = dataclasses.replace(cluster.host, worker_baseline=worker, control_plane_baseline=plane)
    return with_cluster(planned, dataclasses.replace(cluster, host=host))


def test_whatever_uses_a_volume_waits_for_it_without_end():
    planned = with_volumes()
    worker = planned.last("KubeadmConfigTemplate")["spec"]["template"]["spec"]
    for bootstrap, users in (
        (control_plane(planned), {"etcd": "kubelet", "containerd": "containerd"}),
        (worker, {"containerd": "containerd"}),
    ):
        found = {
            path.split("/")[-2]: text.removeprefix("[Unit]\n").strip()
            for path, text in node_files(bootstrap).items()
            if path.endswith("/volume.conf")
        }
        for name, service in users.items():
            assert found.pop(f"{service}.service.d") == f"RequiresMountsFor=/var/lib/{name}"
            device = rf"dev-disk-by\x2dlabel-{name}.device.d"
            assert found.pop(device) == "JobRunningTimeoutSec=infinity"
        assert found == {}


def test_etcds_folder_is_private_once_it_is_mounted():
    commands = control_plane(with_volumes())["preKubeadmCommands"]
    mounted = commands.index("/usr/local/sbin/mount-volume etcd /var/lib/etcd || exit 1")
    assert "chmod 0700 /var/lib/etcd || exit 1" in commands[mounted:]


@pytest.mark.parametrize(
    ("balanced", "cure"), [(True, "upgrade the cluster"), (False, "No upgrade can replace")]
)
def test_a_cluster_whose_nodes_do_not_wait_is_told_a_cure_that_it_can_follow(balanced, cure):
    def said(planned):
        return [n for n in outcome.notices(planned.record, planned.rows) if "at a reboot" in n]

    planned = with_volumes(
        settings=Settings(always_load_balance_api=balanced), master_lb_enabled=False
    )
    plane, workers = said(as_released(planned))
    assert "default-master: If a volume is late at a reboot, etcd" in plane and cure in plane
    assert "default-worker" in workers and "upgrade the cluster" in workers
    assert said(planned) == said(as_released(plan())) == []


def test_a_control_plane_that_cannot_be_replaced_renders_as_it_did():
    """Any difference would have its cluster's upgrades refused."""
    planned = with_volumes(
        {"secrets_encryption_enabled": "false"},  # as in every cluster of 0.2
        settings=Settings(always_load_balance_api=False),
        master_lb_enabled=False,
    )
    upgraded = carry_over.control_plane(as_released(planned).record.cluster, planned.record.cluster)
    bootstrap = control_plane(with_cluster(planned, upgraded))
    assert names.digest([bootstrap["files"], bootstrap["preKubeadmCommands"]]) == "7afb52adf503"
