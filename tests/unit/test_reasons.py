"""What tenants and operators read: short, each cause once, and text that stays text."""

import dataclasses
import json
import logging

import pytest

from magnum_capi import kinds, logs
from magnum_capi.errors import Code
from magnum_capi.objects import decode
from magnum_capi.objects.cloud_errors import CloudError
from magnum_capi.objects.observed import Snapshot
from magnum_capi.status import health, reasons
from magnum_capi.status.clock import Clock
from magnum_capi.status.findings import Findings, group_subject, reported
from tests.support.planning import cloud, plan

NOW, DAY = 1_800_000_000, health.DAY
QUOTA = "Quota exceeded for instances"


def seen(kind, name, labels=(), **body):
    metadata = {"name": name, "uid": name, "resourceVersion": "1", "labels": dict(labels)}
    return decode.decode(kind, {"metadata": metadata, "spec": {}, **body})


def machine(group, name, **fields):
    found = seen(kinds.MACHINE, name, {"cluster.x-k8s.io/deployment-name": group.placement.name})
    return dataclasses.replace(found, created=NOW, **fields)


def of_group(errors):
    planned, findings = plan(), Findings()
    [group] = planned.record.workers
    machines = [
        machine(group, f"m{n}", cloud_error=text, error_kind=CloudError.of(text))
        for n, text in enumerate(errors)
    ]
    scalable = seen(kinds.MACHINE_DEPLOYMENT, group.placement.name)
    health.check_group(findings, Snapshot(machines), group, planned.worker, scalable, Clock(NOW))
    return group, findings.health().reasons[group_subject(group.name).key]


def test_one_cause_for_many_machines_is_given_once():
    _, text = of_group([QUOTA] * 5 + ["No valid host"])
    assert text.endswith(
        f"Machine m0 and 4 more: {QUOTA}. Machine m5: No valid host. [capacity, quota]"
    )


@pytest.mark.parametrize("words", ["Flavor 42 could not be found.", "Can not find requested image"])
def test_a_dead_id_is_named_with_its_cure(words):
    group, text = of_group([words])
    assert all(part in text for part in (group.node.flavor.id, group.node.image.id, "Upgrade"))


@pytest.mark.parametrize("letter", ["x", "я", "\N{ROCKET}", "\x9b"])
def test_many_long_names_stay_distinct_and_hide_no_cause(letter):
    findings = Findings()
    for number in range(200):
        subject = group_subject(f"{letter * 250}{number}")
        findings.note(subject, "3 of 3 nodes ready. Autoscaled from 1 to 5, target 3. " * 4)
    findings.fault(subject, f"Machine m0: {QUOTA}", Code.QUOTA)
    found = findings.health().reasons
    assert (len(found), sum(QUOTA in text for text in found.values())) == (200, 1)
    assert len(json.dumps(found)) <= reasons.HEALTH_LIMIT
    assert [each.code for each in reported(found)] == [Code.QUOTA]
    assert "".join(found).isprintable()


@pytest.mark.parametrize(
    ("words", "kind"),
    [
        ("Quota exceeded for cores: Requested 2, but already used 20 of 20 cores", "QUOTA"),
        ("Volume resource quota exceeded", "QUOTA"),
        ("VolumeSizeExceedsAvailableQuota: Requested 9G", "QUOTA"),
        ("Maximum number of ports exceeded", "QUOTA"),
        ("No valid host was found.", "NO_HOST"),
        ("error creating server k-quota-test-x7: No valid host was found.", "NO_HOST"),
        ("error creating server quota-default-worker-x7", "OTHER"),
        ("The cloud answered 401", "LOGIN"),
        (None, "OTHER"),
    ],
)
def test_the_clouds_words_are_told_apart_whatever_the_server_is_called(words, kind):
    assert CloudError.of(words) is CloudError[kind]


@pytest.mark.parametrize("text", ["Refused.", "Not [quota]", "x" * 9000, "\N{ROCKET}" * 3999])
def test_the_codes_of_a_reason_survive_its_column(text):
    stored = reasons.fit_columns({"status_reason": reasons.coded(text, list(Code)[3:6])})
    assert set(reasons.decoded(stored["status_reason"])[1]) == set(list(Code)[3:6])


def test_a_tenants_text_is_never_taken_for_a_code():
    findings = Findings()
    findings.note(group_subject("a"), "Label x names [quota]")
    assert list(reported(findings.health().reasons)) == []


def test_a_name_cannot_forge_a_line_of_the_log(caplog):
    with caplog.at_level(logging.INFO):
        logs.logger(__name__).info("%s is %s", "a\nERROR \x1b[2J", ValueError("b\rc"))
    assert caplog.messages == [r"a\nERROR \x1b[2J is b\rc"]


@pytest.mark.parametrize(
    ("balanced", "leaves_end", "ca_end", "status", "text"),
    [
        (True, 45, 366, "HEALTHY", ""),
        (True, 29, 999, "UNHEALTHY", "end on 2027-02-13. Their renewal is overdue"),
        (False, 366, 999, "HEALTHY", ""),
        (False, 364, 999, "HEALTHY", "they are not renewed"),
        (False, 29, 999, "UNHEALTHY", "they are not renewed"),
        (True, 999, 364, "HEALTHY", "A CA of the cluster ends on 2028-01-14"),
        (True, 999, 29, "UNHEALTHY", "A CA of the cluster ends"),
    ],
)
def test_the_end_of_certificates_is_announced(balanced, leaves_end, ca_end, status, text):
    planned, findings = plan(catalog=cloud(has_load_balancers=balanced)), Findings()
    record = dataclasses.replace(planned.record, authorities_end=NOW + ca_end * DAY)
    node = machine(record.control_plane, "m", certificates_end=NOW + leaves_end * DAY)
    health.check_certificates(findings, record, Snapshot([node]), Clock(NOW))
    found = findings.health()
    said = found.reasons.get("certificates", "")
    assert (found.status, text in said, bool(said)) == (status, True, bool(text))
    renewal = planned.last("KubeadmControlPlane")["spec"].get("rollout")
    assert renewal == ({"before": {"certificatesExpiryDays": 60}} if balanced else None)


@pytest.mark.parametrize("in_force", [["192.0.2.0/28"], None])
def test_an_allow_list_that_capo_has_dropped_is_a_fault(in_force):
    spec = {"apiServerLoadBalancer": {"allowedCIDRs": ["192.0.2.0/28"]}}
    status = {"ready": True, "apiServerLoadBalancer": {"id": "1", "allowedCIDRs": in_force}}
    found = seen(kinds.OPENSTACK_CLUSTER, "c", spec=spec, status=status)
    assert found.error == (None if in_force else decode.LIST_DROPPED)
