"""The optional features that put objects where an ordinary read does not look.

A cluster that uses one says so in its record's annotations. So its objects are still found after
the option is unset, and no other cluster pays for the looking.
"""

import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass

import msgspec

from magnum_capi.conf import Settings
from magnum_capi.spec import annotations
from magnum_capi.spec.names import Location

BY_RESOURCE_SET = "resource_set"
_REFERENCE = re.compile(r"[a-z0-9][a-z0-9-]{0,62}/[a-z0-9][a-z0-9.-]{0,62}")


@dataclass(frozen=True, slots=True)
class Features:
    machine_pools: bool = False
    # As <namespace>/<name>: the Cluster beside which the autoscaler's resource set lies.
    management_cluster: str | None = None
    adopted: Location | None = None

    @classmethod
    def configured(cls, settings: Settings) -> "Features":
        by_resource_set = settings.autoscaler_delivery == BY_RESOURCE_SET
        reference = _valid(settings.management_cluster) if by_resource_set else None
        return cls(bool(settings.machine_pool_template), reference)

    @classmethod
    def annotated(cls, found: Mapping[str, str]) -> "Features":
        reference = _valid(found.get(annotations.MANAGEMENT_CLUSTER))
        adopted = None
        with contextlib.suppress(KeyError, msgspec.DecodeError):
            adopted = msgspec.json.decode(found[annotations.LOCATION], type=Location)
        return cls(annotations.MACHINE_POOLS in found, reference, adopted)

    def annotations(self) -> dict[str, str]:
        wanted = {
            annotations.MACHINE_POOLS: "true" if self.machine_pools else None,
            annotations.MANAGEMENT_CLUSTER: self.management_cluster,
            annotations.LOCATION: self.adopted and msgspec.json.encode(self.adopted).decode(),
        }
        return {key: value for key, value in wanted.items() if value}

    def over(self, below: "Features") -> "Features":
        return Features(
            self.machine_pools or below.machine_pools,
            self.management_cluster or below.management_cluster,
            self.adopted or below.adopted,
        )


def _valid(reference: str | None) -> str | None:
    return reference if reference and _REFERENCE.fullmatch(reference) else None
