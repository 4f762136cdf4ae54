"""Each program that reads a node's user data checks it here, with no node."""

import base64
import functools
import os
import re
import shutil
import subprocess

import jinja2
import pytest

from magnum_capi.manifests import etcd
from magnum_capi.manifests.render import BareRenderer
from magnum_capi.sandbox import binaries
from magnum_capi.sandbox.controllers import pki
from magnum_capi.sandbox.guests import image
from magnum_capi.sandbox.guests.controllers import service_account_keys
from magnum_capi.sandbox.guests.user_data import Bootstrap
from tests.support import user_data
from tests.support.label_effects import EVERY_CLUSTER_FIELD, EVERY_LABEL, EVERY_TEMPLATE_FIELD
from tests.support.planning import plan

NOVA_LIMIT = 65535
UNITS = "/etc/systemd/system/"
TAINTS = ({"key": "batch", "value": "yes", "effect": "NoSchedule"},)


@functools.cache
def secret(name, key):
    """Of the size that Magnum's have: RSA keys, and certificates of under 1,300 bytes."""
    if key == etcd.KEY:
        made = etcd.key_secret(BareRenderer(plan().record.cluster), name, bytes(32))
        return base64.b64decode(made["data"][key])
    if key == "tls.key":
        return service_account_keys().key
    return pki.authority().certificate.ljust(1299, b"#") + b"\n"


@functools.cache
def rendered(everything):
    """By the node's role, as cloud-init has it after filling in its variables."""
    planned = plan()
    if everything:
        labels = EVERY_LABEL | {"keystone_auth_enabled": "true"}
        template = EVERY_TEMPLATE_FIELD | {"network_driver": "cilium"}
        planned = plan(labels, template=template, **EVERY_CLUSTER_FIELD)
        planned = planned.with_group(node_labels={"team": "data"}, node_taints=TAINTS)
    planned = planned.with_client_ca()
    cluster, plane = planned.last("Cluster"), planned.last("KubeadmControlPlane")["spec"]
    cluster["spec"]["controlPlaneEndpoint"] = {"host": "192.0.2.1", "port": 6443}
    specs = plane["kubeadmConfigSpec"], planned.last("KubeadmConfigTemplate")["spec"]["template"]
    master = Bootstrap(cluster, specs[0], plane["version"], secret)
    worker = Bootstrap(cluster, specs[1]["spec"], plane["version"], secret)
    token = "abcdef.0123456789abcdef"
    texts = {
        "first": master.init(),
        "second": master.join(token, control_plane=True),
        "worker": worker.join(token, control_plane=False),
    }
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined)
    return {
        role: environment.from_string(text.partition("\n")[2]).render(
            local_hostname="node-0", instance_id="0123"
        )
        for role, text in texts.items()
    }


EVERY_NODE = pytest.mark.parametrize(
    ("everything", "role"),
    [(False, "first"), (False, "worker"), (True, "first"), (True, "second"), (True, "worker")],
)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    return done.returncode, done.stdout + done.stderr


def offline(*command):
    """In a network namespace with no interface: these programs can look for a cloud."""
    if not shutil.which("unshare") or run(*(prefix := ("unshare", "-rn")), "true")[0]:
        pytest.skip("needs user namespaces")
    return run(*prefix, *command)


def program(name):
    return shutil.which(name) or pytest.skip(f"needs {name}")


def test_cloud_init_accepts_it(pytestconfig, tmp_path):
    cloud_init = pytestconfig.getoption("--cloud-init") or pytest.skip("needs --cloud-init FILE")
    (file := tmp_path / "user-data").write_text(rendered(True)["first"])
    code, output = offline(cloud_init, "schema", "--config-file", file)
    assert code == 0 and "Valid" in output, output


@EVERY_NODE
def test_kubeadm_accepts_its_configuration(tmp_path, everything, role):
    (file := tmp_path / "kubeadm.yaml").write_text(
        user_data.kubeadm_config(rendered(everything)[role])
    )
    code, output = run(binaries.find("kubeadm"), "config", "validate", "--config", file)
    assert code == 0, output


def test_systemd_accepts_the_units(tmp_path):
    found = user_data.files(rendered(True)["first"])
    for name in ("kubelet", "containerd"):
        found[f"{UNITS}{name}.service"] = "[Service]\nExecStart=/bin/true\n"
    units = set()
    for path, text in found.items():
        (file := tmp_path / path.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text.replace("=/usr/local/", f"={tmp_path}/usr/local/"))
        file.chmod(0o755 if text.startswith("#!") else 0o644)
        if path.startswith(UNITS):
            units.add(re.sub(r"\.d/.*", "", path.removeprefix(UNITS)))
    assert {"etcd-defrag.timer", r"dev-disk-by\x2dlabel-etcd.device"} < units
    env = os.environ | {"SYSTEMD_UNIT_PATH": f"{tmp_path}{UNITS}:"}
    code, output = run(program("systemd-analyze"), "verify", "--man=no", *units, env=env, cwd="/")
    # A misspelled key is only a warning. So is much that it says of this machine's own units.
    assert code == 0 and str(tmp_path) not in output, output


def test_shellcheck_accepts_the_scripts_and_commands(tmp_path):
    texts = [path.read_text() for path in image.FILES.rglob("*") if path.is_file()]
    for text in rendered(True).values():
        texts += [*user_data.files(text).values(), user_data.commands(text)]
    scripts = {text for text in texts if text.startswith("#!/bin/")}
    assert len(scripts) > 8
    for number, text in enumerate(scripts):
        (tmp_path / f"{number}.sh").write_text(text)
    code, output = run(program("shellcheck"), "--norc", *tmp_path.iterdir())
    assert code == 0, output


@EVERY_NODE
def test_nova_takes_its_size(everything, role):
    # The real provider indents deeper, which adds about a tenth.
    assert 1.15 * len(base64.b64encode(rendered(everything)[role].encode())) < NOVA_LIMIT
