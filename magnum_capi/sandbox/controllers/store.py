"""The simulators' picture of the management cluster, kept by watches or read afresh."""

import json
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable

import requests

from magnum_capi.kinds import Kind, Object
from magnum_capi.sandbox.controllers.objects import name, uid
from magnum_capi.sandbox.kube_client import KubeClient, path_of
from magnum_capi.sandbox.loopback import HttpError

LOG = logging.getLogger(__name__)
# Below the client's read timeout.
WATCH_SECONDS = 50
TOMBSTONES = 10_000


class Store:
    """Holds the newest version seen of each object, be it from an event or from our own write."""

    def __init__(self, client: KubeClient) -> None:
        self._client = client
        self._lock = threading.Lock()
        self._objects: dict[tuple[Kind, str], dict[str, Object]] = defaultdict(dict)
        self._gone: dict[str, None] = {}
        self._watched: set[Kind] = set()
        self._listed: set[tuple[Kind, str]] = set()

    def all(self, kind: Kind, namespace: str) -> dict[str, Object]:
        """A Namespace counts as its own content."""
        if kind not in self._watched and (kind, namespace) not in self._listed:
            self._listed.add((kind, namespace))
            for obj in self._list(kind, namespace):
                self.put(obj)
        with self._lock:
            return dict(self._objects.get((kind, namespace), {}))

    def put(self, obj: Object) -> None:
        with self._lock:
            if uid(obj) in self._gone:
                return
            shelf = self._objects[Kind.of(obj), home(obj)]
            if name(obj) not in shelf or _revision(shelf[name(obj)]) < _revision(obj):
                shelf[name(obj)] = obj

    def drop(self, obj: Object) -> None:
        key = (Kind.of(obj), home(obj))
        with self._lock:
            self._gone[uid(obj)] = None
            if len(self._gone) > TOMBSTONES:
                del self._gone[next(iter(self._gone))]
            shelf = self._objects[key]
            if name(obj) in shelf and uid(shelf[name(obj)]) == uid(obj):
                del shelf[name(obj)]
            if not shelf:
                del self._objects[key]

    def watch(self, kind: Kind, client: KubeClient, changed: Callable[[str], None]) -> None:
        """Returns once the kind is listed, and follows it in a thread from then on."""
        self._watched.add(kind)
        revision = self._relist(kind, client, changed)
        arguments = (kind, client, changed, revision)
        threading.Thread(target=self._follow, args=arguments, daemon=True).start()

    def _list(self, kind: Kind, namespace: str) -> list[Object]:
        if kind.namespaced:
            return self._client.list(kind, namespace)
        return list(filter(None, [self._client.get(kind, None, namespace)]))

    def _relist(self, kind: Kind, client: KubeClient, changed: Callable[[str], None]) -> str:
        listing = client.request("GET", path_of(kind, None)).json()
        revision = listing["metadata"]["resourceVersion"]
        found = {
            uid(obj): {"apiVersion": kind.api_version, "kind": kind.name, **obj}
            for obj in listing["items"]
        }
        with self._lock:
            shelves = [shelf for key, shelf in self._objects.items() if key[0] == kind]
            known = [obj for shelf in shelves for obj in shelf.values()]
        for obj in known:
            if uid(obj) not in found and _revision(obj) <= int(revision):
                self.drop(obj)
                changed(home(obj))
        for obj in found.values():
            self.put(obj)
            changed(home(obj))
        return str(revision)

    def _follow(
        self, kind: Kind, client: KubeClient, changed: Callable[[str], None], revision: str
    ) -> None:
        while True:
            try:
                revision = revision or self._relist(kind, client, changed)
                revision = self._stream(kind, client, changed, revision)
            except (HttpError, requests.RequestException, ValueError) as error:
                LOG.info("The watch of %s broke: %s", kind.plural, error)
                revision = ""
                time.sleep(1)

    def _stream(
        self, kind: Kind, client: KubeClient, changed: Callable[[str], None], revision: str
    ) -> str:
        """The revision to go on from, or nothing if that has expired."""
        query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": revision,
            "timeoutSeconds": WATCH_SECONDS,
        }
        with client.request("GET", path_of(kind, None), params=query, stream=True) as response:
            for line in filter(None, response.iter_lines(chunk_size=None, delimiter=b"\n")):
                event = json.loads(line)
                obj = event["object"]
                if event["type"] == "ERROR":
                    return ""
                revision = obj["metadata"]["resourceVersion"]
                if event["type"] != "BOOKMARK":
                    (self.drop if event["type"] == "DELETED" else self.put)(obj)
                    changed(home(obj))
        return revision


def home(obj: Object) -> str:
    return str(obj["metadata"].get("namespace", name(obj)))


def _revision(obj: Object) -> int:
    return int(obj["metadata"]["resourceVersion"])
