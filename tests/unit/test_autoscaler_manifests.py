import dataclasses
import json

import pytest
import yaml

from magnum_capi.conf import Settings
from magnum_capi.spec import annotations
from tests.support.label_effects import EVERY_LABEL
from tests.support.planning import CATALOG, leaves, plan

ON = {"auto_scaling_enabled": "true"}


def at(minor, given=ON, **options):
    catalog = dataclasses.replace(CATALOG, kube_version=f"v1.{minor}.1")
    return plan(given, catalog=catalog, **options)


def values(planned):
    return planned.last("HelmRelease")["spec"]["values"]


def hints(planned):
    found = planned.last("MachineDeployment")["metadata"]["annotations"]
    return {key.removeprefix(annotations.CAPACITY_PREFIX): value for key, value in found.items()}


def test_it_runs_on_the_management_cluster_and_sees_one_cluster():
    planned = plan(ON)
    own, spec = planned.record.cluster.names, planned.last("HelmRelease")["spec"]
    assert "kubeConfig" not in spec
    assert {spec[step]["strategy"]["name"] for step in ("install", "upgrade")} == {"RetryOnFailure"}
    chart = spec["values"]
    assert chart["autoDiscovery"] == {"clusterName": own.cluster, "namespace": own.namespace}
    assert chart["clusterAPIMode"] == "kubeconfig-incluster"
    assert chart["clusterAPIKubeconfigSecret"] == f"{own.cluster}-kubeconfig"
    assert chart["extraArgs"]["enforce-node-group-min-size"] == "true"
    assert (chart["rbac"]["create"], chart["nodeSelector"]) == (False, {})
    assert chart["securityContext"]["runAsNonRoot"]
    assert chart["containerSecurityContext"]["capabilities"] == {"drop": ["ALL"]}
    assert chart["resources"]["requests"].keys() == {"cpu", "memory"}


def test_the_chart_knows_every_key(upstream):
    def unknown(ours, known, path=""):
        for key, value in ours.items():
            if key not in known:
                yield f"{path}.{key}"
            elif isinstance(value, dict) and known[key] and key != "extraArgs":
                yield from unknown(value, known[key], f"{path}.{key}")

    defaults = json.loads((upstream / "autoscaler-chart-values.json").read_text())
    assert list(unknown({"image": {"tagg": ""}}, defaults)) == [".image.tagg"]
    assert list(unknown(values(plan(EVERY_LABEL)), defaults)) == []


@pytest.mark.parametrize(
    ("minor", "tag", "verb", "startup_option"),
    [
        (31, "v1.31.", "update", False),
        (32, "v1.32.", "update", False),
        (33, "v1.33.", "patch", False),
        (34, "v1.34.", "patch", False),
        (35, "v1.35.", "patch", True),
        (36, "v1.36.", "patch", True),
        (38, "v1.36.", "patch", True),
    ],
)
def test_image_role_and_options_go_by_the_minor(minor, tag, verb, startup_option):
    planned = at(minor, ON | {"autoscaler_max_node_startup_time": "20m"})
    assert values(planned)["image"]["tag"].startswith(tag)
    rules = {
        name: rule["verbs"] for rule in planned.last("Role")["rules"] for name in rule["resources"]
    }
    assert rules["machinedeployments/scale"] == ["get", verb]
    assert rules["openstackmachinetemplates"] == rules["machinepools"] == ["get", "list", "watch"]
    assert (f"{annotations.OPTIONS_PREFIX}maxnodestartuptime" in hints(planned)) is startup_option
    assert bool(planned.record.cluster.notices) is (minor == 38)


def test_the_operator_chooses_chart_image_and_placement():
    settings = Settings(
        source_namespace="flux",
        autoscaler_chart_source="mirror",
        autoscaler_chart_version="9.60.0",
        autoscaler_image="mirror.example.org/ca",
        autoscaler_tags={"1.34": "v1.34.9"},
        autoscaler_node_selector={"pool": "system"},
        autoscaler_tolerations=["dedicated=system:NoSchedule", "spot"],
        autoscaler_priority_class="high",
        autoscaler_api_qps=50,
    )
    planned = plan(ON, settings=settings)
    chart = planned.last("HelmRelease")["spec"]["chart"]["spec"]
    assert (chart["version"], *chart["sourceRef"].values()) == (
        "9.60.0",
        "HelmRepository",
        "mirror",
        "flux",
    )
    found = values(planned)
    assert found["image"] == {"repository": "mirror.example.org/ca", "tag": "v1.34.9"}
    assert (found["nodeSelector"], found["priorityClassName"]) == ({"pool": "system"}, "high")
    assert found["tolerations"] == [
        {"key": "dedicated", "operator": "Equal", "value": "system", "effect": "NoSchedule"},
        {"key": "spot", "operator": "Exists"},
    ]
    assert found["extraArgs"]["kube-client-qps"] == "50"


def test_a_tenant_does_not_choose_the_image_and_is_told():
    planned = plan(ON | {"autoscaler_tag": "mine", "container_infra_prefix": "mine.example.org"})
    assert not any("mine" in leaf for leaf in leaves(planned.last("HelmRelease")))
    assert [notice.text.split()[1] for notice in planned.record.cluster.notices] == [
        "'autoscaler_tag'",
        "container_infra_prefix",
    ]


def test_a_label_wins_over_the_profile():
    given = {
        "autoscaler_profile": "optimize-utilization",
        "autoscaler_scale_down_delay_after_add": "9m",
    }
    flags = values(plan(ON | given))["extraArgs"]
    assert (flags["scale-down-delay-after-add"], flags["scale-down-unneeded-time"]) == ("9m", "2m")


def test_priorities_name_each_group_and_leave_none_out():
    planned = plan(ON).with_group(labels={"autoscaler_priority": "10"}, max_node_count=2)
    [payload] = planned.last("ConfigMap")["data"].values()
    name = planned.last("MachineDeployment")["metadata"]["name"]
    assert yaml.safe_load(json.loads(payload)["data"]["priorities"]) == {
        0: [".*"],
        10: [f".*/{name}$"],
    }
    assert planned.last("ClusterResourceSet")["spec"]["strategy"] == "Reconcile"
    assert not plan(ON).objects("ClusterResourceSet")


def test_capacity_has_units():
    found = hints(plan(ON | {"availability_zone": "DC2", "max_pods": "40"}))
    assert [found[key] for key in ("cpu", "memory", "ephemeral-disk", "maxPods")] == [
        "1930m",
        "3150Mi",
        "40Gi",
        "40",
    ]
    assert "topology.kubernetes.io/zone=DC2" in found["labels"].split(",")
    assert "gpu-count" not in found


@pytest.mark.parametrize("minor", [31, 36])
def test_scale_down_is_turned_off_without_the_deprecated_flag(minor):
    given = {"autoscaler_scale_down_enabled": "no", "autoscaler_scale_down_delay_after_add": "1m"}
    flags = values(at(minor, ON | given))["extraArgs"]
    assert {flag: value for flag, value in flags.items() if "down" in flag or "taint" in flag} == {
        "scale-down-delay-after-add": "876000h",
        "max-bulk-soft-taint-count": "0",
    }


@pytest.mark.parametrize(
    ("labels", "recheck"),
    [
        ({}, None),
        ({"autoscaler_profile": "optimize-utilization"}, "2m"),
        ({"autoscaler_scale_down_unneeded_time": "30s"}, "30s"),
        ({"autoscaler_scale_down_unneeded_time": "20m"}, None),
    ],
)
def test_a_node_that_was_needed_is_looked_at_again_within_the_unneeded_time(labels, recheck):
    flags = dict(plan({"auto_scaling_enabled": "true", **labels}).record.cluster.autoscaler_flags)
    assert flags.get("unremovable-node-recheck-timeout") == recheck
