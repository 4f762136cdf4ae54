"""What lies in a cluster's container: its snapshots, and the order to restore one.

``templates/node/etcd-backup.py`` is the other side of both formats.
"""

import contextlib
import enum
import hmac
import json
import re
from dataclasses import dataclass
from datetime import datetime

import msgspec

# On a line of its own, or in quotes: some stores answer in JSON whatever format is asked for.
_NAME = re.compile(r'(?<![^\n"])(\d{8}T\d{6}Z)-[0-9a-f]{32}\.tgz\.enc(?![^\n"])', re.ASCII)


@dataclass(frozen=True, slots=True, order=True)
class Backup:
    name: str
    taken: float  # by the store's clock


def title(name: str) -> str:
    """A snapshot's time. The rest of its name proves who made it, and that it is whole."""
    return name.partition("-")[0]


def listed(text: str) -> tuple[Backup, ...]:
    """The snapshots among a container's names, the oldest first."""
    found = []
    for match in _NAME.finditer(text):
        with contextlib.suppress(ValueError):
            found.append(Backup(match[0], datetime.fromisoformat(match[1]).timestamp()))
    return tuple(sorted(found))


class State(enum.StrEnum):
    ORDERED = "ordered"
    BEGUN = "begun"
    DONE = "done"
    FAILED = "failed"


@dataclass(frozen=True, slots=True)
class Order:
    """The node that it names carries it out once, and writes it back with the outcome."""

    id: int  # a stamp
    snapshot: str
    node: str
    retired: tuple[str, ...]  # the other control plane nodes, which stop once it is done
    machines: tuple[str, ...]  # those to replace then
    expires: int
    state: State = State.ORDERED
    error: str = ""

    def is_open(self, now: float) -> bool:
        return self.state in (State.ORDERED, State.BEGUN) and now < self.expires


def signed(order: Order, key: bytes) -> dict[str, str]:
    text = msgspec.json.encode(order).decode()
    return {"order": text, "mac": _mac(text, key)}


def verified(document: str, key: bytes) -> Order | None:
    """Anyone in the project can write there, and any of the cluster's admins can sign."""
    with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        found = json.loads(document)
        if hmac.compare_digest(_mac(found["order"], key), found["mac"]):
            return msgspec.json.decode(found["order"], type=Order)
    return None


def _mac(text: str, key: bytes) -> str:
    return hmac.new(key, text.encode(), "sha256").hexdigest()[:32]
