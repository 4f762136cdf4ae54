"""Reads a set of labels against the table: typed values, and notices for the rest."""

import fnmatch
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from magnum_capi.conf import Settings, entries, misconfigured
from magnum_capi.errors import InvalidInput
from magnum_capi.spec import causes
from magnum_capi.spec import labels as table
from magnum_capi.spec.labels.label import Label
from magnum_capi.spec.labels.values import Ranged, Text, Value, unquote
from magnum_capi.spec.model import Pairs

T = TypeVar("T")

MAX_LABELS = 256
MAX_LABEL_LENGTH = 4096
MAX_NOTICES = 20

_KNOWN = table.TABLE.by_name
# With --labels given twice, the client sends "a=1,b=2" as the one label a = "1,b=2".
_GLUE = re.compile(r"[,;]\s*([A-Za-z][\w-]*)\s*=")


@dataclass(frozen=True, slots=True)
class Labels:
    given: Mapping[Label[Any], Any]
    notices: tuple[str, ...] = ()
    # Why a label is bad. Whatever reads one of these is refused with that cause.
    refused: Mapping[Label[Any], str] = field(default_factory=dict)
    defaulted: frozenset[Label[Any]] = frozenset()  # by the operator, whom no notice reaches

    def __getitem__(self, label: Label[T]) -> T:
        """The value of a label that has a default."""
        value = self.get(label)
        if value is None:
            raise KeyError(label.name)
        return value

    def get(self, label: Label[T]) -> T | None:
        if label in self.refused:
            raise InvalidInput(self.refused[label])
        if label in self.given:
            value: T = self.given[label]
            return value
        return None if label.default is None else label.value.read(label.default)

    def over(self, below: "Labels") -> "Labels":
        defaulted = below.defaulted.difference(self.given)
        return Labels({**below.given, **self.given}, self.notices, self.refused, defaulted)

    def has_own(self, label: Label[Any]) -> bool:
        return label in self.given and label not in self.defaulted

    def check(self) -> None:
        causes.refuse(self.refused.values())


def read(raw: Mapping[str, str], settings: Settings, *, limited: bool = True) -> Labels:
    """``limited=False`` is for labels accepted earlier, which today's limits must not refuse."""
    found = read_leniently(raw, settings, limited=limited)
    found.check()
    return found


def of_site(defaults: Pairs, settings: Settings) -> Labels:
    given = read(dict(defaults), settings, limited=False).given
    return Labels(given, defaulted=frozenset(given))


def read_leniently(raw: Mapping[str, str], settings: Settings, *, limited: bool = True) -> Labels:
    """Leaves a bad label's refusal for later, so that other causes can be found too."""
    if len(raw) > MAX_LABELS:
        raise InvalidInput(f"There are {len(raw)} labels. Use at most {MAX_LABELS}.")
    ranges = limits(settings.label_limits)
    given: dict[Label[Any], Any] = {}
    refused: dict[Label[Any], str] = {}
    strangers: dict[str, None] = {}
    for name, text in separated(raw):
        label = _KNOWN.get(name)
        if not label:
            strangers[name] = None
        elif text:
            kind = ranges.get(label, label.value) if limited else _unlimited(label.value)
            try:
                value = parse(f"Label {name}", kind, text)
            except InvalidInput as error:
                refused[label] = error.tenant_text
                continue
            if given.setdefault(label, value) != value:
                refused[label] = (
                    f"Label {' or '.join((label.name, *label.aliases))} is given twice, with "
                    "different values. Give it once."
                )
    notices = [notice(name) for name in list(strangers)[:MAX_NOTICES]]
    if len(strangers) > MAX_NOTICES:
        notices.append(f"{len(strangers) - MAX_NOTICES} more labels have no effect.")
    return Labels(given, tuple(notices), refused)


def parse(source: str, value: Value[T], text: str) -> T:
    try:
        return value.read(unquote(text))
    except ValueError as error:
        why = f": {error}" if error.args else ""
        raise InvalidInput(f"{source} cannot be {shown(text)}{why}. Use {value.allowed}.") from None


def shown(text: str) -> str:
    """A user's text for a message: quoted, short, and without a URL's password."""
    # As people type them, passwords hold slashes, spaces and more than one @.
    login, _, rest = text.rpartition("@")
    if ":" in login:
        scheme = re.match(r"[A-Za-z0-9]{1,10}://", login)
        text = f"{scheme[0] if scheme else ''}***@{rest}"
    return repr(text if len(text) <= 100 else f"{text[:100]}...")


def site_defaults(settings: Settings, magnum_defaults: Mapping[str, str]) -> Pairs:
    """The operator's defaults, checked: ``default_labels`` over Magnum's own options."""
    defaults = dict(magnum_defaults)
    try:
        for entry in filter(None, settings.default_labels):
            defaults |= _known_labels(entry)
        read(defaults, settings)
    except InvalidInput as error:
        raise misconfigured(f"default_labels: {error}") from None
    return tuple(sorted(defaults.items()))


def _known_labels(entry: str) -> dict[str, str]:
    name, equals, text = entry.partition("=")
    if not equals:
        raise InvalidInput(f"{shown(entry)} is not name=value.")
    found = canonical({name: text})
    causes.refuse(notice(each) for each in found if each not in _KNOWN)
    return found


def separated(raw: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each label's plain name and text, with glued labels taken apart."""
    for key, text in raw.items():
        if len(key) + len(text) > MAX_LABEL_LENGTH:
            raise InvalidInput(
                f"Label {shown(key)} is too long. Use at most {MAX_LABEL_LENGTH} characters."
            )
        name, text, start = _name(key), unquote(text), 0
        for glue in _GLUE.finditer(text):
            label, following = _KNOWN.get(name), _name(glue[1])
            if following in _KNOWN or (label and not isinstance(label.value, Text)):
                yield name, unquote(text[start : glue.start()])
                name, start = following, glue.end()
        yield name, unquote(text[start:])


def canonical(raw: Mapping[str, str]) -> dict[str, str]:
    """The same with each known label under its main name."""
    return {_KNOWN[name].name if name in _KNOWN else name: text for name, text in separated(raw)}


def _name(key: str) -> str:
    return key.strip().strip("\"'\ufeff").lower().replace("-", "_")


def notice(name: str) -> str:
    for pattern, why in table.WITHOUT_EFFECT.items():
        if fnmatch.fnmatchcase(name, pattern):
            return f"Label {shown(name)} has no effect: {why}."
    nearest = causes.nearest(name, _KNOWN)
    hint = f" Did you mean {nearest}?" if nearest else ""
    return f"Label {shown(name)} is unknown and has no effect.{hint}"


def _unlimited(value: Value[Any]) -> Value[Any]:
    return type(value)(0, 10**12) if isinstance(value, Ranged) else value


def limits(lines: Sequence[str]) -> dict[Label[Any], Value[Any]]:
    ranges: dict[Label[Any], Value[Any]] = {}
    for entry in entries(lines):
        name, _, bounds = entry.partition("=")
        label = _KNOWN.get(_name(name))
        if not label or not isinstance(label.value, Ranged):
            raise misconfigured(f"label_limits: {name!r} is not a numeric label")
        try:
            low, high = map(unquote, bounds.split(".."))
            ranges[label] = label.value.within(low, high)
        except ValueError:
            raise misconfigured(f"label_limits: {entry!r} is not name=low..high") from None
    return ranges


def one_of(label: Label[Any], text: str, offered: Sequence[str]) -> str:
    """The name as the cloud writes it."""
    if found := causes.in_any_case(text, offered):
        return found
    cure = f"Use one of {', '.join(offered)}." if offered else "This cloud has none. Drop it."
    raise InvalidInput(f"Label {label.name} cannot be {shown(text)}. {cure}")
