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


@dataclass(frozen=True, eq=False)
class Label(Generic[T]):
    name: str
    value: Value[T]
    default: str | None  # as a user would write it
    scope: Scope
    topic: str
    help: str
    aliases: tuple[str, ...] = ()


class Table:
    """Collects declarations in the order in which the docs show them."""

    def __init__(self) -> None:
        self.labels: list[Label[Any]] = []
        self.by_name: dict[str, Label[Any]] = {}
        self._topic, self._scope = "", Scope.CLUSTER

    def section(self, topic: str, scope: Scope) -> None:
        self._topic, self._scope = topic, scope

    def add(
        self, name: str, value: Value[T], default: str | None, help: str, *aliases: str
    ) -> Label[T]:
        label = Label(name, value, default, self._scope, self._topic, help, aliases)
        self.labels.append(label)
        self.by_name.update(dict.fromkeys((name, *aliases), label))
        return label
