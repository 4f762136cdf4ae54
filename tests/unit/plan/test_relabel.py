"""Each label on a running cluster: it changes in place, replaces nodes, or is refused."""

import dataclasses
import fnmatch

import pytest

from magnum_capi import osc
from magnum_capi.errors import InvalidInput
from magnum_capi.manifests import finished
from magnum_capi.plan import actions
from magnum_capi.plan.commits import groups, node_templates
from magnum_capi.spec import annotations, labels
from magnum_capi.spec.labels.label import Change
from tests.support import planning
from tests.support.label_effects import EVERY_LABEL
from tests.support.views import AUTOSCALED, FACTS, FIXED, MASTER, settled

BASE = settled()
OIDC = {"oidc_issuer_url": "https://id.example.org", "oidc_client_id": "k8s"}
VALUES = EVERY_LABEL | {
    "autoscaler_failover_enabled": "false",
    "availability_zones": "az1 DC2",
    "autoscaler_flavors": "c1.*",
    "fallback_flavors": "m1.large",
    "autoscaler_schedule": "mon 8-18 min 2",
    "spare_nodes": "1",
    "autoscaler_scale_down_enabled": "false",
    "auto_scaling_enabled": "false",
    "auto_healing_enabled": "false",
    "block_metadata_service": "false",
    "cinder_csi_enabled": "false",
    "metrics_server_enabled": "false",
    "csi_cinder_default_volume_type": "ssd",
    "addons": "none",
    "etcd_backup_keep": "7d",
    "maintenance_window": "sat 2-6",
    "maintenance_exclusions": "2027-12-24",
    "auto_upgrade": "patch",
    "hibernation_schedule": "20-07",
    "hibernation_exempt": "true",
}
# These mean something only beside another.
BESIDE = {
    "oidc_*": OIDC,
    "audit_log_max*": {"audit_log_enabled": "true"},
    "boot_volume_*": {"boot_volume_size": "60"},
    "etcd_backup_*": {"etcd_backup_interval": "1h"},
    "etcd_volume_*": {"etcd_volume_size": "10"},
    "manila_csi_*": {"manila_csi_enabled": "true"},
}
CHANGEABLE = [each for each in labels.TABLE.labels if each.change is not Change.NEVER]
NO_OVN = dataclasses.replace(
    FACTS,
    catalog=lambda: dataclasses.replace(planning.CATALOG, providers=("amphora", "amphorav2", "f5")),
)


def sent(texts, case=BASE, group=MASTER, facts=NO_OVN):
    request = {"labels": {f"cluster--{name}": text for name, text in texts.items()}}
    return groups.edit(case.uuid(group), request, case.view, facts)


def relabelled(texts, case=BASE):
    *_, saved = sent({**texts, "yes": "true"}, case)
    return saved.record


def replaced(before, after):
    pairs = zip(before.groups, after.groups, strict=True)
    return [old.name for old, new in pairs if node_templates.replaces_nodes(old, new)]


def content(record, rows):
    """Each object but the record, without the stamps of requests."""
    found = {}
    for obj in finished.objects(record, rows, BASE.view.settings):
        obj["metadata"].get("annotations", {}).pop(annotations.ASKED_AT, None)
        found[obj["kind"], obj["metadata"]["name"]] = obj
    del found["ConfigMap", "magnum-capi-record"]
    return found


@pytest.mark.parametrize("label", CHANGEABLE, ids=lambda each: each.name)
def test_a_changed_cluster_is_like_one_that_was_created_with_the_label(label):
    beside = (found for key, found in BESIDE.items() if fnmatch.fnmatch(label.name, key))
    texts = {**next(beside, {}), label.name: VALUES[label.name]}
    before, after = BASE.view.record, relabelled(texts)
    assert label.change is Change.NODES or replaced(before, after) == []
    if label.change is Change.IN_PLACE:
        assert after.all_releases == before.all_releases
    if replaced(before, after):
        with pytest.raises(InvalidInput, match="Add --yes"):
            sent(texts)

    fresh = planning.plan(AUTOSCALED | texts, 2, catalog=NO_OVN.catalog())
    fresh = fresh.with_group(FIXED, node_count=2, labels={"auto_scaling_enabled": "false"})
    assert after.cluster.maintenance == fresh.record.cluster.maintenance
    assert [g.hibernation for g in after.groups] == [g.hibernation for g in fresh.record.groups]
    wanted, found = (content(each, fresh.rows) for each in (fresh.record, after))
    if label is labels.ZONES:  # The first placement keeps its nodes, in no zone.
        assert after.workers[0].zones == fresh.record.workers[0].zones
    elif label in (labels.NODE_ZONE, labels.API_ALLOWED, labels.OCTAVIA_PROVIDER):
        # A new cluster's API would follow these too.
        assert {k for k in wanted | found if wanted.get(k) != found.get(k)} <= {
            ("OpenStackCluster", BASE.view.names.cluster)
        }
    else:
        assert found == wanted


@pytest.mark.parametrize(
    "label", [each for each in labels.TABLE.labels if each not in CHANGEABLE], ids=lambda e: e.name
)
def test_one_that_cannot_change_is_refused_with_what_to_do(label):
    for request in ({label.name: "1"}, {"unset": label.name}):
        with pytest.raises(InvalidInput, match=rf"Label {label.name} cannot change\. [A-Z]"):
            sent(request)


def test_the_client_asks_before_each_label_that_can_replace_nodes_and_no_other():
    known = labels.TABLE.by_name
    asked = {name for each in osc.REPLACING for name in fnmatch.filter(known, each)}
    assert asked == {name for name, label in known.items() if label.change is Change.NODES}


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        ({"autoscaler_profil": "balanced"}, "Did you mean autoscaler_profile"),
        ({"unset": "no_such"}, "is unknown"),
        ({"max_pods": "9999"}, "max_pods cannot be"),
        ({"oidc_client_id": "k8s", "yes": "true"}, "go together"),
    ],
)
def test_bad_input_is_refused(texts, cause):
    with pytest.raises(InvalidInput, match=cause):
        sent(texts)


def test_only_the_control_planes_group_carries_them():
    with pytest.raises(InvalidInput, match="default-master"):
        sent({"spare_nodes": "1"}, group=FIXED)


def test_what_the_options_say_by_now_does_not_come_along():
    settings = dataclasses.replace(
        BASE.view.settings, registry_mirrors=["docker.io=https://m.example"]
    )
    after = relabelled({"autoscaler_scan_interval": "30s"}, BASE.but(settings=settings))
    assert after.cluster.host == BASE.view.record.cluster.host
    assert replaced(BASE.view.record, after) == []


def test_an_allow_list_is_written_before_the_record_that_promises_it():
    *_, patch, saved = sent({"Master-LB-Allowed-CIDRs": "198.51.100.0/24"})
    assert patch.spec["apiServerLoadBalancer"]["allowedCIDRs"] == [
        "198.51.100.0/24",
        "192.0.2.0/28",
    ]
    assert isinstance(saved, actions.SaveRecord)


@pytest.mark.parametrize(
    ("case", "facts", "cause"),
    [
        (BASE, FACTS, "provider ovn"),
        (
            BASE.but(settings=dataclasses.replace(BASE.view.settings, management_egress_cidrs=[])),
            NO_OVN,
            "would lock out",
        ),
    ],
)
def test_a_list_that_would_not_work_is_refused(case, facts, cause):
    with pytest.raises(InvalidInput, match=cause):
        sent({labels.API_ALLOWED.name: "198.51.100.0/24"}, case, facts=facts)
