"""Gathers a cluster's health verdict, after the reconcile."""

from magnum_capi.kube import workload
from magnum_capi.manifests import autoscaler as autoscaler_manifests
from magnum_capi.manifests import group as group_manifests
from magnum_capi.reconcile import addons, autoscaler, credential_watch
from magnum_capi.reconcile.cluster import MISSING_CLUSTER
from magnum_capi.reconcile.run import MISSING_RECORD, Run
from magnum_capi.spec import fields, values
from magnum_capi.status import autoscaler_health, autoscaler_report, health, outcome
from magnum_capi.status.autoscaler_health import SUBJECT, Expectation
from magnum_capi.status.clock import epoch
from magnum_capi.status.findings import Findings, Health, unknown
from magnum_capi.status.observed import Release


def assess(run: Run) -> Health:
    if run.row.operation == "DELETE":
        return unknown("It is being deleted.")
    unfinished = run.row.operation == "CREATE" and (run.row.in_progress or run.row.failed)
    if unfinished and not (run.has_record and run.cluster and run.cluster.initialized):
        return unknown("Its control plane has not started.")
    findings = Findings()
    if not run.has_record:
        findings.fault("cluster", MISSING_RECORD)
    elif not run.cluster or run.cluster.deleting:
        findings.fault("cluster", MISSING_CLUSTER)
    else:
        health.check_api(findings, run.snapshot, run.cluster)
        _check_parts(run, findings)
    verdict = findings.health()
    if verdict.status != run.row.health_status and findings.faulty:
        run.objects.confirm()
    return verdict


def _check_parts(run: Run, findings: Findings) -> None:
    for group in (run.record.control_plane, *run.record.workers):
        if (row := run.group_rows.get(group.uuid)) and row.operation != "DELETE":
            health.check_group(findings, run.snapshot, group, row, run.scalable(group), run.clock)
    for release in addons.releases(run):
        health.check_release(findings, f"addon/{release.name}", release, run.clock)
    if autoscaler.autoscaled_groups(run):
        installed = autoscaler.release(run)
        health.check_release(findings, SUBJECT, installed, run.clock)
        if installed and installed.ready and run.settings.read_autoscaler_status:
            _check_autoscaler(run, findings, installed)
    credential_watch.check(run, findings)
    for subject, refusal in run.refused.items():
        findings.fault(subject, refusal)
    for notice in outcome.notices(run.record):
        findings.note("notices", notice)


def _check_autoscaler(run: Run, findings: Findings, installed: Release) -> None:
    reading = workload.autoscaler_status(run.names, run.snapshot, run.settings)
    run.clock.expire_at(reading.at + run.settings.autoscaler_status_interval)
    if reading.error:
        findings.note(SUBJECT, f"Its status cannot be read from here: {reading.error}")
        return
    expected = {}
    for group in autoscaler.autoscaled_groups(run):
        row = run.group_row(group.uuid)
        since = epoch(row.updated_at or row.created_at)
        expected[group_manifests.name(run.names, group)] = Expectation(group.name, since)
    report = autoscaler_report.parse(reading.text, expected) if reading.text else None
    scan = dict(run.record.cluster.autoscaler_flags).get("scan-interval")
    autoscaler_health.check_report(
        findings,
        report,
        expected,
        read_at=reading.at,
        installed_at=installed.since,
        grace=run.settings.autoscaler_grace + (2 * values.seconds(scan) if scan else 0),
    )
    # An older reading could undo what another conductor has mirrored since.
    if report and reading.fresh and run.row.status != fields.CREATE_FAILED:
        with run.noting_refusal(SUBJECT):
            run.objects.keep(autoscaler_manifests.status_mirror(run.renderer, report.meaning()))
