"""The files in etc, read from the installed copy."""

from importlib import resources

import yaml

from magnum_capi.conf import Settings
from magnum_capi.kinds import Kind, Object
from magnum_capi.spec.features import BY_RESOURCE_SET

MANAGEMENT = "management.yaml"
# In machine-pools.yaml, it stands for the operator's provider.
POOL_PLACEHOLDER = "examplemachinepools"


def needed(settings: Settings) -> list[str]:
    """The files that the management cluster must have under these options."""
    files = [MANAGEMENT]
    if settings.machine_pool_template:
        files.append("machine-pools.yaml")
    if settings.autoscaler_delivery == BY_RESOURCE_SET:
        files.append("resource-set.yaml")
    return files


def text(file: str, provider: Kind | None = None) -> str:
    found = (resources.files("magnum_capi.etc") / file).read_text("utf-8")
    if not provider:
        return found
    rule = "[{}]\n    resources: [{}]".format
    example = rule("infrastructure.cluster.x-k8s.io", POOL_PLACEHOLDER)
    return found.replace(example, rule(provider.group, provider.plural))


def path(file: str = MANAGEMENT) -> str:
    return str(resources.files("magnum_capi.etc") / file)


def objects(*kinds: str, file: str = MANAGEMENT) -> list[Object]:
    return [obj for obj in yaml.safe_load_all(text(file)) if obj and obj["kind"] in kinds]
