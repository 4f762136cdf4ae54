"""An API server in memory. tests/functional/kube/test_stand_in.py holds it to the real one.

It has versions, UIDs, generations, finalizers, the status subresource, garbage collection and
namespace termination. It checks no schema and no permission.
"""

import copy
import functools
import io
import json
import uuid
from typing import NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

import msgspec

from magnum_capi import kinds
from magnum_capi.kinds import Kind, Object
from magnum_capi.sandbox.controllers.objects import annotations, deleting, dig, labels, now, uid
from magnum_capi.sandbox.kube_client import KubeClient, path_of
from magnum_capi.sandbox.loopback import HttpError

NAMESPACES = (kinds.NAMESPACE.plural, None)
WEBHOOKS = ("validatingwebhookconfigurations", None)
ANY_CLASS = "unsafe.topology.cluster.x-k8s.io/disable-update-class-name-check"
_SERVER_OWNED = ("uid", "resourceVersion", "creationTimestamp", "deletionTimestamp", "generation")


class Change(NamedTuple):
    before: Object | None
    after: Object | None

    @property
    def obj(self):
        return self.after or self.before


class Refused(HttpError):
    def __init__(self, status, message, **details):
        Exception.__init__(self, f"{status} {message}")
        self.status = status
        self.body = json.dumps({"message": message, "details": details}).encode()


class Api:
    """A stored object is never changed, only replaced, so a copy of the shelves is a snapshot."""

    def __init__(self, shelves=None, version=0):
        self.shelves = {key: dict(shelf) for key, shelf in (shelves or {}).items()}
        self.version = version
        self.watchers = []

    def copy(self):
        return Api(self.shelves, self.version)

    def everything(self, namespace=None):
        return [
            obj
            for (_, home), shelf in self.shelves.items()
            for obj in shelf.values()
            if namespace in (None, home or obj["metadata"]["name"])
        ]

    def shelf(self, kind, namespace):
        return self.shelves.get((_shelf_of(kind), namespace), {})

    def serve(self, method, url, body=None):
        parts, namespace, plural, name, part = _parsed(url)
        shelf = self.shelves.get((plural, namespace), {})
        body = body and msgspec.json.decode(msgspec.json.encode(body))
        if "dryRun=All" in parts.query:
            return self.copy().serve(method, parts.path, body)
        if method == "POST":
            return self._create(plural, namespace, body)
        if not name:
            selector = parse_qs(parts.query).get("labelSelector", [""])[0]
            items = [obj for obj in self._list(plural, namespace) if selected(selector, obj)]
            return {"metadata": {"resourceVersion": str(self.version)}, "items": items}
        if not (live := shelf.get(name)):
            raise Refused(404, f"{plural} {name} not found", name=name)
        if method == "GET":
            return live
        if method == "DELETE":
            if not (body or {}).get("preconditions", {}).items() <= live["metadata"].items():
                raise Refused(409, "the precondition does not match")
            return self._delete(live)
        return self._update(live, _merged(live, body) if method == "PATCH" else body, part)

    def overwrite(self, live, obj):
        """As a restore of etcd does: past every check, and with the object's old UID and status."""
        self._store(live, copy.deepcopy(obj))

    def collect(self):
        """One pass of the garbage collector and the namespace controller. True if it did work."""
        version, present = self.version, {uid(obj) for obj in self.everything()}
        ending = {name for name, obj in self.shelves[NAMESPACES].items() if deleting(obj)}
        for obj in self.everything():
            owners = {owner["uid"] for owner in obj["metadata"].get("ownerReferences", ())}
            if obj["metadata"].get("namespace") in ending or (owners and not owners & present):
                self._delete(obj)
        for name in sorted(ending):
            if len(left := self.everything(name)) == 1:
                self._store(left[0], None)
        return self.version != version

    def _list(self, plural, namespace):
        homes = [namespace] if namespace else [None, *sorted(self.shelves.get(NAMESPACES, ()))]
        shelves = (self.shelves.get((plural, home), {}) for home in homes)
        return [shelf[key] for shelf in shelves for key in sorted(shelf)]

    def _check_topology(self, live, wanted):
        """Cluster API's webhook. Any match condition counts as an exemption from it."""
        had, has = (bool(dig(each, "spec", "topology")) for each in (live, wanted))
        if had == has or (has and ANY_CLASS in annotations(wanted)):
            return
        for configuration in self.shelves.get(WEBHOOKS, {}).values():
            for webhook in configuration["webhooks"]:
                if not webhook.get("matchConditions"):
                    denial = f'admission webhook "{webhook["name"]}" denied the request'
                    verb = "set on" if has else "removed from"
                    why = f"spec.topology: Forbidden: cannot be {verb} an existing Cluster"
                    raise Refused(422, f"{denial}: {why}")

    def _create(self, plural, namespace, obj):
        name = obj["metadata"]["name"]
        if namespace and not (home := self.shelves[NAMESPACES].get(namespace)):
            raise Refused(404, f"namespace {namespace} not found", name=namespace)
        if namespace and deleting(home):
            cause = {"reason": "NamespaceTerminating"}
            raise Refused(403, f"{namespace} is being terminated", causes=[cause])
        if name in self.shelves.get((plural, namespace), {}):
            raise Refused(409, f"{plural} {name} already exists")
        obj.pop("status", None)
        obj["metadata"] |= {"uid": str(uuid.uuid4()), "creationTimestamp": now(), "generation": 1}
        return self._store(None, obj)

    def _update(self, live, wanted, part):
        old, given = live["metadata"], wanted["metadata"]
        if any(given.get(key, old[key]) != old[key] for key in ("uid", "resourceVersion")):
            raise Refused(409, "the object has been modified")
        if part == "status":
            new = {**live, "metadata": dict(old), "status": wanted["status"]}
        else:
            self._check_topology(live, wanted)
            metadata = {k: v for k, v in given.items() if v and k not in _SERVER_OWNED}
            metadata |= {key: old[key] for key in _SERVER_OWNED if key in old}
            metadata["generation"] += _content(wanted) != _content(live)
            new = {**_content(wanted), "metadata": metadata}
            new |= {"status": live["status"]} if "status" in live else {}
        if deleting(new) and not _held(new):
            self._store(live, None)
            return new
        return live if new == live else self._store(live, new)

    def _delete(self, live):
        if deleting(live):
            return live
        if not _held(live):
            self._store(live, None)
            return {"kind": "Status", "status": "Success"}
        marks = {"deletionTimestamp": now(), "generation": live["metadata"]["generation"] + 1}
        return self._store(live, {**live, "metadata": live["metadata"] | marks})

    def _store(self, before, after):
        self.version += 1
        change = Change(before, after)
        metadata = change.obj["metadata"]
        key = (_shelf_of(Kind.of(change.obj)), metadata.get("namespace"))
        shelf = self.shelves.setdefault(key, {})
        if after:
            metadata["resourceVersion"] = str(self.version)
            shelf[metadata["name"]] = after
        else:
            del shelf[metadata["name"]]
        for watcher in self.watchers:
            watcher(change)
        return after


class _Response(NamedTuple):
    body: Object

    def json(self):
        return self.body


class MemoryClient(KubeClient):
    """The sandbox's client, for the simulators and for whoever plays the admin."""

    def __init__(self, api):
        self.api = api

    def request(self, method, path, json=None, stream=False, **options):
        if stream:
            return io.BytesIO()
        if path.startswith("/apis/") and path.count("/") == 2:
            return _Response(self._versions(path.removeprefix("/apis/")))
        return _Response(self.api.serve(method, path, json))

    def token_for(self, namespace, service_account):
        return service_account

    def _versions(self, group):
        found = {obj["apiVersion"] for obj in self.api.everything()}
        served = sorted(each for each in found if each.startswith(f"{group}/"))
        return {"versions": [{"groupVersion": each} for each in served]}

    def list(self, kind, namespace=None, selector=""):
        found = self.api.serve("GET", path_of(kind, namespace))["items"]
        return [obj for obj in found if selected(selector, obj)]


def selected(selector, obj):
    if not selector:
        return True
    terms = (term.partition("=") for term in selector.split(",") if term)
    return all(
        labels(obj).get(key) == value if equals else key in labels(obj)
        for key, equals, value in terms
    )


@functools.lru_cache(4096)
def _parsed(url):
    parts = urlsplit(url)
    words = [unquote(word) for word in parts.path.split("/")[1:]]
    group, words = (words[1], words[3:]) if words[0] == "apis" else ("", words[2:])
    namespace = None
    if len(words) > 2 and words[0] == "namespaces":
        namespace, words = words[1], words[2:]
    plural, name, part = [*words, None, None][:3]
    return parts, namespace, _shelf_name(group, plural), name, part


@functools.cache
def _shelf_of(kind):
    return _shelf_name(kind.group, kind.plural)


def _shelf_name(group, plural):
    """The add-on provider of magnum-capi-helm has HelmReleases too."""
    return f"{plural}.{group}" if group == "addons.stackhpc.com" else plural


def _held(obj):
    return bool(obj["metadata"].get("finalizers")) or obj["kind"] == kinds.NAMESPACE.name


def _content(obj):
    return {key: value for key, value in obj.items() if key not in ("metadata", "status")}


def _merged(target, patch):
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = _merged(result.get(key), value)
    return result
