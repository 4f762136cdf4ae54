"""The optional features that put objects where an ordinary read does not look.

A cluster that uses one says so in its record's annotations. So its objects are still found after
the option is unset, and no other cluster pays for the looking.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from magnum_capi.conf import Settings
from magnum_capi.spec import annotations

BY_RESOURCE_SET = "resource_set"
_REFERENCE = re.compile(r"[a-z0-9][a-z0-9-]{0,62}/[a-z0-9][a-z0-9.-]{0,62}")


@dataclass(frozen=True, slots=True)
class Features:
    machine_pools: bool = False
    # As <namespace>/<name>: the Cluster beside which the autoscaler's resource set lies.
    management_cluster: str | None = None

    @classmethod
    def configured(cls, settings: Settings) -> "Features":
        by_resource_set = settings.autoscaler_delivery == BY_RESOURCE_SET
        reference = _valid(settings.management_cluster) if by_resource_set else None
        return cls(bool(settings.machine_pool_template), reference)

    @classmethod
    def annotated(cls, found: Mapping[str, str]) -> "Features":
        reference = _valid(found.get(annotations.MANAGEMENT_CLUSTER))
        return cls(annotations.MACHINE_POOLS in found, reference)

    def annotations(self) -> dict[str, str]:
        wanted = {
            annotations.MACHINE_POOLS: "true" if self.machine_pools else None,
            annotations.MANAGEMENT_CLUSTER: self.management_cluster,
        }
        return {key: value for key, value in wanted.items() if value}

    def over(self, below: "Features") -> "Features":
        return Features(
            self.machine_pools or below.machine_pools,
            self.management_cluster or below.management_cluster,
        )


def _valid(reference: str | None) -> str | None:
    return reference if reference and _REFERENCE.fullmatch(reference) else None
