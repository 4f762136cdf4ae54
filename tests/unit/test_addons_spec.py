"""Which add-ons a cluster gets, and how the operator's file changes that."""

import dataclasses
import itertools
import re
from importlib import resources

import pytest
import yaml

from magnum_capi.addons.table import BUILT_IN
from magnum_capi.errors import InvalidInput, Misconfigured
from magnum_capi.spec import addons, versions
from magnum_capi.spec.addons import addons_file
from magnum_capi.spec.model import HostSpec
from tests.support.addons import BALANCERS, NETWORK, cluster, values

ETC = resources.files("magnum_capi.etc")
SAMPLE = ETC / "addons.yaml.sample"


@pytest.fixture
def written(tmp_path):
    def write(content):
        path = tmp_path / "addons.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def by_name(spec):
    return {addon.name: addon for addon in spec.addons}


@pytest.mark.parametrize("driver", addons.NETWORK_DRIVERS)
def test_a_cluster_gets_its_cni_the_cloud_controller_and_storage_if_wanted(driver):
    assert list(by_name(cluster(driver))) == [driver, "cloud-controller", "cinder-csi"]
    assert list(by_name(cluster(driver, storage=None))) == [driver, "cloud-controller"]


@pytest.mark.parametrize(
    ("minor", "known"), [(30, 31), *((m, m) for m in versions.SUPPORTED_MINORS), (40, 36)]
)
def test_openstack_charts_follow_the_nearest_known_minor(minor, known):
    found = by_name(cluster(minor=minor))
    assert found["cloud-controller"].version.startswith(f"2.{known}.")
    assert found["cinder-csi"].version.startswith(f"2.{max(known, 34)}.")


@pytest.mark.parametrize("name", ["cinder-csi", "manila-csi"])
def test_every_csi_plug_in_finds_its_service_under_any_of_its_catalog_types(name):
    """The driver accepts block-storage and shared-file-system, as the plug-ins do from 1.34 on."""
    tags = BUILT_IN[name].images[f"registry.k8s.io/provider-os/{name}-plugin"]
    assert min(versions.minor(tags[minor]) for minor in versions.SUPPORTED_MINORS) >= 34


@pytest.mark.parametrize("name", BUILT_IN)
def test_an_upgrade_neither_skips_nor_lowers_a_charts_minor(name):
    table = BUILT_IN[name].versions
    assert list(table) == list(versions.SUPPORTED_MINORS)
    minors = map(versions.minor, table.values())
    assert {later - earlier for earlier, later in itertools.pairwise(minors)} <= {0, 1}


def test_management_yaml_has_every_source():
    objects = yaml.safe_load_all((ETC / "management.yaml").read_text())
    sources = {obj["metadata"]["name"] for obj in objects if obj["kind"] == "HelmRepository"}
    assert {chart.source.name for chart in BUILT_IN.values()} <= sources


def test_calico_gets_its_crds_from_3_32_on(written):
    assert "calico-crds" not in by_name(cluster(minor=35))
    assert "calico-crds" in by_name(cluster(minor=36))
    file = written("calico: {version: v3.33.0, source: site, values: {a: 1}}")
    crds = by_name(cluster(file=file))["calico-crds"]
    assert (crds.chart, crds.version) == ("crd.projectcalico.org.v1", "v3.33.0")
    assert (crds.source, crds.operator_values) == ("site", "{}")


@pytest.mark.parametrize("text", ["a\nb: c", 'a"', "{{ .Values }}", "[::1]:5000", "a #b", "a:"])
def test_text_that_a_chart_would_not_quote_is_refused(text):
    cases = {
        "container_infra_prefix": {"host": HostSpec("ubuntu", image_registry=text)},
        "dns_cluster_domain": {"network": dataclasses.replace(NETWORK, dns_domain=text)},
        "octavia_provider": {
            "service_load_balancers": dataclasses.replace(BALANCERS, provider=text)
        },
    }
    for label, changes in cases.items():
        with pytest.raises(InvalidInput, match=label):
            cluster(**changes)


def test_the_sample_overrides_and_adds():
    spec = cluster(minor=35, file=SAMPLE)
    calico, own = by_name(spec)["calico"], by_name(spec)["node-problem-detector"]
    assert (calico.source, calico.version) == ("site-charts", "v3.31.7")
    assert (own.chart, own.version, own.namespace) == (
        "node-problem-detector",
        "2.3.22",
        "kube-system",
    )
    balancer = values(spec)["cloud-controller"]["cloudConfig"]["loadBalancer"]
    assert (balancer["max-shared-lb"], balancer["floating-network-id"]) == (1, "public-id")
    assert "calico" not in by_name(cluster("cilium", file=SAMPLE))


@pytest.mark.parametrize(
    ("entry", "minor", "version"),
    [
        ("{version: 9.0.0}", 34, "9.0.0"),
        ("{version: 9.0.0, versions: {1.34: 8.0.0}}", 34, "8.0.0"),
        ("{version: 9.0.0, versions: {1.34: 8.0.0}}", 35, "9.0.0"),
        ("{versions: {v1.34: 8.0.0}}", 35, "2.35.0"),
        ("{versions: {1.40: 8.0.0}}", 41, "8.0.0"),
        ("", 35, "2.35.0"),
    ],
)
def test_the_most_specific_version_wins(written, entry, minor, version):
    spec = cluster(minor=minor, file=written(f"cinder-csi: {entry}"))
    assert by_name(spec)["cinder-csi"].version == version


def test_operator_values_replace_lists_and_keep_nulls_dates_and_keys(written):
    file = written(
        "cloud-controller:\n  values:\n"
        "    {tolerations: [], dnsPolicy: null, since: 2026-01-02, ports: {53: dns, on: 1}}"
    )
    found = values(cluster(file=file))["cloud-controller"]
    assert (found["tolerations"], found["dnsPolicy"]) == ([], None)
    assert (found["since"], found["ports"]) == ("2026-01-02", {"53": "dns", "on": 1})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(written, encoding):
    file = written(SAMPLE.read_text().replace("\n", "\r\n").encode(encoding))
    assert addons_file.read(str(file)) == addons_file.read(str(SAMPLE))


def test_an_empty_file_changes_nothing(written):
    assert cluster(file=written("# nothing yet\n")) == cluster()


ALIAS_BOMB = "cilium:\n values:\n  a0: &a0 [x]\n" + "".join(
    f"  a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        ("- calico", "the file is not a mapping"),
        ("calico: v3.31.0", "calico is not a mapping"),
        ("calico:\n\tversion: 1", "line 2 is not valid YAML"),
        ("calico: {}\n---\ncilium: {}", "line 2 is not valid YAML"),
        (b"# caf\xe9\n", "Save it as UTF-8"),
        ("calico: {}\ncalico: {}", "line 2 repeats the key 'calico'"),
        ("calcio: {version: 1.0.0}", "needs a source and a version. Did you mean calico?"),
        ("Calico: {}", "cannot name a release.*Did you mean calico?"),
        ("cluster-autoscaler: {source: a, version: 1.0.0}", "Choose another name"),
        ("calico: {value: {}}", "calico.value is unknown.*Did you mean values?"),
        ("calico: {version: 3.31}", "calico.version is not valid.*exact"),
        ("calico: {version: '>=3.31.0'}", "calico.version is not valid.*exact"),
        ("calico: {source: 'https://example.org'}", "calico.source.*not a URL"),
        ("calico: {namespace: Net}", "calico.namespace is not valid"),
        ("calico: {versions: {1.34.2: v3.31.0}}", "calico.versions has the key '1.34.2'"),
        ("calico: {versions: {1.34: latest}}", "calico.versions.1.34 is not valid"),
        ("calico: {versions: {1.34: 1.0.0, v1.34: 2.0.0}}", "calico.versions names 1.34 twice"),
        ("calico: {optional: true}", "Remove calico.optional"),
        ("a: {source: b, version: 1.0.0, optional: 'yes'}", "a.optional is not valid"),
        ("calico: {values: [a]}", "calico.values is not a mapping"),
        ("calico: {values: {a: .inf}}", "calico.values cannot be written as JSON"),
        ("calico: {values: &a {b: *a}}", "calico.values cannot be written as JSON"),
        ("calico: {values: {a: !!int x}}", "malformed value"),
        pytest.param(ALIAS_BOMB, "cilium.values takes all values past", id="aliases"),
    ],
)
def test_a_fault_names_the_file_and_the_key_to_the_operator_only(written, content, fault):
    file = written(content)
    with pytest.raises(Misconfigured) as raised:
        cluster(file=file)
    assert str(file) not in raised.value.tenant_text
    assert f"addons_file {file}: " in raised.value.operator_text
    assert re.search(fault, raised.value.operator_text)


def test_a_missing_file_is_a_fault(tmp_path):
    with pytest.raises(Misconfigured) as raised:
        cluster(file=tmp_path / "absent.yaml")
    assert "absent.yaml: it cannot be read: No such file" in raised.value.operator_text
