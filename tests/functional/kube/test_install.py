"""The two commands that prepare a management cluster, against a real one."""

import subprocess

import pytest
import yaml

from magnum_capi import kinds
from magnum_capi.cli import shipped
from magnum_capi.errors import Misconfigured
from magnum_capi.kube.client import Client
from magnum_capi.sandbox import binaries
from magnum_capi.spec.names import SYSTEM_NAMESPACE
from tests.support.forked_command import magnum_capi
from tests.support.operator_config import config_file


def test_the_manifests_follow_the_options_and_kubectl_takes_them(kube, tmp_path):
    pool = tmp_path / "pool.j2"
    pool.write_text(shipped.text("machine-pool-template.sample").replace("Example", "Acme"))
    options = {
        "machine_pool_template": pool,
        "autoscaler_delivery": "resource_set",
        "management_cluster": "default/management",
    }
    assert magnum_capi("manifests").out == shipped.text(shipped.MANAGEMENT)
    printed = magnum_capi("manifests", configs=[config_file(tmp_path, magnum_capi=options)]).out
    assert ("acmemachinepools" in printed, "examplemachinepools" in printed) == (True, False)
    flags = (f"--kubeconfig={kube.admin_kubeconfig}", f"--cache-dir={tmp_path}", "--dry-run=server")
    argv = [binaries.find("kubectl"), "apply", "-f", "-", *flags]
    done = subprocess.run(argv, input=printed, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for role in ("magnum-capi", "magnum-capi-machine-pools", "magnum-capi-resource-set"):
        assert f"clusterrole.rbac.authorization.k8s.io/{role} " in done.stdout


def test_the_kubeconfig_is_private_and_has_the_drivers_rights_alone(kube, tmp_path):
    file, admin = tmp_path / "driver.kubeconfig", f"--kubeconfig={kube.admin_kubeconfig}"
    done = magnum_capi("kubeconfig", file, admin)
    token = yaml.safe_load(file.read_text())["users"][0]["user"]["token"]
    assert (done.code, token in done.out + done.err) == (0, False)
    assert (file.stat().st_mode & 0o777, list(tmp_path.iterdir())) == (0o600, [file])
    driver = Client(str(file), 10)
    assert driver.get(kinds.NAMESPACE, None, SYSTEM_NAMESPACE)
    with pytest.raises(Misconfigured):
        driver.request("GET", "/api/v1/pods")

    assert "Add --force" in magnum_capi("kubeconfig", file, admin).err
    assert magnum_capi("kubeconfig", file, admin, "--force", "--server=https://a.invalid").code == 0
    again = yaml.safe_load(file.read_text())
    assert again["clusters"][0]["cluster"]["server"] == "https://a.invalid"
    assert again["users"][0]["user"]["token"] == token


def test_what_keeps_a_kubeconfig_from_being_written_is_named(kube, tmp_path):
    file, admin, stranger = tmp_path / "out/new", kube.admin_kubeconfig, tmp_path / "stranger"
    file.parent.mkdir()
    document = yaml.safe_load(admin.read_text())
    document["users"][0]["user"]["token"] = "wrong"
    stranger.write_text(yaml.safe_dump(document))
    (broken := tmp_path / "broken").write_text("users: [hunter2")
    for args, code, complaint in (
        ((admin, "--force", "--kubeconfig", admin), 2, "the admin's own kubeconfig"),
        ((tmp_path / "no/folder", "--kubeconfig", admin), 2, "cannot be written"),
        ((file, "--kubeconfig", tmp_path / "none"), 2, "cannot be used"),
        ((file, "--kubeconfig", broken), 2, "is not a kubeconfig"),
        ((file, "--kubeconfig", admin, "--context=other"), 2, "cannot be used"),
        ((file, "--kubeconfig", admin, "--server=a.invalid"), 2, "must start with https://"),
        ((file, "--kubeconfig", stranger), 1, "answered 401"),
    ):
        done = magnum_capi("kubeconfig", *args)
        assert (done.code, complaint in done.err, "hunter2" in done.err) == (code, True, False), (
            done
        )
    assert list(file.parent.iterdir()) == []
