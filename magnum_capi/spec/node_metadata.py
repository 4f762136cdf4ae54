"""A group's Node labels and taints. One that Kubernetes would refuse stops a kubelet."""

import re

from magnum_capi.errors import InvalidInput
from magnum_capi.spec import names
from magnum_capi.spec.fields import GroupRow
from magnum_capi.spec.labels.reading import shown
from magnum_capi.spec.labels.values import DNS_NAME, MAX_ITEMS
from magnum_capi.spec.model import Pairs, Taint

EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
KEY = re.compile(rf"((?=[^/]{{1,253}}/){DNS_NAME}/)?{names.LABEL_VALUE.pattern}")
_RULE = "up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"


def labels(row: GroupRow) -> Pairs:
    own = {
        names.NODE_GROUP_LABEL: names.label_value(row.name),
        names.NODE_ROLE_LABEL: names.label_value(row.role),
    }
    if row.role == "control-plane":
        raise InvalidInput(
            "Field role: control-plane would mark workers as such. Use another role."
        )
    _check_size("node_labels", len(row.node_labels))
    for key, value in row.node_labels.items():
        _check_pair("node_labels", key, value)
        if key in own:
            raise InvalidInput(f"Field node_labels: the driver sets {key} itself. Drop it.")
    return tuple(sorted({**row.node_labels, **own}.items()))


def taints(row: GroupRow) -> tuple[Taint, ...]:
    _check_size("node_taints", len(row.node_taints))
    found: dict[tuple[str, str], Taint] = {}
    for item in row.node_taints:
        taint = Taint(item.get("key", ""), item.get("effect", ""), item.get("value") or None)
        _check_pair("node_taints", taint.key, taint.value or "")
        if taint.effect not in EFFECTS:
            raise InvalidInput(
                f"Field node_taints: the effect cannot be {shown(taint.effect)}. "
                f"Use one of {', '.join(EFFECTS)}."
            )
        if found.setdefault((taint.key, taint.effect), taint) != taint:
            raise InvalidInput(
                f"Field node_taints: {taint.key}:{taint.effect} has two values. Give it once."
            )
    return tuple(found[key] for key in sorted(found))


def notices(row: GroupRow) -> list[str]:
    return [
        f"Its nodes have the label {key}={names.label_value(text)}."
        for key, text in ((names.NODE_GROUP_LABEL, row.name), (names.NODE_ROLE_LABEL, row.role))
        if names.label_value(text) != text
    ]


def _check_size(field: str, size: int) -> None:
    if size > MAX_ITEMS:
        raise InvalidInput(f"Field {field} has {size} items. Use at most {MAX_ITEMS}.")


def _check_pair(field: str, key: str, value: str) -> None:
    if not KEY.fullmatch(key):
        raise InvalidInput(
            f"Field {field}: the key cannot be {shown(key)}. Use {_RULE}, after a DNS name and "
            "a slash if you like."
        )
    if value and not names.LABEL_VALUE.fullmatch(value):
        raise InvalidInput(f"Field {field}: {key} cannot be {shown(value)}. Use {_RULE}.")
