"""What etc/management.yaml declares, read from the installed copy."""

from importlib import resources

import yaml

from magnum_capi.kinds import Object

MANAGEMENT = "management.yaml"


def path(file: str = MANAGEMENT) -> str:
    return str(resources.files("magnum_capi.etc") / file)


def objects(*kinds: str, file: str = MANAGEMENT) -> list[Object]:
    text = (resources.files("magnum_capi.etc") / file).read_text("utf-8")
    return [obj for obj in yaml.safe_load_all(text) if obj and obj["kind"] in kinds]
