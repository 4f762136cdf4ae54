"""The plans of many clusters in a few lines, for ``magnum-capi diff --all``."""

import collections
from collections.abc import Sequence
from dataclasses import dataclass

from magnum_capi import kinds
from magnum_capi.cli import output
from magnum_capi.engine.preview import Preview
from magnum_capi.objects.changes import Change
from magnum_capi.status.reasons import counted


@dataclass(frozen=True, slots=True)
class Entry:
    name: str
    uuid: str
    plan: Preview
    error: str | None = None  # why it has no plan


def print_summary(entries: Sequence[Entry]) -> None:
    changing = [each for each in entries if each.plan.changes_something]
    titles = collections.Counter(
        title for each in changing for title in dict.fromkeys(map(_title, _changes(each.plan)))
    )
    if titles:
        output.table(("CLUSTERS", "CHANGE"), ((n, title) for title, n in titles.most_common()))
        print()
    if listed := [each for each in entries if each.plan.changes_something or _remark(each)]:
        output.table(
            ("NAME", "UUID", "CHANGES", "NODES REPLACED", "NODES REMOVED", "REMARK"),
            (
                (each.name, each.uuid, len(_changes(each.plan)), *_nodes(each), _remark(each))
                for each in listed
            ),
        )
        print()
    replaced, removed = (sum(_nodes(each)[index] for each in entries) for index in (0, 1))
    uninstalled = sum(len(each.plan.uninstalls) for each in entries)
    print(f"{len(changing)} of {counted(len(entries), 'cluster')} would change.")
    print(
        f"{counted(replaced, 'node')} would be replaced, {removed} removed, and "
        f"{counted(uninstalled, 'release')} uninstalled."
    )
    if unknown := sum(bool(each.error) for each in entries):
        print(f"That leaves out {counted(unknown, 'cluster')} for which there is no plan.")


def _changes(plan: Preview) -> tuple[Change, ...]:
    return *plan.objects, *plan.rows


def _title(change: Change) -> str:
    """Only releases have the same name in every cluster."""
    name = f" {change.name}" if change.kind == kinds.HELM_RELEASE.name else ""
    paths = [each.path for each in change.fields if not each.path.startswith("metadata.")]
    more = f" and {len(paths) - 3} more" if len(paths) > 3 else ""
    return f"{change.action} {change.kind}{name}{': ' if paths else ''}{', '.join(paths[:3])}{more}"


def _nodes(entry: Entry) -> tuple[int, int]:
    plan = entry.plan
    return sum(each.nodes for each in plan.replacements), sum(each.nodes for each in plan.removals)


def _remark(entry: Entry) -> str | None:
    return entry.error or next(iter((*entry.plan.refused, *entry.plan.disagreements)), None)
