import dataclasses
import tomllib

import pytest

from magnum_capi.errors import Misconfigured
from tests.support.planning import PERMISSIVE, node_files, plan


def hosts_files(*mirrors, **template):
    planned = plan(
        settings=dataclasses.replace(PERMISSIVE, registry_mirrors=mirrors), template=template
    )
    found = [
        {
            path.removeprefix("/etc/containerd/certs.d/"): tomllib.loads(text)
            for path, text in node_files(bootstrap).items()
            if path.endswith("hosts.toml")
        }
        for bootstrap in (
            planned.last("KubeadmControlPlane")["spec"]["kubeadmConfigSpec"],
            planned.last("KubeadmConfigTemplate")["spec"]["template"]["spec"],
        )
    ]
    assert found[0] == found[1]
    return found[0]


def test_each_registry_gets_its_mirror_as_the_only_server():
    found = hosts_files("Docker.io = https://m.test/v2/hub/", "r.test:5000=http://m.test:81", "")
    assert {path: (each["server"], each["override_path"]) for path, each in found.items()} == {
        "docker.io/hosts.toml": ("https://m.test/v2/hub", True),
        "r.test:5000/hosts.toml": ("http://m.test:81", False),
    }


def test_the_mirror_is_a_host_too_since_containerd_1_ignores_a_file_without_one():
    [only] = hosts_files("docker.io=https://m.test/v2/hub").values()
    settings = {"capabilities": ["pull", "resolve"], "override_path": True}
    assert only["host"] == {"https://m.test/v2/hub": settings}


@pytest.mark.parametrize("line", ["{},{}", "{} , {},"])
def test_mirrors_on_one_line_mean_the_same_as_on_several(line):
    mirrors = ("docker.io=https://m.test/v2/hub", "r.test:5000=http://m.test:81")
    assert hosts_files(line.format(*mirrors)) == hosts_files(*mirrors)


def test_the_templates_insecure_registry_wins():
    [only] = hosts_files("r.test=https://m.test", insecure_registry="r.test").values()
    assert only["server"] == "http://r.test"


@pytest.mark.parametrize(
    "mirrors",
    [
        ["docker.io"],
        ["docker.io=m.test"],
        ["../a=https://m.test"],
        ['a=https://m.test/"'],
        ["a=https://user:hunter2@m.test"],
        ["a=https://m.test,b=https://user:x,hunter2@m.test"],
        ["a=https://m.test", "A=https://n.test"],
    ],
)
def test_a_bad_entry_is_the_operators_fault(mirrors):
    with pytest.raises(Misconfigured) as raised:
        hosts_files(*mirrors)
    assert "registry_mirrors" in raised.value.operator_text
    assert "hunter2" not in raised.value.operator_text
