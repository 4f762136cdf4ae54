"""What the sandbox makes of its input before it starts anything."""

import copy
import sys

import pytest
import yaml

from magnum_capi.cli.main import main
from magnum_capi.errors import InvalidInput
from magnum_capi.sandbox import crds

CLUSTERS = "clusters.cluster.x-k8s.io"


def folder_with(tmp_path, **versions_of_clusters):
    """All the CRDs but ORC's. Each keyword is a version of Cluster, and says if it is served."""
    definitions = {crd["metadata"]["name"]: crd for crd in crds.permissive()}
    del definitions["images.openstack.k-orc.cloud"]
    spec = definitions[CLUSTERS]["spec"]
    spec["conversion"] = {"strategy": "Webhook"}
    spec["versions"] = [
        {**copy.deepcopy(spec["versions"][0]), "name": name, "served": served, "storage": not index}
        for index, (name, served) in enumerate(versions_of_clusters.items())
    ]
    (tmp_path / "all.yaml").write_text(yaml.safe_dump_all([None, *definitions.values()]))
    return tmp_path


def test_a_crd_is_cut_to_the_version_that_the_driver_uses(tmp_path):
    loaded = crds.load(folder_with(tmp_path, v1=True, v1beta2=True))
    specs = {crd["metadata"]["name"]: crd["spec"] for crd in loaded}
    assert [(v["name"], v["storage"]) for v in specs[CLUSTERS]["versions"]] == [("v1beta2", True)]
    assert specs[CLUSTERS]["conversion"] == {"strategy": "None"}
    assert "images.openstack.k-orc.cloud" in specs


def test_a_crd_must_serve_that_version(tmp_path):
    with pytest.raises(InvalidInput, match=f"{CLUSTERS} does not serve v1beta2"):
        crds.load(folder_with(tmp_path, v1=True, v1beta2=False))


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--crds", "missing"], "missing does not exist"),
        (["--crds", "."], "has no CRD for clusterresourcesetbindings"),
        (["--set", "debug=true"], "not of the form section.option"),
        (["--set", "a.b=1\n[c]"], "must be one line"),
        (["--dir", "100%"], "may not contain '%'"),
    ],
)
def test_bad_input_is_named(tmp_path, monkeypatch, capsys, arguments, complaint):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    assert main(["sandbox", "up", "--dir", "sandbox", *arguments]) == 2
    assert complaint in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("command", [["demo"], ["sandbox", "up", "--dir", "unused"]])
def test_a_missing_extra_is_named_with_its_cure(monkeypatch, capsys, command):
    monkeypatch.setitem(sys.modules, "keystone", None)
    assert main(command) == 1
    assert 'pip install ".[sandbox]"' in capsys.readouterr().err
