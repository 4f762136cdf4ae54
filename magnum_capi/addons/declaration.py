"""What an add-on's declaration holds."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass

MINORS = range(31, 37)  # of Kubernetes

ByMinor = Mapping[int, str]


def by_minor(*values: str) -> ByMinor:
    """From the first minor on. The last value holds for the rest."""
    return {minor: values[min(i, len(values) - 1)] for i, minor in enumerate(MINORS)}


def nearest(table: ByMinor, minor: int) -> str:
    return table[min(table, key=lambda known: (abs(known - minor), known))]


@dataclass(frozen=True, slots=True)
class Source:
    """A HelmRepository. ``./run generate`` writes it into etc/management.yaml."""

    name: str
    url: str


class Core(enum.Enum):
    """Why a cluster has an add-on that it cannot do without."""

    ALWAYS = enum.auto()
    NETWORK_DRIVER = enum.auto()  # the template's network_driver is the add-on's name
    VOLUMES = enum.auto()


class Need(enum.Enum):
    """What a switch is refused without."""

    OCTAVIA = enum.auto()
    MANILA = enum.auto()
    KEYSTONE_ALLOWED = enum.auto()


@dataclass(frozen=True, slots=True)
class Switch:
    """The cluster label that turns an add-on on or off. The table of labels has it from here."""

    label: str
    help: str
    default: bool = False  # for new clusters only
    needs: Need | None = None
    replaces_nodes: bool = False
    word: str | None = None  # what turns it on, if not true
    words_without_effect: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Rewritten:
    """A field of the chart's that a controller changes. Flux is not to take that for drift."""

    path: str
    target: Mapping[str, str]  # as Flux selects objects


@dataclass(frozen=True, slots=True)
class Declaration:
    name: str
    chart: str
    source: Source
    namespace: str
    versions: ByMinor
    # Each repository with its tags. An empty tag means that this minor does not use it.
    images: Mapping[str, ByMinor]
    switch: Core | Switch
    # The key of the cloud Secret whose values it takes. A rotation waits for it.
    secret_values: str | None = None
    ports: tuple[int, ...] = ()  # TCP, on the nodes' own addresses
    rewritten: tuple[Rewritten, ...] = ()

    @property
    def awaited(self) -> bool:
        """Whether a create or an upgrade waits for it."""
        return isinstance(self.switch, Core)

    def images_of(self, version: str, minor: int) -> list[str] | None:
        """None for a version that the driver does not pin."""
        minors = [each for each, pinned in self.versions.items() if pinned == version]
        if not minors:
            return None
        own = min(minors, key=lambda each: abs(each - minor))
        return [f"{image}:{tags[own]}" for image, tags in self.images.items() if tags[own]]


def mirror_path(image: str) -> str:
    """Where an image lies under a prefix: those of registry.k8s.io directly, as kubeadm's do."""
    registry, _, path = image.partition("/")
    return path.rpartition("/")[2] if registry == "registry.k8s.io" else path


def mirrored(image: str, prefix: str | None) -> str:
    return f"{prefix}/{mirror_path(image)}" if prefix else image
