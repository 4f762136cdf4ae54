"""magnum-capi check: whether a cluster could be made, and the cure for what stands in the way."""

import argparse
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from magnum_capi.cli import config, output
from magnum_capi.cli.checks import (
    api,
    controllers,
    drivers,
    openstack,
    options,
    permissions,
    sources,
    templates,
)
from magnum_capi.cli.checks.finding import Code, Finding, failure
from magnum_capi.conf import Settings
from magnum_capi.errors import DriverError

Check = Callable[[Settings], Iterator[Finding]]

_OF_MAGNUM: dict[str, Check] = {
    "Drivers": drivers.check,
    "Database": openstack.database,
    "Keystone": openstack.keystone,
    "Templates": templates.check,
}
_OF_MANAGEMENT: dict[str, Check] = {
    "Clocks": api.clocks,
    "CRDs": api.definitions,
    "Permissions": permissions.check,
    "Controllers": controllers.check,
    "Releases": controllers.releases,
    "Chart sources": sources.check,
    "Autoscaler delivery": controllers.resource_set_target,
}


@dataclass(frozen=True, slots=True)
class Result:
    check: str
    findings: list[Finding]

    @property
    def code(self) -> Code:
        return max(finding.code for finding in self.findings)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    config.add_argument(parser)
    output.add_format(parser)
    parser.epilog = (
        "Run it as Magnum's user, on each conductor's host. Nothing is changed. Exit codes, as "
        "for magnum-status upgrade check: 0 success, 1 a warning, 2 a failure."
    )


def run(args: argparse.Namespace) -> int:
    results = []
    for result in _results(config.or_default(args.config_file)):
        results.append(result)
        if args.format == "table":
            _print(result)
    if args.format == "json":
        output.as_json({"checks": [_as_data(result) for result in results]})
    return max(result.code for result in results)


def _results(files: list[str]) -> Iterator[Result]:
    """Stops where the rest could only repeat a failure."""
    try:
        settings = config.load(files)
    except DriverError as error:
        cure = "Give --config-file a file that this user may read, and correct what is named."
        yield Result("Config", [failure(error.operator_text, cure)])
        return
    yield from _run({"Config": functools.partial(options.check, files=files)}, settings)
    yield from _run(_OF_MAGNUM, settings)
    [connection] = _run({"Management API": api.connection}, settings)
    yield connection
    if connection.code is not Code.FAILURE:
        yield from _run(_OF_MANAGEMENT, settings)


def _run(checks: dict[str, Check], settings: Settings) -> Iterator[Result]:
    for name, check in checks.items():
        findings: list[Finding] = []
        try:
            findings.extend(check(settings))
        except DriverError as error:
            text = f"This check could not finish. {error.operator_text}"
            findings.append(failure(text, "Mend the failures above, and check again."))
        if findings:
            yield Result(name, findings)


def _print(result: Result) -> None:
    print(f"{result.code.name.title():9}{result.check}", flush=True)
    for finding in result.findings:
        mark = "-" if finding.code is Code.SUCCESS else "!"
        output.paragraph(finding.text, f"{'':9}{mark} ")
        if finding.cure:
            output.paragraph(finding.cure, f"{'':11}Cure: ")


def _as_data(result: Result) -> dict[str, object]:
    findings = [
        {"result": each.code.name.lower(), "details": each.text, "cure": each.cure}
        for each in result.findings
    ]
    return {"check": result.check, "result": result.code.name.lower(), "findings": findings}
