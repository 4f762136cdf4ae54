"""Reads and checks the operator's ``addons_file``. This is the only I/O under ``spec``."""

import difflib
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from magnum_capi.addons.network import CALICO_CRDS
from magnum_capi.addons.table import BUILT_IN
from magnum_capi.conf import misconfigured
from magnum_capi.spec import names

# Values are stored in the record, a ConfigMap, which holds 1 MiB in all.
MAX_VALUES_BYTES = 256 * 1024

_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_RELEASE_NAME = re.compile(r"[a-z]([-a-z0-9]{0,51}[a-z0-9])?")
_MINOR = re.compile(r"v?1\.([0-9]{1,3})")
_NAMESPACE = (_LABEL, "the name of a namespace")
_TEXTS = {
    "chart": (r"[A-Za-z0-9][-A-Za-z0-9_./]{0,252}", "the name of a chart"),
    "source": (rf"(?=.{{,253}}$){_LABEL}(\.{_LABEL})*", "the name of a HelmRepository, not a URL"),
    "source_namespace": _NAMESPACE,
    "namespace": _NAMESPACE,
    "version": (
        r"v?[0-9]{1,9}\.[0-9]{1,9}\.[0-9]{1,9}([-+][-+.0-9A-Za-z]{1,100})?",
        "an exact chart version such as 1.2.3",
    ),
}
_KEYS = (*_TEXTS, "versions", "values", "enabled", "optional")


@dataclass(frozen=True, slots=True)
class Entry:
    """What the operator says of one add-on. Whatever is unset keeps its default."""

    chart: str | None = None
    source: str | None = None
    source_namespace: str | None = None
    namespace: str | None = None
    version: str | None = None
    versions: Mapping[int, str] = field(default_factory=dict)
    values: Mapping[str, Any] = field(default_factory=dict)
    enabled: bool = True
    optional: bool = False
    own: bool = False  # a release of the operator's, and no change to a built-in one


class _Fault(Exception):
    """What is wrong in the file, where, and the cure."""


class _Loader(yaml.SafeLoader):
    """Keeps keys and dates as written, so that 1.40 is not 1.4, and refuses a repeated key."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != "tag:yaml.org,2002:merge":
                if key.value in seen:
                    line = key.start_mark.line + 1
                    raise _Fault(f"line {line} repeats the key {key.value!r}. Keep one.")
                seen.add(key.value)
                key.tag = "tag:yaml.org,2002:str"
        return node


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def read(path: str | None) -> dict[str, Entry]:
    if not path:
        return {}
    try:
        document = _mapping(_load(Path(path)), "the file")
        entries = {name: _entry(name, body) for name, body in document.items()}
        _check_values(entries)
    except _Fault as fault:
        raise misconfigured(f"addons_file {path}: {fault}") from None
    return entries


def _load(path: Path) -> Any:
    try:
        # Given bytes, PyYAML honours a byte order mark.
        return yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise _Fault(
            f"it cannot be read: {error.strerror}. Name a file that the conductor may read."
        ) from None
    except yaml.MarkedYAMLError as error:
        # YAML's own message quotes the line, which may hold a secret.
        where = f"line {error.problem_mark.line + 1}" if error.problem_mark else "it"
        fault = ", ".join(part for part in (error.context, error.problem) if part)
        raise _Fault(f"{where} is not valid YAML: {fault}. Mend it.") from None
    except yaml.YAMLError:
        raise _Fault("it is not text. Save it as UTF-8, without control characters.") from None
    except (ValueError, KeyError, RecursionError):
        raise _Fault("it holds a malformed value, or nests too deeply. Use plain YAML.") from None


def _entry(name: str, body: Any) -> Entry:
    if not _RELEASE_NAME.fullmatch(name):
        raise _Fault(
            f"{name[:80]!r} cannot name a release. Use up to 53 lower-case letters, digits and "
            f"dashes, starting with a letter.{_nearest(name, BUILT_IN)}"
        )
    if name in (names.AUTOSCALER, CALICO_CRDS):
        raise _Fault(f"{name} is a release that the driver configures. Choose another name.")
    given = {key: value for key, value in _mapping(body, name).items() if value is not None}
    for key in given:
        if key not in _KEYS:
            raise _Fault(f"{name}.{key} is unknown. Use {', '.join(_KEYS)}.{_nearest(key, _KEYS)}")
    for key in ("enabled", "optional"):
        if not isinstance(given.get(key, True), bool):
            raise _Fault(f"{name}.{key} is not valid. Set it to true or false, without quotes.")
    if "optional" in given and name in BUILT_IN and BUILT_IN[name].awaited:
        raise _Fault(f"{name} is chosen by each cluster's template. Remove {name}.optional.")
    if not given.get("enabled", True):
        if name in BUILT_IN and BUILT_IN[name].awaited:
            raise _Fault(f"{name} is chosen by each cluster's template. Remove {name}.enabled.")
        return Entry(enabled=False)
    entry = Entry(
        **{key: _text(given[key], key, f"{name}.{key}") for key in _TEXTS if key in given},
        versions=_versions(given.get("versions"), f"{name}.versions"),
        values=_mapping(given.get("values"), f"{name}.values"),
        enabled=True,
        optional=given.get("optional", False),
        own=name not in BUILT_IN or _replaces(name, given),
    )
    if name not in BUILT_IN and not (entry.source and (entry.version or entry.versions)):
        raise _Fault(
            f"{name} is not one of {', '.join(BUILT_IN)}, so it needs a source and a "
            f"version.{_nearest(name, BUILT_IN)}"
        )
    return entry


def _replaces(name: str, given: Mapping[str, Any]) -> bool:
    """A whole release stays the operator's, even under the name of an optional add-on."""
    whole = "source" in given and ("version" in given or "versions" in given)
    return whole and not (BUILT_IN[name].awaited or given.get("optional"))


def _versions(given: Any, where: str) -> dict[int, str]:
    table: dict[int, str] = {}
    for key, version in _mapping(given, where).items():
        match = _MINOR.fullmatch(key)
        if not match:
            raise _Fault(f"{where} has the key {key[:80]!r}. Use a Kubernetes minor such as 1.34.")
        if int(match[1]) in table:
            raise _Fault(f"{where} names 1.{match[1]} twice. Keep one.")
        table[int(match[1])] = _text(version, "version", f"{where}.{key}")
    return table


def _text(value: Any, kind: str, where: str) -> str:
    pattern, wanted = _TEXTS[kind]
    if not isinstance(value, str) or not re.fullmatch(pattern, value):
        raise _Fault(f"{where} is not valid. Set it to {wanted}.")
    return value


def _mapping(value: Any, where: str) -> dict[str, Any]:
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise _Fault(f"{where} is not a mapping. Write it as lines of 'key: value'.")
    return value


def _check_values(entries: Mapping[str, Entry]) -> None:
    size = 0
    for name, entry in entries.items():
        try:
            # Piece by piece, since a few aliases can stand for gigabytes.
            for piece in json.JSONEncoder(allow_nan=False).iterencode(entry.values):
                size += len(piece)
                if size > MAX_VALUES_BYTES:
                    raise _Fault(
                        f"{name}.values takes all values past {MAX_VALUES_BYTES // 1024} KiB. "
                        "Move the bulk into the chart."
                    )
        except (TypeError, ValueError, RecursionError) as error:
            raise _Fault(
                f"{name}.values cannot be written as JSON: {error}. Use only text, finite "
                "numbers, booleans, null, lists and mappings."
            ) from None


def _nearest(word: str, known: Iterable[str]) -> str:
    matches = difflib.get_close_matches(word.lower(), list(known), n=1)
    return f" Did you mean {matches[0]}?" if matches else ""
