"""What a label declaration holds. The declarations are in ``labels``."""

import enum
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from magnum_capi.spec.labels.values import Value

T = TypeVar("T")


class Scope(enum.Enum):
    CREATION = "cluster, at creation"
    CLUSTER = "cluster"
    GROUP = "cluster or node group"
    WORKERS = "node group, or cluster for default-worker"

    @property
    def is_for_groups(self) -> bool:
        return self in (Scope.GROUP, Scope.WORKERS)


class Change(enum.Enum):
    """What it takes to change the label on a running cluster."""

    IN_PLACE = "changes in place"
    ADDONS = "restarts, installs or removes add-ons"
    NODES = "can replace nodes"
    NEVER = "cannot change"


@dataclass(frozen=True, eq=False)
class Label(Generic[T]):
    name: str
    value: Value[T]
    default: str | None  # as a user would write it
    scope: Scope
    topic: str
    help: str
    aliases: tuple[str, ...] = ()
    change: Change = Change.NEVER


class Table:
    """Collects declarations in the order in which the docs show them."""

    def __init__(self) -> None:
        self.labels: list[Label[Any]] = []
        self.by_name: dict[str, Label[Any]] = {}
        self.section("", Scope.CLUSTER, Change.NEVER)

    def section(self, topic: str, scope: Scope, change: Change) -> None:
        self._topic, self._scope, self._change = topic, scope, change

    def add(
        self,
        name: str,
        value: Value[T],
        default: str | None,
        help: str,
        *aliases: str,
        change: Change | None = None,
    ) -> Label[T]:
        change = change or self._change
        label = Label(name, value, default, self._scope, self._topic, help, aliases, change)
        self.labels.append(label)
        self.by_name.update(dict.fromkeys((name, *aliases), label))
        return label
