"""The operator's pages on the fleet and on alerts, with a fleet of one."""

import json

import pytest
import yaml

from tests.support import guide
from tests.support.fleet import Fleet

NEW_CALICO, PATCHED = "v3.31.99", "ubuntu-k8s-1.34-patched"


@pytest.fixture(scope="module")
def fleet(module_tenant, tmp_path_factory):
    return Fleet(module_tenant, tmp_path_factory.mktemp("fleet"), 1)


@pytest.fixture
def terminal(fleet, tmp_path):
    """Its commands keep to the fleet's project, and wait for no cluster to stay healthy."""
    with guide.Terminal(fleet.tenant, tmp_path) as opened:
        for command in ("status", "refresh", "rollout", "maintain"):
            opened.replacements[f"magnum-capi {command}"] = f"magnum-capi {fleet.line(command)}"
        opened.replacements |= {"--from k8s-1.34 ": f"--from {fleet.template} ", " --public ": " "}
        yield opened


def test_status_shows_who_lacks_a_fix(fleet):
    first, size = fleet.clusters[0], len(fleet.clusters)
    [old] = set(fleet.versions("calico"))
    assert fleet.run("status", "--behind").out == "No cluster matches.\n"

    fleet.offer({"calico": {"version": NEW_CALICO}})
    wanted = ("--template", fleet.template, "--kubernetes=1.34", f"--addon=calico={old}")
    found = fleet.run("status", "--behind", "--image=ubuntu-k8s-1.34", *wanted, "--format=json")
    assert [each["behind"] for each in found.json] == [{"calico": f"{old} -> {NEW_CALICO}"}] * size
    for other in (f"--addon=calico={NEW_CALICO}", "--kubernetes=1.3", f"--image={PATCHED}"):
        assert fleet.run("status", other, "--format=json").json == []
    table = fleet.run("status", "--wide", "--color=always").out
    [line] = [each for each in table.splitlines() if first.uuid in each]
    for text in (first.user.project_id, "ubuntu-k8s-1.34", f"calico={old}", "\x1b[32mHEALTHY"):
        assert text in line


def test_the_page_on_alerts(fleet, terminal, tmp_path):
    with terminal.reading("operators/alerts"):
        pass
    assert fleet.clusters[0].uuid in (tmp_path / "magnum-capi.prom").read_text()
    assert len(yaml.safe_load((tmp_path / "magnum-capi-rules.yaml").read_text())["groups"]) == 2
    assert json.loads((tmp_path / "magnum-capi-dashboard.json").read_text())["panels"]


def test_the_page_on_the_fleet(fleet, terminal):
    [cluster], nodes = fleet.clusters, fleet.machines()
    fleet.offer({"calico": {"version": NEW_CALICO}})
    with terminal.reading("operators/fleet") as page:
        for text in ("magnum-capi status", "--behind", "--addon", "--image"):
            assert cluster.uuid in page.through(text)
        assert json.loads(page.through("--attention")) == []
        assert "would be replaced" in page.through("diff --all")
        assert "Nothing was written" in page.through("refresh --all")
        assert "Clusters: 1 done." in page.through("--yes")
        assert (fleet.versions("calico"), fleet.machines()) == ([NEW_CALICO], nodes)
        fleet.offer({})
        assert f"calico: {NEW_CALICO} -> " in page.through("--reset")
        assert "replaces 2 nodes" in page.through("magnum-capi rollout")
        assert "Clusters: 1 done." in page.through("--yes")
        assert "There is nothing to do." in page.through("magnum-capi maintain")
    assert "maintain --yes" in (terminal.folder / "magnum-capi-maintain.service").read_text()
    assert cluster.show()["status"] == "UPDATE_COMPLETE"
    assert fleet.machines()[0].isdisjoint(nodes[0])
    assert cluster.uuid in fleet.run("status", f"--image={PATCHED}").out
