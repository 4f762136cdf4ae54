"""The types of label values. Each reads text as people type it, or raises ValueError."""

import abc
import dataclasses
import ipaddress
import re
from dataclasses import dataclass
from typing import ClassVar, Generic, Self, TypeVar

from magnum_capi.spec import versions

T = TypeVar("T")

MAX_ITEMS = 64
_QUOTES = {'"': '"', "'": "'", "\u201c": "\u201d", "\u2018": "\u2019"}
# cloud-init evaluates user data as Jinja, and Helm some values as Go templates.
_TEMPLATE_CODE = re.compile(r"\{[{%#]")
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
DNS_NAME = rf"{_DNS_LABEL}(\.{_DNS_LABEL})*"


# Stands for a full stop in a refusal that Magnum would cut there. People copy from those.
DOT = "\u2024"


def unquote(text: str) -> str:
    text = text.strip().replace(DOT, ".")
    while len(text) > 1 and _QUOTES.get(text[0]) == text[-1] and text[-1] not in text[1:-1]:
        text = text[1:-1].strip()
    return text


class Value(abc.ABC, Generic[T]):
    allowed: str  # what may be written, to follow "Use ..."
    is_list = False

    @abc.abstractmethod
    def parse(self, text: str) -> T: ...

    def read(self, text: str) -> T:
        """As ``parse``. The client joins a repeated key with commas, so equal repeats are one."""
        if self.is_list:
            return self.parse(text)
        found = {self.parse(unquote(part)) for part in text.strip(",; ").split(",")}
        if len(found) > 1:
            raise ValueError("it is given more than once, with different values")
        return found.pop()


class Switch(Value[bool]):
    allowed = "true or false (also yes/no, on/off, 1/0)"

    def parse(self, text: str) -> bool:
        if text.lower() in ("true", "yes", "on", "1"):
            return True
        if text.lower() in ("false", "no", "off", "0"):
            return False
        raise ValueError


N = TypeVar("N", int, float)


@dataclass
class Ranged(Value[N]):
    wording: ClassVar[str]
    low: N
    high: N

    def __post_init__(self) -> None:
        self.allowed = self.wording.format(self.low, self.high)

    @abc.abstractmethod
    def number(self, text: str) -> N: ...

    def parse(self, text: str) -> N:
        number = self.number(text)
        if not self.low <= number <= self.high:
            raise ValueError("it is out of range")
        return number

    def within(self, low: str, high: str) -> Self:
        limited = dataclasses.replace(self, low=self.number(low), high=self.number(high))
        if limited.low > limited.high:
            raise ValueError
        return limited


class Count(Ranged[int]):
    wording = "a whole number from {} to {}"

    def number(self, text: str) -> int:
        # Terraform and YAML turn 3 into 3.0.
        if not (match := re.fullmatch(r"([-+]?[0-9]{1,12})(\.0)?", text)):
            raise ValueError
        return int(match[1])


class Gigabytes(Count):
    wording = "a size in GiB from {} to {}"

    def number(self, text: str) -> int:
        return super().number(re.sub(r"(?i) ?gi?b?$", "", text))


class Fraction(Ranged[float]):
    wording = "a fraction from {:g} to {:g}, such as 0.5 or 50%"

    def number(self, text: str) -> float:
        if not (match := re.fullmatch(r"([0-9]{1,3}(?:\.[0-9]*)?|\.[0-9]+) ?(%?)", text)):
            raise ValueError
        return round(float(match[1]) / (100 if match[2] else 1), 4)


class Duration(Ranged[int]):
    """Seconds."""

    def __post_init__(self) -> None:
        self.allowed = f"a time with its unit, from {duration(self.low)} to {duration(self.high)}"

    def number(self, text: str) -> int:
        return seconds(text)


class DurationOrNever(Duration):
    """Seconds, and 0 for never, as Cluster API has it."""

    words: tuple[str, ...] = ("never", "0", "0s")

    def __post_init__(self) -> None:
        super().__post_init__()
        # An operator who has lowered the maximum does not allow never.
        self._is_unlimited = self.high >= 86400
        self.allowed += ", or never" if self._is_unlimited else ""

    def parse(self, text: str) -> int:
        never = self._is_unlimited and text.lower() in self.words
        return 0 if never else super().parse(text)


class Interval(DurationOrNever):
    """Seconds between two runs of something that can be turned off."""

    words = (*DurationOrNever.words, "none", "off", "false")


def seconds(text: str) -> int:
    if text == "0":
        return 0
    part = r"([0-9]{1,7}(?:\.[0-9]+)?) ?"
    part += r"(d(?:ays?)?|h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:econds?|ecs?)?) ?"
    if not re.fullmatch(f"(?:{part})+", text.lower()):
        raise ValueError
    units = {"d": 86400, "h": 3600, "m": 60, "s": 1}
    return round(sum(float(n) * units[unit[0]] for n, unit in re.findall(part, text.lower())))


def duration(total: int) -> str:
    """Seconds as Go and people read them."""
    for size, unit in ((3600, "h"), (60, "m")):
        if total and not total % size:
            return f"{total // size}{unit}"
    return f"{total}s"


class Choice(Value[str]):
    def __init__(self, *choices: str) -> None:
        self._choices = {self._fold(choice): choice for choice in choices}
        self.allowed = f"one of {', '.join(choices)}"

    @staticmethod
    def _fold(text: str) -> str:
        return text.lower().replace("_", "-")

    def parse(self, text: str) -> str:
        if self._fold(text) not in self._choices:
            raise ValueError
        return self._choices[self._fold(text)]


class Text(Value[str]):
    """Free text, or text of one pattern. Its case is kept."""

    def __init__(self, allowed: str = "text", pattern: str = ".+") -> None:
        self.allowed, self._pattern = allowed, re.compile(pattern)

    def parse(self, text: str) -> str:
        if _TEMPLATE_CODE.search(text):
            raise ValueError("nodes would run '{{', '{%' or '{#' as template code")
        if not text.isprintable():
            raise ValueError("it holds a control character")
        if len(text) > 255:
            raise ValueError("it is longer than 255 characters")
        if not self._pattern.fullmatch(text):
            raise ValueError
        return text

    def read(self, text: str) -> str:
        parts = {unquote(part) for part in text.split(",")}
        return self.parse(parts.pop() if len(parts) == 1 else text)


class LowerCase(Text):
    """Text in which case means nothing."""

    def parse(self, text: str) -> str:
        return super().parse(text.lower())


class Address(Value[str]):
    allowed = "an IPv4 address"

    def parse(self, text: str) -> str:
        try:
            return str(ipaddress.IPv4Address(text))
        except ValueError:
            raise ValueError from None


class Cidr(Value[str]):
    def __init__(self, shortest: int = 0, longest: int = 32) -> None:
        self.shortest, self.longest = shortest, longest
        self.allowed = f"an IPv4 CIDR with a prefix of /{shortest} to /{longest}"

    def parse(self, text: str) -> str:
        try:
            given = ipaddress.IPv4Interface(text)
        except ValueError:
            raise ValueError from None
        if given.ip != given.network.network_address:
            raise ValueError(f"{text} has host bits set; its network is {given.network}")
        if not self.shortest <= given.network.prefixlen <= self.longest:
            raise ValueError
        return str(given.network)


class KubeVersion(Value[versions.Version]):
    allowed = "a Kubernetes version such as v1.34.3"

    def parse(self, text: str) -> versions.Version:
        try:
            return versions.parse(text)
        except ValueError:
            raise ValueError from None


class OrNone(Value[tuple[T, ...]]):
    """A list that a word can empty, since a label that is left out may be inherited."""

    is_list = True

    def __init__(self, items: Value[tuple[T, ...]]) -> None:
        self._items, self.allowed = items, f"{items.allowed}; or none"

    def parse(self, text: str) -> tuple[T, ...]:
        return () if text.lower() in ("none", "off") else self._items.read(text)


class ListOf(Value[tuple[T, ...]]):
    """Items between commas, semicolons or spaces. Quotes keep a space within an item."""

    is_list = True

    def __init__(self, item: Value[T]) -> None:
        self._item, self.allowed = item, f"a list, each item {item.allowed}"

    def parse(self, text: str) -> tuple[T, ...]:
        if text.startswith("[") and text.endswith("]"):
            text = text[1:-1]
        words = re.findall(r""""[^"]*"|'[^']*'|[^,;\s]+""", text)
        if len(words) > MAX_ITEMS:
            raise ValueError(f"it has more than {MAX_ITEMS} items")
        if not words:
            raise ValueError("it has no item")
        return tuple(dict.fromkeys(self._item.parse(unquote(word)) for word in words))
