"""magnum-capi status: the fleet as a table, or one cluster as a tree."""

import argparse
from collections.abc import Iterator, Sequence

from magnum_capi.cli import filters, metrics, output, session
from magnum_capi.cli.output import Painter
from magnum_capi.errors import InvalidInput
from magnum_capi.fleet import inventory, survey
from magnum_capi.fleet.survey import ClusterState, GroupState
from magnum_capi.status.findings import AUTOSCALER, addon_subject, group_subject
from magnum_capi.status.reasons import fit

_REASON_WIDTH = 70

# A text, and the branches under it.
_Branch = tuple[str, Sequence["_Branch"]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "cluster", nargs="?", metavar="CLUSTER", help="a name or UUID (default: every cluster)"
    )
    parser.add_argument(
        "--wide", action="store_true", help="add each cluster's project, image and add-on versions"
    )
    filters.add_arguments(parser)
    output.add_color(parser)
    found = "a cluster has failed, is unhealthy or has drifted"
    session.add_arguments(parser, "prometheus", found=found)


@session.command
def run(args: argparse.Namespace) -> int:
    one, narrowing = args.cluster is not None, filters.given(args)
    if one and narrowing:
        raise InvalidInput(f"{narrowing[0]} narrows the whole fleet. Leave out the cluster's name.")
    paint = output.painter(args.color)
    chosen = [inventory.own_cluster(args.cluster)] if one else inventory.own_clusters()
    states, outage = survey.gather(filters.of_rows(args, chosen))
    states = [state for state in states if filters.admit(args, state)]
    if args.format == "prometheus":
        print(metrics.text(states, management_up=not outage), end="")
    elif args.format == "json":
        output.as_json(states[0] if one else states)
    elif one:
        output.line(f"{states[0].name} ({states[0].uuid})")
        _print_tree(list(_branches(states[0])), paint)
    elif states:
        _print_fleet(states, paint, wide=args.wide)
    else:
        print("No cluster matches." if chosen else "This driver has no clusters.")
    for error in dict.fromkeys(state.behind_error for state in states if state.behind_error):
        output.warn(f"What is behind is not known. {error}")
    if outage:
        raise outage
    return session.exit_code(args, any(state.why_attention for state in states))


def _print_fleet(states: Sequence[ClusterState], paint: Painter, *, wide: bool) -> None:
    output.table(
        (
            *("NAME", "UUID", "VERSION", "STATUS", "HEALTH", "READY", "AUTOSCALER", "DRIFT"),
            *("TEMPLATE", "BEHIND", *(("PROJECT", "IMAGE", "ADD-ONS") if wide else ()), "REASON"),
        ),
        (
            (
                *(state.name, state.uuid, state.version, state.status, state.health),
                _ready(state.groups),
                state.autoscaler,
                None if state.drift is None else len(state.drift),
                state.template or state.template_uuid,
                None if state.behind is None else ",".join(state.behind) or "nothing",
                *(_more_columns(state) if wide else ()),
                _blocking_reason(state),
            )
            for state in states
        ),
        paint,
    )


def _more_columns(state: ClusterState) -> tuple[str | None, ...]:
    images = dict.fromkeys(filter(None, (state.image, *(group.image for group in state.groups))))
    addons = (f"{name}={version}" for name, version in state.addon_versions.items())
    return state.project_id, ",".join(images) or None, ",".join(addons) or None


def _ready(groups: Sequence[GroupState]) -> str | None:
    live = [group for group in groups if group.desired is not None]
    ready, desired = sum(g.ready or 0 for g in live), sum(g.desired or 0 for g in live)
    return f"{ready}/{desired}" if live else None


def _blocking_reason(state: ClusterState) -> str | None:
    unsettled = None if state.status.endswith("_COMPLETE") else state.reason
    blocked = (f"{group.name}: {group.blocked}" for group in state.groups if group.blocked)
    text = state.why_attention or unsettled or next(blocked, None)
    return text and fit(text, _REASON_WIDTH)


def _branches(state: ClusterState) -> Iterator[_Branch]:
    yield f"project {state.project_id}, namespace {state.namespace}", ()
    yield f"template: {state.template or 'unnamed'} ({state.template_uuid})", ()
    yield f"status: {state.status}", _leaves(state.reason)
    shown_below = {AUTOSCALER.key, *(group_subject(group.name).key for group in state.groups)}
    shown_below |= {addon_subject(name).key for name, s in state.addons.items() if s == "ready"}
    notes = [
        f"{subject}: {text}"
        for subject, text in state.health_reasons.items()
        if subject not in shown_below
    ]
    yield f"health: {state.health}", _leaves(*notes)
    for group in state.groups:
        yield f"node group {group.name} ({group.role}): {group.status}", _group(group)
    if state.autoscaler:
        yield f"autoscaler: {state.autoscaler}", _leaves(state.autoscaler_detail)
    if state.addons:
        versions = ", ".join(map(" ".join, state.addon_versions.items()))
        yield f"add-ons: {', '.join(map(' '.join, state.addons.items()))}", _leaves(versions)
    if state.behind is not None:
        lags = (f"{name}: {summary}" for name, summary in state.behind.items())
        yield f"behind the current settings: {len(state.behind) or 'nothing'}", _leaves(*lags)
    for command in state.trials:
        yield f"a {command} has begun, and has not seen the cluster healthy since", ()
    if state.drift is not None:
        yield f"drift: {len(state.drift) or 'none'}", _leaves(*state.drift)
    if state.disagreements:
        yield "disagreements:", _leaves(*state.disagreements)
    if state.error:
        yield f"error: {state.error}", ()


def _group(group: GroupState) -> list[_Branch]:
    counts = f"{group.node_count} in Magnum"
    if group.desired is not None:
        counts = f"{group.ready} ready, {group.desired} desired, {counts}, at {group.version}"
    sizing = {True: ", autoscaled", False: ", fixed size", None: ""}[group.autoscaled]
    if group.managed_by:
        sizing = f", managed by {group.managed_by}"
    changes = _leaves(*map(str, reversed(group.history)))
    leaves = _leaves(
        f"nodes: {counts}",
        group.image and f"image: {group.image}{f' ({group.image_id})' if group.image_id else ''}",
        ", ".join(f"{size} in {title}" for title, size in group.placements.items()),
        *(f"held: {each}" for each in group.holds),
        f"bounds: {group.min_node_count} to {group.max_node_count or 'no maximum'}{sizing}",
        group.reason and f"reason: {group.reason}",
        group.blocked and f"blocked: {group.blocked}",
        group.health and f"last health poll: {group.health}",
    )
    return [*leaves, ("history:", changes)] if changes else leaves


def _leaves(*texts: str | None) -> list[_Branch]:
    return [(text, ()) for text in texts if text]


def _print_tree(branches: Sequence[_Branch], paint: Painter, indent: str = "") -> None:
    for number, (text, children) in enumerate(branches, start=1):
        joint, below = ("`- ", "   ") if number == len(branches) else ("|- ", "|  ")
        output.paragraph(text, indent + joint, indent + below, paint)
        _print_tree(children, paint, indent + below)
