"""Kubernetes versions: how people write them, and which may follow which."""

import re
from collections.abc import Collection
from typing import NamedTuple

from magnum_capi.errors import InvalidInput
from magnum_capi.spec.catalog import Image

# Older autoscalers cannot follow Cluster API's v1beta2 references.
OLDEST_MINOR = 30
SUPPORTED_MINORS = range(31, 37)

# Vendors and packagers add their own build, as in v1.34.3+rke2r1. A pre-release is another version.
_WRITTEN = re.compile(
    r"(?:(?:k8s|kube|kubernetes)[-_ ]?)?v?1\.([0-9]{1,3})(?:\.(?:([0-9]{1,3})|x))?"
    r"(?:[-+_~](?!alpha|beta|rc)[-+.~\w]{1,80})?",
    re.I | re.A,
)


class Version(NamedTuple):
    minor: int
    patch: int | None

    def __str__(self) -> str:
        return f"v1.{self.minor}" + ("" if self.patch is None else f".{self.patch}")


def parse(text: str) -> Version:
    match = _WRITTEN.fullmatch(text.strip())
    if not match:
        raise ValueError("a Kubernetes version such as v1.34.3")
    return Version(int(match[1]), int(match[2]) if match[2] else None)


def minor(version: str) -> int:
    return int(version.split(".")[1])


def of_image(image: Image) -> Version | None:
    if not image.kube_version:
        return None
    try:
        return parse(image.kube_version)
    except ValueError as error:
        raise InvalidInput(
            f"Image {image.name!r} has kube_version={image.kube_version[:80]!r}. Ask its owner to "
            f"set that to {error}."
        ) from None


def choose(tag: Version | None, image: Image) -> str:
    """The version that label kube_tag and the image agree on. There is no default."""
    stated = [version for version in (tag, of_image(image)) if version]
    complete = {version for version in stated if version.patch is not None}
    if len({version.minor for version in stated}) > 1 or len(complete) > 1:
        raise InvalidInput(
            f"Label kube_tag asks for {tag}, but image {image.name!r} holds {stated[1]}. "
            "Drop the label, or use an image of that version."
        )
    if not complete:
        raise InvalidInput(
            f"The Kubernetes version is unknown. Set label kube_tag to a full version such as "
            f"v1.34.3, or the property kube_version on image {image.name!r}. Note that --labels "
            "drops the template's labels unless --merge-labels is given."
        )
    version = complete.pop()
    if version.minor < OLDEST_MINOR:
        raise InvalidInput(
            f"Kubernetes {version} is too old. Use an image and a kube_tag of "
            f"v1.{SUPPORTED_MINORS[0]} or later."
        )
    return str(version)


def of_upgrade(template: str, tag: Version | None, image: Image) -> str:
    """Only the template's kube_tag counts here, so no label of the tenant's is a cure."""
    stated = of_image(image)
    try:
        return choose(tag, image)
    except InvalidInput:
        raise InvalidInput(
            f"Template {template!r} gives no Kubernetes version to upgrade to: its kube_tag is "
            f"{tag or 'unset'}, and the kube_version of image {image.name!r} is "
            f"{stated or 'unset'}. Use another template, or ask its owner to correct it."
        ) from None


def notices(version: str) -> list[str]:
    if minor(version) in SUPPORTED_MINORS:
        return []
    return [
        f"Kubernetes {version} is outside the supported v1.{SUPPORTED_MINORS[0]} to "
        f"v1.{SUPPORTED_MINORS[-1]}. It gets the add-ons and autoscaler of the nearest known minor."
    ]


def check_upgrade(running: Collection[str], wanted: str) -> None:
    """``running`` holds the version of each node. They differ after an upgrade that stalled."""
    oldest, newest, there = min(map(parse, running)), max(map(parse, running)), parse(wanted)
    if there < newest or there.minor > oldest.minor + 1:
        here = newest if there < newest else oldest
        fault = "is a downgrade" if there < newest else "skips a minor version"
        choices = f"{newest}, or a later v1.{newest.minor}"
        if newest.minor == oldest.minor:
            choices = f"{newest}, a later v1.{newest.minor}, or v1.{newest.minor + 1}"
        raise InvalidInput(f"Going from {here} to {wanted} {fault}. Use a template for {choices}.")
