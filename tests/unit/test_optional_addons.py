"""What turns an optional add-on on and off, and what each needs of the cloud and the cluster."""

import dataclasses

import pytest
from keystoneauth1.access.service_catalog import ServiceCatalogV3

from magnum_capi.addons.table import SWITCHES
from magnum_capi.cli.example import identifier
from magnum_capi.cloud import endpoints
from magnum_capi.cloud.catalog import CloudCatalog
from magnum_capi.cloud.client import Client
from magnum_capi.conf import Settings
from magnum_capi.errors import InvalidInput
from magnum_capi.spec.catalog import ShareType
from magnum_capi.spec.model import FirewallRule
from magnum_capi.status import outcome
from tests.support import addons
from tests.support.planning import CATALOG, PERMISSIVE, leaves, migrated, plan, upgraded

CORE = {"calico", "cloud-controller", "cinder-csi"}
ALL_ON = {switch.label: switch.word or "true" for switch in SWITCHES}
ALL_OFF = {switch.label: "none" if switch.word else "false" for switch in SWITCHES}
OFFERED = (
    "a: {source: s, version: 1.0.0, optional: true}\nb: {source: s, version: 2.0.0, optional: true}"
)


@pytest.fixture
def site(tmp_path):
    def settings(text):
        (file := tmp_path / "addons.yaml").write_text(text)
        return dataclasses.replace(PERMISSIVE, addons_file=str(file))

    return settings


def cloud(shares=(), octavia=True):
    class Cloud(type(CATALOG)):
        def share_types(self):
            return shares

        def has_load_balancers(self):
            return octavia

    return Cloud()


def created(labels, **options):
    """The labels are the template's, so that another template can change them."""
    planned = plan(labels, template={"labels": labels}, **options)
    planned.record = dataclasses.replace(planned.record, columns=planned.row.columns)
    return planned


def extras(planned):
    return {addon.name for addon in planned.record.cluster.addons} - CORE


def said(planned):
    return " ".join(outcome.notices(planned.record, planned.rows))


def values(planned, name):
    return addons.values(planned.record.cluster)[name]


def test_a_new_cluster_gets_only_metrics_unasked():
    assert extras(plan()) == {"metrics-server"}
    off = dataclasses.replace(PERMISSIVE, default_labels=["metrics_server_enabled=false"])
    assert extras(plan(settings=off)) == set()


@pytest.mark.parametrize("switch", SWITCHES, ids=lambda switch: switch.label)
def test_an_add_on_comes_and_goes_only_when_a_label_says_so(switch):
    on = upgraded(created(ALL_OFF), {switch.label: ALL_ON[switch.label]})
    assert extras(on) == set(SWITCHES[switch]) - {"manila-cephfs"}
    for silent in ({}, {switch.label: ""}):
        assert extras(upgraded(on, silent)) == extras(on)
    off = upgraded(on, {switch.label: ALL_OFF[switch.label]})
    assert (extras(off), off.record.cluster.api_server.keystone) == (set(), False)


def test_labels_from_before_their_add_ons_install_and_refuse_nothing():
    planned = created(ALL_ON)
    bare = created(ALL_OFF).record.cluster
    planned.record = dataclasses.replace(planned.record, cluster=bare)
    planned = migrated(planned, "dormant_labels")
    for _ in range(2):
        planned = upgraded(planned, ALL_ON, settings=Settings(), catalog=cloud(None))
        assert extras(planned) == set()
        assert "monitoring_enabled, set while there was no such add-on" in said(planned)
    planned = upgraded(planned, {"monitoring_enabled": "false"})
    assert extras(upgraded(planned, {"monitoring_enabled": "true"})) == {"monitoring"}


def test_what_the_cloud_cannot_serve_is_refused_with_every_cause():
    with pytest.raises(InvalidInput) as refused:
        plan(
            ALL_ON, catalog=cloud(None, octavia=False), settings=Settings(), master_lb_enabled=False
        )
    for cause in (
        "keystone_auth_enabled cannot be true: the operator has not set allow_keystone_auth.",
        "manila_csi_enabled cannot be true: this cloud has no Manila. Set it to false.",
        "ingress_controller cannot be traefik: this cloud has no Octavia. Set it to none.",
    ):
        assert cause in refused.value.tenant_text


def test_what_runs_stays_when_the_cloud_falls_silent():
    before = created(ALL_ON)
    after = upgraded(before, ALL_ON, catalog=cloud(None, octavia=False), settings=Settings())
    assert after.objects("HelmRelease") == before.objects("HelmRelease")
    assert "goes on using Manila" in said(after)


@pytest.mark.parametrize("word", ["nginx", "octavia"])
def test_another_ingress_controller_gets_a_notice(word):
    planned = plan({"ingress_controller": word})
    assert "traefik" not in extras(planned)
    assert f"ingress_controller={word} has no effect. Use traefik." in said(planned)


def test_the_operator_can_withdraw_an_add_on(site):
    settings = site("metrics-server: {enabled: false}\nmonitoring: {enabled: false}")
    assert extras(plan(settings=settings)) == set()
    labels = {"monitoring_enabled": "true"}
    with pytest.raises(InvalidInput, match="the operator does not offer it"):
        plan(labels, settings=settings)
    after = upgraded(created(labels), labels, settings=settings)
    assert extras(upgraded(after, labels)) == set()


def test_the_operators_own_release_stays_its_own_under_a_built_in_name(site):
    planned = created({}, settings=site("monitoring: {source: s, version: 1.0.0, values: {a: 1}}"))
    for each in (planned, upgraded(planned, {"monitoring_enabled": "no"}, settings=PERMISSIVE)):
        [own] = [addon for addon in each.record.cluster.addons if addon.name == "monitoring"]
        assert (own.chart, own.awaited, values(each, "monitoring")) == (
            "monitoring",
            True,
            {"a": 1},
        )

    pinned = site("monitoring: {source: s, version: 86.0.0, optional: true}")
    assert "monitoring" not in extras(plan(settings=pinned))
    [*_, own] = plan({"monitoring_enabled": "true"}, settings=pinned).record.cluster.addons
    assert (own.chart, own.version, own.source) == ("kube-prometheus-stack", "86.0.0", "s")


def test_the_label_addons_picks_among_the_operators_optional_releases(site):
    settings = site(OFFERED)
    assert extras(plan(ALL_OFF, settings=settings)) == set()
    both = created(ALL_OFF | {"addons": "A b"}, settings=settings)
    assert extras(both) == extras(upgraded(both, {"addons": ""})) == {"a", "b"}
    assert extras(upgraded(both, {"addons": "b"})) == {"b"}
    assert extras(upgraded(both, {"addons": "none"})) == set()
    with pytest.raises(InvalidInput, match=r"addons cannot name 'traefik'\. Use any of a, b\."):
        plan({"addons": "a traefik"}, settings=settings)
    assert extras(upgraded(both, {}, settings=site(""))) == {"a", "b"}
    assert extras(upgraded(both, {}, settings=site("a: {enabled: false}"))) == {"b"}


def test_an_optional_add_on_takes_over_nothing_of_the_tenants():
    specs = {r["metadata"]["name"]: r["spec"] for r in plan(ALL_ON).objects("HelmRelease")}
    for name, spec in specs.items():
        flags = {spec[verb].get("disableTakeOwnership", False) for verb in ("install", "upgrade")}
        assert flags == {name not in CORE}


def test_the_gpu_operators_daemons_tolerate_any_groups_taints():
    found = values(plan({"gpu_operator_enabled": "true"}), "gpu-operator")
    for daemons in (found["daemonsets"], found["node-feature-discovery"]["worker"]):
        assert daemons["tolerations"] == [{"operator": "Exists"}]


def test_node_exporter_leaves_the_hosts_network_where_the_firewall_would_hide_it():
    spec = plan({"monitoring_enabled": "true"}).record.cluster
    narrow = dataclasses.replace(spec.network, firewall=(FirewallRule("typha", "tcp", 5473),))
    found = [addons.values(each) for each in (spec, dataclasses.replace(spec, network=narrow))]
    assert [f["monitoring"]["prometheus-node-exporter"]["hostNetwork"] for f in found] == [
        True,
        False,
    ]


def test_only_the_nodes_may_mount_a_share_and_only_some_types_take_the_network():
    def classes(**labels):
        given = {"manila_csi_enabled": "true", "fixed_subnet_cidr": "172.20.0.0/22", **labels}
        found = values(plan(given), "manila-classes")["resources"]
        assert {each["parameters"]["nfs-shareClient"] for each in found} == {"172.20.0.0/22"}
        return {c["metadata"]["name"]: c["parameters"].get("shareNetworkID") for c in found}

    assert classes() == {"manila-default": None}
    assert classes(manila_csi_share_network_id="own") == {
        "manila-default": None,
        "manila-isolated": identifier("own"),
    }


MANILA = {"manila_csi_enabled": "true"}
CEPHFS = "manila_csi_cephfs_share_types"
TWO_TYPES = cloud((ShareType("CephFS native", False), ShareType("nfs", False)))


@pytest.mark.parametrize(
    ("named", "protocols", "notice"),
    [
        ("", ["nfs", "nfs"], "are taken to serve NFS"),
        ("none", ["nfs", "nfs"], None),
        ("['cephfs NATIVE']", ["cephfs", "nfs"], None),
        ("ceph", ["nfs", "nfs"], "names 'ceph', which gets no storage class"),
    ],
)
def test_each_share_type_gets_a_class_of_its_protocol(named, protocols, notice):
    planned = plan(MANILA | {CEPHFS: named}, catalog=TWO_TYPES)
    classes = values(planned, "manila-classes")["resources"]
    assert [each["provisioner"].partition(".")[0] for each in classes] == protocols
    assert ["nfs-shareClient" in c["parameters"] for c in classes] == [
        p == "nfs" for p in protocols
    ]
    has_mounter = "manila-cephfs" in [each.name for each in planned.record.cluster.addons]
    assert has_mounter == ("ceph" in named) == ("CEPHFS" in str(values(planned, "manila-csi")))
    assert notice in said(planned) if notice else CEPHFS not in said(planned)


@pytest.mark.parametrize(
    ("types", "cure"),
    [((), "manila_csi_enabled=false"), ((ShareType("a", True),), "manila_csi_share_network_id")],
)
def test_manila_with_no_usable_type_is_refused(types, cure):
    with pytest.raises(InvalidInput, match=f"Set label {cure}"):
        plan({"manila_csi_enabled": "true"}, catalog=cloud(types))


def test_what_takes_the_credential_follows_a_rotation_and_holds_no_secret():
    for obj in plan(ALL_ON).objects("HelmRelease"):
        follows = any(leaf.endswith("=credential-id") for leaf in leaves(obj["spec"]))
        assert follows == ("valuesFrom" in obj["spec"])


def test_manila_is_found_at_its_second_version(monkeypatch):
    services = [
        {"type": kind, "endpoints": [{"interface": "public", "url": f"https://m.test/{path}/p"}]}
        for kind, path in (("share", "v1"), ("sharev2", "v2"))
    ]
    found = endpoints.find(ServiceCatalogV3(services), endpoints.MANILA, None)
    assert found == "https://m.test/v2/p"

    answers = {
        "/types": {
            "share_types": [
                {"id": "1", "name": name, "extra_specs": {"driver_handles_share_servers": text}}
                for name, text in (("plain", "False"), ("own", "True"))
            ]
        },
        "/share-networks": {"share_networks": [{"id": "n-1", "name": "shop"}]},
    }
    monkeypatch.setattr(Client, "__init__", lambda *_: None)
    monkeypatch.setattr(Client, "offers", lambda *_: True)
    monkeypatch.setattr(Client, "request", lambda _, service, verb, path, **more: answers[path])
    catalog = CloudCatalog(None)
    assert catalog.share_types() == (ShareType("plain", False), ShareType("own", True))
    assert catalog.share_network("shop", "label") == "n-1"
