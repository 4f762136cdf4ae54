"""What a cluster takes from its template, and what stays its own."""

import dataclasses
import functools

import pytest

from magnum_capi.errors import InvalidInput
from magnum_capi.spec import labels
from magnum_capi.spec.catalog import Flavor
from tests.support import planning
from tests.support.planning import migrated, upgraded

MINE = {"auto_scaling_enabled": "true"}
OIDC = {
    "oidc_issuer_url": "https://login.example.org",
    "oidc_client_id": "shop",
    "oidc_username_claim": "email",
    "oidc_username_prefix": "sso:",
    "oidc_groups_claim": "teams",
    "oidc_groups_prefix": "team:",
}
AUDIT = {"audit_log_enabled": "true"}
CIPHER = "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"
ALLOWED = {"api_master_lb_allowed_cidrs": "198.51.100.0/24"}
SECURING = [
    ALLOWED,
    {"Master-LB-Allowed-CIDRs": '"198.51.100.0/24"'},
    {"master_lb_floating_ip_enabled": "no"},
    OIDC,
    AUDIT | {"audit_log_max_age": "400", "audit_log_max_backup": "99", "audit_log_max_size": "9"},
    {"admission_control_list": "AlwaysPullImages"},
    {"api_server_tls_cipher_suites": CIPHER},
    {"kubelet_tls_cipher_suites": CIPHER},
    {"keystone_auth_enabled": "true"},
    {"container_infra_prefix": "mirror.example/k8s"},
    {"csi_cinder_reclaim_policy": "retain"},
    {"autoscaler_max_nodes_total": "7"},
]


class Cloud(type(planning.CATALOG)):
    def flavor(self, reference, source):
        """An upgrade looks a flavor up by its ID."""
        return Flavor(reference, reference, 2, 4096, 40)


plan = functools.partial(planning.plan, catalog=Cloud(zone_names=("nova", "az1", "DC2")))


def created(own, template, **options):
    return plan(own, template={"labels": template}, **options)


def delivered(planned):
    """All but the record, and its copies in annotations."""
    found = planned.with_group(labels={"max_pods": "50"}).objects()
    return [obj["spec"] for obj in found if "spec" in obj]


def said(planned):
    return " ".join(n.text for n in planned.record.cluster.notices)


def max_pods(planned):
    return dict(planned.record.workers[0].node.kubelet_arguments).get("max-pods")


def as_released(planned, template):
    """A cluster whose labels displaced all of this template's, and whose record names no owner."""
    old = dataclasses.replace(
        planned, template=dataclasses.replace(planned.template, labels=template)
    )
    return migrated(old, "own_labels", *planned.rows)


@pytest.mark.parametrize("template", SECURING, ids=lambda each: next(iter(each)))
def test_what_a_template_secures_holds_without_merged_labels(template):
    planned, merged = created(MINE, template), delivered(created(template | MINE, template))
    assert delivered(planned) == merged != delivered(created(MINE, {}))
    assert (planned.row.labels, "lifts no restriction" in said(planned)) == (MINE, True)
    for later in (template, {}):
        assert delivered(upgraded(planned, later)) == merged


def test_a_template_secures_what_the_operators_defaults_leave_open():
    settings = dataclasses.replace(plan().settings, default_labels=["block_metadata_service=no"])
    planned = created(MINE, {"block_metadata_service": "true"}, settings=settings)
    assert planned.record.cluster.host.worker_baseline.block_metadata


@pytest.mark.parametrize(
    ("template", "own"),
    [
        (ALLOWED, {"master_lb_allowed_cidrs": ""}),
        (AUDIT, {"audit_log_enabled": "false"}),
        (OIDC, {"oidc_issuer_url": "", "oidc_client_id": ""}),
    ],
)
def test_a_cluster_lifts_it_by_saying_so(template, own):
    planned = created(own, template)
    assert delivered(planned) == delivered(upgraded(planned, template)) == delivered(plan())


def test_what_a_template_opens_does_not_hold_and_the_tenant_is_told():
    template = {
        "master_lb_floating_ip_enabled": "true",
        "block_metadata_service": "false",
        "max_pods": "50",
        "kube_tag": "v1.34.3",
        "unknown": "x",
    }
    planned = created(MINE, template, floating_ip_enabled=False)
    assert delivered(planned) == delivered(plan(MINE, floating_ip_enabled=False))
    assert "master_lb_floating_ip_enabled, block_metadata_service, max_pods, since" in said(planned)
    assert said(created(template | MINE, template)).count("template") == 0


def test_a_restriction_that_cannot_be_read_or_honoured_is_refused():
    with pytest.raises(InvalidInput, match="master_lb_floating_ip_enabled cannot be 'flase'"):
        created(MINE, {"master_lb_floating_ip_enabled": "flase"})
    with pytest.raises(InvalidInput, match="would lock out"):
        created(MINE, ALLOWED, settings=type(plan().settings)())


def test_a_later_template_changes_what_an_earlier_one_secured():
    planned = upgraded(created(MINE, {"audit_log_enabled": "false"}), AUDIT)
    assert planned.record.cluster.api_server.audit_log
    assert not upgraded(planned, {"audit_log_enabled": "no"}).record.cluster.api_server.audit_log


def test_an_upgrade_gives_an_old_cluster_what_it_can_and_names_the_rest():
    planned = upgraded(as_released(plan(MINE), AUDIT | ALLOWED), AUDIT | ALLOWED)
    assert planned.record.cluster.api_server.audit_log
    assert f"created without its template's {labels.API_ALLOWED.name}, which" in said(planned)


def test_an_old_control_plane_that_cannot_be_replaced_stays_as_it_is():
    settings = dataclasses.replace(plan().settings, always_load_balance_api=False)
    old = as_released(plan(MINE, settings=settings), AUDIT)
    planned = upgraded(old, AUDIT)
    assert planned.record.cluster.api_server == old.record.cluster.api_server
    assert "created without its template's audit_log_enabled" in said(planned)


@pytest.mark.parametrize("released", [False, True])
def test_a_clusters_own_label_and_flavor_outlast_a_template_that_agrees(released):
    planned = created({"max_pods": "60"}, {"max_pods": "50"}, flavor_id="m1.large")
    planned = as_released(planned, planned.template.labels) if released else planned
    for count, flavor in (("60", "m1.large"), ("70", "m1.medium")):
        planned = upgraded(planned, {"max_pods": count}, fields={"flavor_id": flavor})
    assert (max_pods(planned), planned.row.labels) == ("60", {"max_pods": "60"})
    assert planned.record.workers[0].node.flavor.name == "m1.large"


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize(
    ("name", "theirs", "mine"),
    [
        ("availability_zones", "nova", "az1 DC2"),
        ("availability_zones", "az1 DC2", "'az1 DC2'"),
        ("fallback_flavors", "none", "m1.large"),
        ("autoscaler_schedule", "none", "8:00-18:00 min 2"),
        ("spare_nodes", "0", "2"),
        ("max_pods", "50", "60"),
        ("auto_scaling_enabled", "false", "true"),
    ],
)
def test_a_groups_own_label_outlasts_a_cluster_that_agrees(name, theirs, mine, released):
    template = MINE | {name: theirs}
    planned = created(template, template)
    planned = planned.with_group(labels=template | {name: mine}, max_node_count=5)
    planned = as_released(planned, template) if released else planned
    before = planned.record.workers[-1]
    for text in (mine, theirs):
        planned = upgraded(planned, MINE | {name: text})
        after = planned.record.workers[-1]
        assert (after.node, after.scaling, after.zones) == (
            before.node,
            before.scaling,
            before.zones,
        )
        assert [(p.name, p.retired) for p in after.placements] == [
            (p.name, False) for p in before.placements
        ]
        assert planned.worker.labels[name] == mine


def test_all_that_a_group_is_given_without_merging_is_its_own():
    zones = {"availability_zones": "az1 DC2"}
    group = plan(MINE | zones).with_group(labels=zones).record.workers[-1]
    assert (group.zones, group.scaling.enabled, group.notices) == (("az1", "DC2"), True, ())


def test_an_inherited_label_follows_however_it_is_spelled():
    template = {"Max-Pods": "'50'", "availability_zones": "az1 DC2"}
    planned = created(template, template).with_group()
    for count in ("60", "70"):
        planned = upgraded(planned, template | {"Max-Pods": count})
    group = planned.record.workers[-1]
    assert (dict(group.node.kubelet_arguments)["max-pods"], group.zones) == ("70", ())
