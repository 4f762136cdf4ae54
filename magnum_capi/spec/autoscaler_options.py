"""Checks the options that reach every cluster's autoscaler at its next poll."""

import re
from collections.abc import Iterator
from decimal import Decimal

from magnum_capi.conf import Settings, misconfigured
from magnum_capi.spec import names
from magnum_capi.spec.labels.values import DNS_NAME
from magnum_capi.spec.node_metadata import KEY

_PATH = r"[a-z0-9]+([._-]+[a-z0-9]+)*"
_PATTERNS = {
    "autoscaler_image": (
        rf"([A-Za-z0-9.-]+(:[0-9]+)?/)?{_PATH}(/{_PATH})*",
        "an image with no scheme, tag or digest. Tags go into autoscaler_tags",
    ),
    "autoscaler_chart_version": (r"[-+.*^~<>=|,\w ]*[0-9*][-+.*\w]*", "a chart's version"),
    "autoscaler_chart_source": (DNS_NAME, "the name of a HelmRepository"),
    "source_namespace": (DNS_NAME, "the name of a namespace"),
    "autoscaler_priority_class": (f"({DNS_NAME})?", "the name of a PriorityClass"),
}
_RESOURCES = ("cpu", "memory", "ephemeral-storage")
_UNITS = {"": Decimal(1), "m": Decimal("0.001")} | {
    unit: Decimal(base) ** power
    for base, units in ((1000, ("k", "M", "G", "T")), (1024, ("Ki", "Mi", "Gi", "Ti")))
    for power, unit in enumerate(units, start=1)
}
_QUANTITY = re.compile(rf"([0-9]*\.?[0-9]+(?:e[0-9]{{1,2}})?)({'|'.join(_UNITS)})")
# The container runtime refuses less. People who mean 512Mi write 512m.
_LEAST_MEMORY = 6 * 2**20


def check(settings: Settings) -> None:
    if faults := [*_texts(settings), *_resources(settings)]:
        raise misconfigured(" ".join(faults))


def _texts(settings: Settings) -> Iterator[str]:
    for option, (pattern, wanted) in _PATTERNS.items():
        if not re.fullmatch(pattern, text := getattr(settings, option) or ""):
            yield f"{option} cannot be {text!r}. Use {wanted}."
    for key, value in settings.autoscaler_node_selector.items():
        if not KEY.fullmatch(key) or (value and not names.LABEL_VALUE.fullmatch(value)):
            yield f"autoscaler_node_selector: {key}:{value} is no label that a node can have."


def _resources(settings: Settings) -> Iterator[str]:
    requests, limits = settings.autoscaler_requests, settings.autoscaler_limits
    for option, given in (("autoscaler_requests", requests), ("autoscaler_limits", limits)):
        for name, text in given.items():
            amount = _amount(text)
            if name not in _RESOURCES:
                yield f"{option}: {name!r} is unknown. Use {', '.join(_RESOURCES)}."
            elif amount is None or (name == "memory" and 0 < amount < _LEAST_MEMORY):
                yield f"{option}: {name} cannot be {text!r}. Use a quantity such as 256Mi or 0.5."
    for name in requests.keys() & limits.keys():
        asked, most = _amount(requests[name]), _amount(limits[name])
        if asked and most is not None and asked > most:
            yield (
                f"autoscaler_requests: {name} {requests[name]} is above its limit of "
                f"{limits[name]}. Lower it, or raise autoscaler_limits."
            )


def _amount(text: str) -> Decimal | None:
    match = _QUANTITY.fullmatch(text)
    return Decimal(match[1]) * _UNITS[match[2]] if match else None
