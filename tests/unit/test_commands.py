"""The commands that work offline, and the pure parts of the others."""

import itertools
import json
from importlib import metadata, resources
from pathlib import Path

import pytest

from magnum_capi import conf, kinds
from magnum_capi.cli import output, shipped
from magnum_capi.cli.checks import controllers, options
from magnum_capi.cli.commands import render
from magnum_capi.cli.main import COMMANDS, main
from magnum_capi.cloud.credentials import Found
from magnum_capi.conf import Settings
from magnum_capi.errors import InvalidInput, Misconfigured
from magnum_capi.fleet import orphans
from magnum_capi.objects import changes
from magnum_capi.objects.changes import Field
from magnum_capi.sandbox import binaries
from magnum_capi.spec import labels
from tests.support.commands import magnum_capi


@pytest.fixture
def run(capsys, tmp_path):
    def command(*args, config=""):
        (path := tmp_path / "magnum.conf").write_text(f"[magnum_capi]\n{config}")
        code = main([*args, "--config-file", str(path)])
        return code, *capsys.readouterr()

    yield command
    conf.CONF([], default_config_files=[], default_config_dirs=[])


def test_a_command_passes_on_no_warning_of_magnums_dependencies():
    done = magnum_capi("render")
    assert (done.returncode, done.stderr) == (0, "")


def test_labels_has_the_sites_defaults_and_limits(run):
    config = "default_labels = max_pods=50\nlabel_limits = max_pods=20..60"
    _, out, _ = run("labels", "--format=json", config=config)
    found = {entry["name"]: entry for entry in json.loads(out)}
    assert found.keys() == {label.name for label in labels.TABLE.labels}
    assert found["max_pods"]["default"] == "50"
    assert found["max_pods"]["allowed"] == "a whole number from 20 to 60"


def test_site_defaults_on_one_line_mean_the_same_as_on_several(run):
    entries = ("max_pods=50", "boot_volume_size=40")
    magnums = "\n[cinder]\ndefault_boot_volume_size = 20"
    joined, apart = (
        run("labels", "--format=json", config=f"default_labels = {glue.join(entries)}{magnums}")
        for glue in (", ", "\ndefault_labels = ")
    )
    assert joined == apart
    defaults = {entry["name"]: entry["default"] for entry in json.loads(joined[1])}
    assert (defaults["max_pods"], defaults["boot_volume_size"]) == ("50", "40")


def test_limits_on_one_line_mean_the_same_as_on_several(run):
    entries = ("max_pods=20..60", "autoscaler_scan_interval=1m..5m")
    joined, apart = (
        run("labels", "--format=json", config=f"label_limits = {glue.join(entries)}")
        for glue in (", ", "\nlabel_limits = ")
    )
    assert joined == apart
    assert "from 20 to 60" in joined[1]
    assert "from 1m to 5m" in joined[1]


def test_an_option_that_a_template_left_empty_is_unset(run):
    assert run("labels", config="default_labels =\nlabel_limits =") == run("labels")


@pytest.mark.parametrize("label", ["availability_zones", "control_plane_availability_zones"])
def test_render_has_whatever_zones_the_labels_name(run, label):
    code, out, err = run("render", "--labels", f"{label}=az1 az2", "--node-count", "2")
    assert (code, "az1" in out, "az2" in out) == (0, True, True), err


def test_labels_by_word(run):
    code, out, _ = run("labels", "ETCD-blockdevice-size")
    assert (code, out.split()[4:8]) == (0, ["etcd_volume_size", "=", "0", "(also"])
    code, out, err = run("labels", "max_node_cuont")
    assert (code, out) == (2, "")
    assert "Did you mean max_node_count?" in err


def test_images_follows_the_config(run, tmp_path):
    (addons := tmp_path / "addons.yaml").write_text("extra: {source: site, version: 1.2.3}")
    config = f"addons_file = {addons}\nautoscaler_image = mirror/ca\nautoscaler_tags = 1.36:own"
    args = ("--kubernetes=1.36", "--network-driver=calico", "--format=json")
    listed = json.loads(run("images", *args, config=config)[1])
    images = {each["image"]: each["under_prefix"] for each in listed["images"]}
    assert images["mirror/ca:own"] is None
    assert images["quay.io/calico/node:v3.32.1"] == "calico/node:v3.32.1"
    assert images["registry.k8s.io/sig-storage/csi-attacher:v4.10.0"] == "csi-attacher:v4.10.0"
    assert not any("cilium" in image for image in images)
    assert "the chart extra 1.2.3" in listed["not_listed"][0]
    upstream = {each["chart"]: each["upstream"] for each in listed["charts"]}
    assert upstream.pop("extra") is None
    assert all(url.startswith("https://") for url in upstream.values())
    assert upstream.keys() == {
        *("cluster-autoscaler", "crd.projectcalico.org.v1", "tigera-operator"),
        *("openstack-cinder-csi", "openstack-cloud-controller-manager"),
        *("metrics-server", "gpu-operator", "traefik", "kube-prometheus-stack"),
        *("openstack-manila-csi", "csi-driver-nfs", "ceph-csi-cephfs", "raw"),
    }


def test_images_does_not_guess_those_of_a_version_that_the_operator_pins(run, tmp_path):
    (addons := tmp_path / "addons.yaml").write_text("calico: {version: v3.31.7}")
    _, out, _ = run("images", config=f"addons_file = {addons}")
    assert "quay.io/calico" not in out
    assert "the chart tigera-operator v3.31.7, which addons_file names" in " ".join(out.split())


def test_images_asks_kubeadm_for_the_control_planes(run):
    _, out, _ = run("images", f"--kubeadm={binaries.find('kubeadm')}", "--format=json")
    listed = json.loads(out)
    found = {
        each["under_prefix"].split(":")[0] for each in listed["images"] if each["under_prefix"]
    }
    assert {"kube-apiserver", "kube-proxy", "etcd", "coredns", "pause"} <= found
    assert listed["not_listed"] == []
    code, _, err = run("images", "--kubeadm=/nonexistent")
    assert (code, "Name the kubeadm of a node image." in err) == (2, True)


def test_images_lists_the_coredns_that_the_driver_sets_in_place_of_kubeadms(run, tmp_path):
    kubeadm, coredns = tmp_path / "kubeadm", "registry.k8s.io/coredns/coredns"
    kubeadm.write_text(f"#!/bin/sh\n[ $1 = version ] && echo v1.31.0 || echo {coredns}:v1.11.1\n")
    kubeadm.chmod(0o755)
    _, out, _ = run("images", f"--kubeadm={kubeadm}", "--kubernetes=1.31")
    [line] = [line for line in out.splitlines() if "coredns" in line]
    assert line.split()[:2] == [f"{coredns}:v1.11.3", "coredns:v1.11.3"]


def test_images_lists_a_chart_once_for_all_its_minors(run):
    [line] = [line for line in run("images")[1].splitlines() if line.startswith("flannel")]
    assert line.split()[2] == "1.31,1.32,1.33,1.34,1.35,1.36"


@pytest.mark.parametrize("name", sorted(COMMANDS.keys() - {"sandbox", "demo"}))
def test_help_explains_the_exit_codes(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([name, "--help"])
    assert "Exit code" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("option", "value", "result", "text"),
    [
        ("default_labels", ["max_pods=many"], "FAILURE", "max_pods cannot be"),
        ("default_labels", ["max_pods=50,max_nodes=5"], "FAILURE", "'max_nodes' is unknown"),
        ("default_labels", ["max_pods"], "FAILURE", "'max_pods' is not name=value"),
        ("default_labels", ["master_lb_floating_ip_enabled=no"], "WARNING", "may be refused"),
        ("label_limits", ["max_pods=9"], "FAILURE", "label_limits"),
        ("addons_file", "/nonexistent", "FAILURE", "addons_file /nonexistent"),
        ("template_dir", "/nonexistent", "FAILURE", "not a folder"),
        ("autoscaler_tolerations", ["a b"], "FAILURE", "autoscaler_tolerations"),
        ("autoscaler_delivery", "resource_set", "FAILURE", "management_cluster is unset"),
        ("machine_pool_template", "/nonexistent", "FAILURE", "machine_pool_template"),
    ],
)
def test_check_parses_what_only_a_cluster_would(option, value, result, text):
    [finding] = options.check(conf.Settings(**{option: value}), files=[])
    assert (finding.code.name, bool(finding.cure)) == (result, True)
    assert text in finding.text


def test_check_renders_the_optional_add_ons_templates(tmp_path):
    (tmp_path / "addons").mkdir()
    (tmp_path / "addons" / "traefik.yaml.j2").write_text("a: {{ missing }}")
    [finding] = options.check(conf.Settings(template_dir=str(tmp_path)), files=[])
    assert "traefik.yaml.j2 cannot be rendered" in finding.text


def test_the_driver_may_read_exactly_the_leases_that_check_reads():
    [role] = shipped.objects("ClusterRole")
    leases = [rule for rule in role["rules"] if rule["resources"] == [kinds.LEASE.plural]]
    [rule] = [each for each in leases if "list" in each["verbs"]]
    assert set(rule["resourceNames"]) == set(controllers.CONTROLLERS)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Zürich 東京", "Zürich 東京"),
        ("\x1b[2J\r\x9b", r"\x1b[2J\r\x9b"),
        ("a\u202eb", r"a\u202eb"),
    ],
)
def test_printable(text, shown):
    assert output.printable(text) == shown


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({"a": [1, 2]}, {"a": [1]}, Field("a[1]", 2, None)),
        ({}, {"m": {"x.io/k": False}}, Field("m[x.io/k]", None, False)),
        ({}, {"url": "http://me:secret@proxy"}, Field("url", None, "http://***@proxy")),
        ({}, {"image": "r/ca:v1@sha256:ab"}, Field("image", None, "r/ca:v1@sha256:ab")),
    ],
)
def test_a_fields_change(before, after, expected):
    assert changes.fields(before, after) == (expected,)


@pytest.mark.parametrize(
    ("kind", "body"),
    [("Secret", {"data": {"key": "hunter2"}}), ("Other", {"files": [{"content": "hunter2"}]})],
)
def test_a_change_shows_no_secret(kind, body):
    before = {"kind": kind, "metadata": {"name": "x"}}
    change = changes.of_object(before, before | body)
    assert str(change) == f"update {kind} x"
    assert "hunter2" not in repr(change)


def test_check_names_each_template_that_is_empty_or_lacks_a_part(tmp_path):
    own = Path(str(resources.files("magnum_capi.templates")))
    optional = ("audit-policy", "autoscaler-values", "autoscaler-deployment", "machine-pool")
    files = [file.name for file in own.glob("*.j2") if not file.name.startswith(optional)]
    assert len(files) > 15
    for number, (file, text) in enumerate(itertools.product(files, ("", "- a list", "kind: X"))):
        (folder := tmp_path / str(number)).mkdir()
        (folder / file).write_text(text)
        settings = Settings(template_dir=str(folder))
        with pytest.raises(Misconfigured) as error:
            render.preview(options._EVERYTHING, 1, settings)
        assert file in error.value.operator_text


def test_the_version(capsys):
    with pytest.raises(SystemExit) as stop:
        main(["--version"])
    wanted = f"magnum-capi {metadata.version('magnum-capi')} (Magnum {metadata.version('magnum')})"
    assert (stop.value.code, capsys.readouterr().out) == (0, f"{wanted}\n")


@pytest.mark.parametrize(
    ("terminal", "refusal", "painted"), [(True, "", True), (True, "1", False), (False, "", False)]
)
def test_colour_is_for_a_terminal_that_wants_it(monkeypatch, terminal, refusal, painted):
    monkeypatch.setattr("sys.stdout.isatty", lambda: terminal)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("NO_COLOR", refusal)
    line = output.painter("auto")("not-failed  UNHEALTHY")
    assert line == ("not-failed  \x1b[31mUNHEALTHY\x1b[0m" if painted else "not-failed  UNHEALTHY")


def test_an_orphan_that_may_be_another_magnums_is_deleted_only_by_name():
    warnings = []
    held = [
        Found("1", "name", "user", "project", cluster, owner)
        for cluster, owner in (("ours", "this Magnum"), ("unsure", None))
    ]

    def chosen(*named):
        found = orphans.Search([], held, {"known"})
        return [each.uuid for each in orphans.chosen(found, named, warnings.append)]

    assert (chosen(), chosen("Unsure,ours")) == (["ours"], ["unsure", "ours"])
    assert "unsure is left out" in warnings[0]
    for named, complaint in (("", "empty UUID"), ("known", "Magnum knows"), ("x", "No orphan")):
        with pytest.raises(InvalidInput, match=complaint):
            chosen(named)
