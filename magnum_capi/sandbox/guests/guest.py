"""One QEMU guest. Its state is in a folder, so any process can log in to it or take its disks."""

import datetime
import json
import os
import shutil
import subprocess
import uuid
from dataclasses import dataclass
from ipaddress import IPv4Interface
from pathlib import Path

from magnum_capi.kinds import Object
from magnum_capi.sandbox.guests import host, image
from magnum_capi.sandbox.guests.subnet import Subnet
from magnum_capi.sandbox.processes import Processes

# Guest time follows the instructions that have run, so however slow the emulation is, no timeout
# in the guest needs raising. A busy guest's clock falls behind.
EMULATION = "-accel tcg,thread=single -icount shift=0,sleep=on -cpu Westmere,+rdrand"
KVM = "-accel kvm -cpu host"
KERNEL_ARGUMENTS = "root=/dev/nvme0n1 rw console=ttyS0 quiet mitigations=off net.ifnames=0"
# Both CPUs are emulated by one thread, so using the second would only add work.
ONE_CPU = "isolcpus=1"
MEMORY_MIB = 4096
SSH = (
    "ssh -q -F none -oBatchMode=yes -oIdentityAgent=none -oConnectTimeout=300"
    " -oStrictHostKeyChecking=no -oUserKnownHostsFile=/dev/null"
)


@dataclass(frozen=True)
class Server:
    """What Nova would be asked for."""

    id: str
    version: str
    user_data: str
    volumes: dict[str, int]
    """The GiB of each, by its tag."""


class Guest:
    def __init__(self, sandbox: Path, name: str) -> None:
        self.name = name
        self.folder = sandbox / "controllers" / "guests" / name
        self._processes, self._process = Processes(sandbox), f"guest-{name}"
        self.console = self._processes.log(self._process)

    @property
    def address(self) -> str:
        data = json.loads((self.folder / "drive/openstack/latest/network_data.json").read_text())
        return str(data["networks"][0]["ip_address"])

    def start(self, server: Server, subnet: Subnet, clock: datetime.datetime) -> None:
        built = image.build(".".join(server.version.lstrip("v").split(".")[:2]))
        tap, address = subnet.add_port()
        mac = "fa:16:3e:" + address.packed[1:].hex(":")
        self.folder.mkdir(parents=True)
        self._write_config_drive(server, mac, address)
        create = ("qemu-img", "create", "-q", "-f", "qcow2")
        host.run(*create, "-F", "raw", "-b", built.disk, self.folder / "root.qcow2")
        os.mkfifo(self.folder / "monitor.in")
        (self.folder / "monitor.out").touch()
        kvm = host.kvm_boots(built.kernel)
        variables = (*image.GO_SETTINGS, f"KUBERNETES_VERSION={server.version}")
        kernel = [KERNEL_ARGUMENTS, *(f"systemd.setenv={each}" for each in variables)]
        options = [
            KVM if kvm else EMULATION,
            f"-smp 2 -m {MEMORY_MIB} -nodefaults -display none -serial stdio -monitor pipe:monitor",
            f"-rtc clock=vm,base={clock:%Y-%m-%dT%H:%M:%S} -device virtio-rng-pci",
            f"-netdev tap,id=port,ifname={tap},script=no,downscript=no",
            f"-device virtio-net-pci,netdev=port,mac={mac},romfile=",
            # The kernel has a built-in driver for NVMe, and so needs no initrd.
            f"-blockdev {_disk('root')} -device nvme,drive=root,serial=root",
            "-blockdev vvfat,node-name=config,dir=drive,label=config-2,read-only=on",
            "-device virtio-blk-pci,drive=config",
        ]
        for tag, size in server.volumes.items():
            host.run(*create, self.folder / f"{tag}.qcow2", f"{size}G")
            options.append(f"-blockdev {_disk(tag)} -device {self._device(tag)}")
        command = subnet.command(
            *("env", f"--chdir={self.folder}", host.QEMU, *" ".join(options).split()),
            *("-kernel", built.kernel, "-append", " ".join(kernel + ([] if kvm else [ONE_CPU]))),
        )
        self._processes.start(self._process, command)

    def runs(self) -> bool:
        return self._processes.pid(self._process) is not None

    def destroy(self) -> None:
        self._processes.stop(self._process)
        shutil.rmtree(self.folder, ignore_errors=True)

    def reset(self, *without: str) -> None:
        """As after a power cut. The volumes with these tags stay away until they are attached."""
        self._monitor("stop", *(f"device_del {tag}" for tag in without), "system_reset", "cont")

    def attach(self, tag: str) -> None:
        self._monitor(f"device_add {self._device(tag)}")

    def beside(self, *argv: str | Path) -> list[str | Path]:
        """The command that runs this one on the guest's router."""
        target = f"--target={self._processes.pid(self._process)}"
        return ["nsenter", target, "--user", "--net", "--preserve-credentials", *argv]

    def ssh(self, user: str, key: Path, script: str) -> subprocess.CompletedProcess[str]:
        """Runs the script as root."""
        ssh = [*SSH.split(), f"-i{key}", f"{user}@{self.address}", "sudo sh -es"]
        command = self.beside(*ssh)
        return subprocess.run(command, input=script, capture_output=True, text=True, check=False)

    def _monitor(self, *commands: str) -> None:
        (self.folder / "monitor.in").write_text("".join(f"{each}\n" for each in commands))

    def _volume_id(self, tag: str) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_DNS, f"{tag}.{self.name}"))

    def _device(self, tag: str) -> str:
        return f"virtio-blk-pci,id={tag},drive={tag},serial={self._volume_id(tag)}"

    def _write_config_drive(self, server: Server, mac: str, address: IPv4Interface) -> None:
        metadata = {
            "uuid": server.id,
            "name": self.name,
            "hostname": f"{self.name}.novalocal",
            "devices": [
                {"type": "disk", "bus": "pci", "serial": self._volume_id(tag), "tags": [tag]}
                for tag in server.volumes
            ],
        }
        route = {"network": "0.0.0.0", "netmask": "0.0.0.0", "gateway": str(address.network[1])}
        fixed = {"ip_address": str(address.ip), "netmask": str(address.netmask), "routes": [route]}
        network: Object = {
            "links": [{"id": "port", "type": "phy", "ethernet_mac_address": mac}],
            "networks": [{"id": "subnet", "type": "ipv4", "link": "port", **fixed}],
        }
        folder = self.folder / "drive/openstack/latest"
        folder.mkdir(parents=True)
        (folder / "meta_data.json").write_text(json.dumps(metadata))
        (folder / "network_data.json").write_text(json.dumps(network))
        (folder / "user_data").write_text(server.user_data)


def _disk(node: str) -> str:
    return f"qcow2,node-name={node},cache.no-flush=on,file.driver=file,file.filename={node}.qcow2"
