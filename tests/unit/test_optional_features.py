"""MachinePool groups, and the autoscaler by ClusterResourceSet: their objects and their status."""

import dataclasses
import json

import pytest

from magnum_capi import kinds
from magnum_capi.conf import Settings
from magnum_capi.errors import InvalidInput, Misconfigured
from magnum_capi.objects import decode
from magnum_capi.objects.observed import Snapshot
from magnum_capi.objects.state import Awaited
from magnum_capi.plan.commits import node_templates
from magnum_capi.spec import annotations, record
from magnum_capi.spec.features import Features
from magnum_capi.spec.model import PoolSpec
from magnum_capi.status import health, progress
from magnum_capi.status.clock import Clock
from magnum_capi.status.findings import Findings
from magnum_capi.status.progress import State
from tests.support.optional_features import POOL_TEMPLATE
from tests.support.planning import plan

POOLS = Settings(machine_pool_template=POOL_TEMPLATE)
POOL = {"machine_pool": "true", "auto_scaling_enabled": "true"}
BY_SET = {"autoscaler_delivery": "resource_set", "management_cluster": "capi/management"}
HEADER = "apiVersion: example.org/v1\nkind: Pool\n"


def rules(planned):
    found = planned.last("Role")["rules"]
    return {resource: rule["verbs"] for rule in found for resource in rule["resources"]}


def test_off_by_default():
    assert decode.kinds_for(Features.configured(Settings())) == decode.KINDS
    planned = plan({"auto_scaling_enabled": "true"})
    assert planned.record.features == Features()
    assert "machinepools/scale" not in rules(planned)
    with pytest.raises(InvalidInput, match=r"Label machine_pool .* machine_pool_template"):
        plan(POOL)


def test_the_options_change_no_other_group():
    both = dataclasses.replace(POOLS, **BY_SET)
    assert plan(settings=both).record == plan(settings=Settings()).record


def test_a_record_without_the_fields_loads():
    stored = plan().record
    data = json.loads(record.dumps(stored))
    del data["management_cluster"]
    for group in data["groups"]:
        del group["pool"]
    assert record.loads(json.dumps(data)) == stored


def test_a_pool_has_its_parts_and_a_deployments_bootstrap():
    planned = plan(POOL, settings=POOLS)
    pool, part, config = map(planned.last, ("MachinePool", "ExampleMachinePool", "KubeadmConfig"))
    spec = pool["spec"]["template"]["spec"]
    assert spec["infrastructureRef"]["name"] == part["metadata"]["name"]
    assert spec["bootstrap"]["configRef"]["name"] == config["metadata"]["name"]
    assert config["spec"] == plan().last("KubeadmConfigTemplate")["spec"]["template"]["spec"]
    assert pool["metadata"]["annotations"][annotations.MAX_SIZE] == "2"
    assert planned.objects("MachineDeployment") == planned.objects("KubeadmConfigTemplate") == []
    assert rules(planned)["machinepools/scale"] == ["get", "patch"]
    assert rules(planned)["examplemachinepools"] == ["get", "list", "watch"]
    assert record.loads(record.dumps(planned.record)) == planned.record


def test_text_stays_text_in_the_operators_template():
    name = 'a"\nkind: Secret\n{{ 7 * 7 }}'
    planned = plan(settings=POOLS).with_group(name, labels=POOL)
    marks = planned.last("ExampleMachinePool")["metadata"]["annotations"]
    assert marks == {"example.org/nodegroup": name}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "pool.j2"),
        (b"", "one object"),
        (b"- a list", "one object"),
        (b"apiVersion: example.org/v1", "with a kind"),
        (b"apiVersion: example.org/v1\nkind:", "with a kind"),
        (b"apiVersion: example.org/v1\nkind: true", "with a kind"),
        (b"apiVersion: v1\nkind: Secret", "group/version"),
        (b"\xff\xfe", "utf-8"),
        (f"{HEADER}---\n{HEADER}".encode(), "another document"),
        (f"{HEADER}metadata:\n  namespace: kube-system".encode(), "only labels and annotations"),
        (f"{HEADER}spec: {{{{ flavour }}}}".encode(), "'flavour' is undefined"),
        (f"{HEADER}spec: {{{{ group.node }}}}".encode(), "NodeSpec"),
        (f"{HEADER}spec: 2030-01-01".encode(), "quote the dates"),
    ],
)
def test_a_bad_template_is_named(tmp_path, content, cause):
    path = tmp_path / "pool.j2"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(Misconfigured) as refusal:
        plan(POOL, settings=Settings(machine_pool_template=str(path)))
    assert "machine_pool_template" in refusal.value.operator_text
    assert cause in refusal.value.operator_text


def test_a_group_keeps_its_kind():
    [pool], [deployment] = plan(POOL, settings=POOLS).record.workers, plan().record.workers
    for before, after in ((pool, deployment), (deployment, pool)):
        with pytest.raises(InvalidInput, match="machine_pool cannot change"):
            node_templates.edited(None, None, before, after)


def test_a_pool_outlives_the_option():
    [pool] = plan(POOL, settings=POOLS).record.workers
    resolved_anew = dataclasses.replace(pool, pool=PoolSpec(""), machine_hash="")
    assert node_templates.edited(None, None, pool, resolved_anew) == pool
    with pytest.raises(InvalidInput, match="no longer offers"):
        node_templates.check_renderable(pool, resolved_anew)


def old_status(ready, **condition):
    unmet = {"type": "Ready", "status": "False", "lastTransitionTime": "1970-01-01T01:00:00Z"}
    old = {"readyReplicas": ready, "conditions": [unmet | condition] if condition else []}
    return {"replicas": 2, "availableReplicas": 2, "deprecated": {"v1beta1": old}}


@pytest.mark.parametrize(
    ("status", "minutes", "state", "faulty", "text"),
    [
        ({}, 0, State.GROWING, False, "0 of 2 nodes ready"),
        (old_status(2), 0, State.SETTLED, False, "cannot scale it down"),
        (old_status(1, severity="Info"), 29, State.GROWING, False, "1 of 2 nodes ready"),
        (old_status(1, severity="Info"), 31, State.GROWING, True, "short of ready nodes"),
        (old_status(0, severity="Error", message="No quota"), 0, State.GROWING, True, "No quota"),
        ({"replicas": 3, "availableReplicas": 3}, 0, State.SHRINKING, False, "3 of 2"),
    ],
)
def test_a_pool_without_machines_goes_by_its_counters(status, minutes, state, faulty, text):
    planned = plan(POOL, count=2, settings=POOLS)
    obj = planned.last("MachinePool") | {"status": {"observedGeneration": 1, **status}}
    obj["metadata"] |= {"uid": "u", "resourceVersion": "1", "generation": 1}
    pool = decode.decode(kinds.MACHINE_POOL, obj)
    snapshot, findings = Snapshot([pool]), Findings()
    assert progress.progress(snapshot, pool, Awaited(2, 0), shared=False).state is state
    [group], clock = planned.record.workers, Clock(3600 + 60 * minutes)
    health.check_group(findings, snapshot, group, planned.worker, pool, clock)
    assert bool(findings.faults) is faulty
    assert text in findings.health().reasons["nodegroup/default-worker"]


def chart_flags(values):
    """What the chart's deployment.yaml makes of these values."""
    discovery = ",".join(f"{key}={value}" for key, value in values["autoDiscovery"].items())
    assert values["clusterAPIMode"] == "kubeconfig-incluster"
    return [
        f"--cloud-provider={values['cloudProvider']}",
        "--namespace=kube-system",
        f"--node-group-auto-discovery=clusterapi:{discovery}",
        "--kubeconfig=/etc/kubernetes/value",
        "--clusterapi-cloud-config-authoritative",
        *(f"--{flag.partition('_')[0]}={value}" for flag, value in values["extraArgs"].items()),
    ]


def test_both_deliveries_give_the_same_pod_and_role():
    given = {**POOL, "autoscaler_balance_similar_node_groups": "true", "autoscaler_priority": "5"}
    settings = dataclasses.replace(
        POOLS,
        autoscaler_node_selector={"pool": "system"},
        autoscaler_tolerations=["dedicated=system:NoSchedule"],
        autoscaler_priority_class="high",
    )
    by_helm = plan(given, settings=settings)
    by_set = plan(given, settings=dataclasses.replace(settings, **BY_SET))
    for kind in ("ServiceAccount", "Role", "RoleBinding"):
        assert by_set.last(kind) == by_helm.last(kind)

    values = by_helm.last("HelmRelease")["spec"]["values"]
    applied = json.loads(by_set.last("ConfigMap")["data"]["deployment.json"])
    template = applied["spec"]["template"]
    pod, [container] = template["spec"], template["spec"]["containers"]
    assert applied["metadata"]["name"] == values["fullnameOverride"]
    assert sorted(container["command"][1:]) == sorted(chart_flags(values))
    assert container["image"] == "{repository}:{tag}".format(**values["image"])
    assert container["resources"] == values["resources"]
    assert container["securityContext"] == values["containerSecurityContext"]
    assert template["metadata"]["annotations"] == values["podAnnotations"]
    assert pod["serviceAccountName"] == values["rbac"]["serviceAccount"]["name"]
    assert pod["volumes"][0]["secret"]["secretName"] == values["clusterAPIKubeconfigSecret"]
    for key in ("nodeSelector", "tolerations", "priorityClassName", "securityContext"):
        assert pod[key] == values[key]


@pytest.mark.parametrize(
    ("edit", "drifted"),
    [({"imagePullPolicy": "Always"}, False), ({"image": "other"}, True), ({"args": ["-v"]}, True)],
)
def test_an_edited_deployment_is_drift_and_a_defaulted_one_is_not(edit, drifted):
    applied = plan({"auto_scaling_enabled": "true"}, settings=Settings(**BY_SET)).last("Deployment")
    wanted = decode.fingerprint(applied)
    applied["metadata"] |= {"uid": "u", "resourceVersion": "1"}
    applied["spec"]["template"]["spec"]["containers"][0].update(edit)
    seen = decode.decode(kinds.DEPLOYMENT, applied)
    assert (seen.fingerprint != wanted, seen.message) == (drifted, "it has no running pod")


@pytest.mark.parametrize("reference", [None, "management", "a/b/c", "Capi/m", "capi/", "capi/a,b"])
def test_a_bad_management_cluster_is_named(reference):
    settings = Settings(autoscaler_delivery="resource_set", management_cluster=reference)
    with pytest.raises(Misconfigured) as refusal:
        plan({"auto_scaling_enabled": "true"}, settings=settings).objects()
    assert "management_cluster" in refusal.value.operator_text
    assert "<namespace>/<name>" in refusal.value.operator_text
