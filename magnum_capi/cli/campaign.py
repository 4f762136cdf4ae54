"""What the runs over the fleet share on the command line: options, the plan and the outcome."""

import argparse
import collections
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

from magnum_capi.cli import output, previews, session
from magnum_capi.engine.runtime import management
from magnum_capi.errors import InvalidInput
from magnum_capi.fleet import inventory, lease
from magnum_capi.fleet.waves import Job, Member, Pace, Run, Stage, interval
from magnum_capi.spec.labels.reading import shown
from magnum_capi.status.reasons import counted
from magnum_capi.text import printable

_WEEK = 7 * 86400
_AGAIN = "Run the same command again to go on."


def add_arguments(parser: argparse.ArgumentParser, timeout: int) -> None:
    add = parser.add_argument
    add("--project", metavar="ID", help="only this project's clusters")
    add("--canary", metavar="CLUSTER", help="goes first (default: the one with the fewest nodes)")
    output.add_list(parser, "--skip", "CLUSTER", "leave out")
    add("--include-unhealthy", action="store_true", help="also take clusters that are unhealthy")
    add("--ignore-windows", action="store_true", help="also start outside maintenance windows")
    for flag, low, high, default, text in (
        ("--batch", 1, 1000, 5, "clusters at a time, after the canary"),
        ("--max-failures", 0, 1000, 0, "clusters that may fail before it stops, but no canary"),
        ("--settle", 0, _WEEK, 120, "seconds that each must stay healthy, or may be unhealthy"),
        ("--timeout", 1, _WEEK, timeout, "seconds after which an unfinished cluster has failed"),
    ):
        text += f" (default {default})"
        add(flag, type=session.number(low, high), default=default, metavar="N", help=text)
    session.add_arguments(parser, writes=True)
    parser.epilog = (
        "Exit codes: 0 done, 1 a cluster or a service failed, 2 bad input, "
        f"{output.FOUND} done, but some clusters are skipped."
    )


def surveyed(
    args: argparse.Namespace,
    job: Job,
    clusters: list[Any],
    find: Callable[[str], Any] = inventory.own_cluster,
) -> Run:
    pace = Pace(
        batch=args.batch,
        settle=args.settle,
        timeout=args.timeout,
        include_unhealthy=args.include_unhealthy,
        ignore_windows=args.ignore_windows,
        max_failures=args.max_failures,
        canary=None if args.canary is None else find(args.canary).uuid,
        skip=frozenset(find(each).uuid for each in args.skip),
    )
    management().request("GET", "/api")

    def say(member: Member, text: str) -> None:
        done, left = len(run.at(Stage.DONE)), len(run.at(Stage.DUE, Stage.UNDER_WAY, Stage.FAILED))
        line = f"{time.strftime('%H:%M:%S')} [{done}/{done + left}] {member}: {text}"
        print(printable(line), file=sys.stderr if args.format == "json" else sys.stdout, flush=True)

    run = Run(job, pace, say, lease=lease.read() if args.yes else {})
    clusters = inventory.of_project(clusters, args.project)
    chosen = {each.uuid for each in clusters}
    if pace.canary and pace.canary not in chosen:
        raise InvalidInput(f"--canary {shown(args.canary)} is not among the chosen clusters.")
    run.survey(clusters, [each for each in inventory.own_clusters() if each.uuid not in chosen])
    canary = next((member for member in run.members if member.uuid == pace.canary), None)
    # One that has the change already has served, in an earlier run.
    if canary and canary.stage is Stage.SKIPPED:
        raise InvalidInput(f"--canary {canary} would be skipped. {canary.reason}")
    return run


def finish(args: argparse.Namespace, run: Run) -> int:
    """Prints the plan and, with --yes, carries it out. Gives the exit code."""
    table, interrupted = args.format == "table", False
    steps = {member.uuid: step for step, members in run.waves() for member in members}
    if table:
        _print_plan(run)
    if args.yes and steps:
        try:
            with lease.held(
                run.lease, run.job.command, int(5 * interval(args.settle))
            ) as run.renew:
                run.carry_out()
        except KeyboardInterrupt:
            interrupted = True
    if not table:
        clusters = [output.plain(m) | {"step": steps.get(m.uuid)} for m in run.members]
        output.as_json({"written": args.yes and bool(steps), "clusters": clusters})
    elif not steps:
        print("There is nothing to do.")
    elif args.yes:
        _print_outcome(run, interrupted)
    else:
        print(output.DRY_RUN)
    if interrupted:
        return 130
    if run.at(Stage.FAILED):
        return 1
    return output.FOUND if run.at(Stage.SKIPPED) else 0


def _print_plan(run: Run) -> None:
    due = run.at(Stage.DUE)
    for change, count in collections.Counter(c for m in due for c in m.changes).items():
        if change.fields:
            output.line(f"In {counted(count, 'cluster')}, {change}")
            previews.print_fields(change.fields)
            print()
    rows = [
        (step, m.name, m.uuid, m.project_id, m.nodes, ", ".join(map(str, m.changes)) or None)
        for step, members in run.waves()
        for m in members
    ]
    output.block(("STEP", "NAME", "UUID", "PROJECT", "NODES", "CHANGES"), rows)
    for note, count in collections.Counter(n for m in run.members for n in m.notes).items():
        output.paragraph(f"In {counted(count, 'cluster')}: {note}")
    if any(member.retry for member in run.members):
        print("No other cluster begins until those that an earlier run has changed are healthy.")
    _print_members("Skipped", run.at(Stage.SKIPPED))
    if current := run.at(Stage.CURRENT):
        print(f"Already current: {counted(len(current), 'cluster')}.")
    sys.stdout.flush()


def _print_outcome(run: Run, interrupted: bool) -> None:
    print()
    _print_members("Failed", run.at(Stage.FAILED))
    _print_members("Under way, which the conductors finish", run.at(Stage.UNDER_WAY))
    _print_members("Skipped", run.at(Stage.SKIPPED))
    titles = {Stage.DUE: "not begun"}
    stages = (Stage.DONE, Stage.FAILED, Stage.UNDER_WAY, Stage.DUE, Stage.SKIPPED)
    counts = [f"{len(run.at(each))} {titles.get(each, each)}" for each in stages if run.at(each)]
    print(f"Clusters: {', '.join(counts)}.")
    if run.at(Stage.FAILED):
        lead = "Stopped at a failure" if run.is_stopped else "A failure stops the next run"
        print(f"{lead}. Mend it, or leave it out with --skip. {_AGAIN}")
    elif interrupted:
        print(f"Interrupted. {_AGAIN}")


def _print_members(title: str, members: Sequence[Member]) -> None:
    texts = [f"{each}: {each.reason}" if each.reason else str(each) for each in members]
    output.section(title, texts, rest="    ")
