"""magnum-capi restore: takes a cluster's etcd back to a snapshot."""

import argparse
import dataclasses

from magnum_capi.cli import output, session
from magnum_capi.engine import runtime
from magnum_capi.errors import Unavailable
from magnum_capi.fleet import inventory
from magnum_capi.operations import restore
from magnum_capi.spec.snapshots import Order, State, title

_PAUSE, _PATIENCE = 5, 600
_WAITS = {
    State.ORDERED: "Waiting for the node, which looks for an order every two minutes.",
    State.BEGUN: "The node is restoring the snapshot.",
    State.DONE: "Restored.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("cluster", metavar="CLUSTER", help="a name or UUID")
    add("--snapshot", metavar="TIME", help="the start of its name (default: the newest)")
    add("--node", metavar="NAME", help="the control plane node to keep (default: a ready one)")
    session.add_arguments(parser, writes=True)


@session.command
def run(args: argparse.Namespace) -> int:
    uuid, as_text = inventory.own_cluster(args.cluster).uuid, args.format != "json"
    planned = restore.begin(inventory.admin(), uuid, args.snapshot, args.node, write=args.yes)
    if as_text:
        _print_plan(planned)
    if args.yes:
        _follow(uuid, planned.order, as_text)
    if not as_text:
        output.as_json({"written": args.yes, **dataclasses.asdict(planned)})
    elif not args.yes:
        print(output.DRY_RUN)
    return 0


def _print_plan(planned: restore.Planned) -> None:
    order, last = planned.order, planned.last
    output.section("Snapshots", [" ".join(title(each.name) for each in planned.snapshots)])
    if last:
        state = f"unfinished ({last.state}), and this finishes it" if last == order else last.state
        output.section("The last restore", [f"Of {title(last.snapshot)}: {state}. {last.error}"])
    output.paragraph(
        f"Node {order.node} takes etcd back to {title(order.snapshot)}, and the API is "
        "down meanwhile. The cluster forgets all that has changed since. Volumes keep their "
        "data, and newer volumes and load balancers stay in the cloud."
    )
    heading = "Then these are replaced, as other members of etcd or as newer than the snapshot"
    output.section(heading, order.machines)


def _follow(uuid: str, order: Order, as_text: bool) -> None:
    clock, said = runtime.current().clock, None
    heard = clock.monotonic()
    while said is not State.DONE:
        try:
            state, heard = restore.follow(inventory.admin(), uuid, order), clock.monotonic()
        except Unavailable:
            if clock.monotonic() > heard + _PATIENCE:
                output.warn("The restore may go on. Run this again without --yes to see.")
                raise
        else:
            if as_text and state is not said:
                output.line(_WAITS[state])
            said = state
        if said is not State.DONE:
            clock.sleep(_PAUSE)
