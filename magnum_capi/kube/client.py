"""The management cluster's API, in plain dicts."""

import contextlib
from collections.abc import Generator, Iterator
from urllib.parse import quote, urlencode

import msgspec

from magnum_capi.kinds import Kind, Object
from magnum_capi.kube.clock import ProcessClock
from magnum_capi.kube.cutoff import Cutoff
from magnum_capi.kube.failures import Call, Missing, NotServed
from magnum_capi.kube.transport import JSON, Decoder, Transport
from magnum_capi.spec import names

# The process keeps the memory that its largest pages took.
PAGE_SIZE = 250

_WRITE = {"fieldManager": names.FIELD_MANAGER, "fieldValidation": "Strict"}
_DRY_RUN = {"dryRun": "All"}
_METADATA = f"{JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_METADATA_LIST = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


class Client:
    """Safe to share between threads. Every failure is a ``DriverError``."""

    def __init__(
        self, kubeconfig: str | None, timeout: float, clock: ProcessClock | None = None
    ) -> None:
        self.options = (kubeconfig, timeout)
        self._transport = Transport(kubeconfig, timeout, clock or ProcessClock())

    @property
    def server(self) -> str:
        return self._transport.endpoint().server

    def get(self, kind: Kind, namespace: str | None, name: str) -> Object | None:
        try:
            return self._transport.send(_on_one("get", kind, namespace, name), "GET")
        except Missing:
            return None

    def list(
        self,
        kind: Kind,
        namespace: str | None,
        selector: str | None = None,
        metadata_only: bool = False,
    ) -> list[Object]:
        identity = {"apiVersion": kind.api_version, "kind": kind.name}
        pages = self.pages(kind, namespace, selector, metadata_only)
        return [obj | identity for page in pages for obj in page["items"] or ()]

    def pages(
        self,
        kind: Kind,
        namespace: str | None,
        selector: str | None,
        metadata_only: bool,
        decode: Decoder = msgspec.json.decode,
    ) -> Iterator[Object]:
        query = {"labelSelector": selector, "limit": PAGE_SIZE}
        while True:
            call = Call("list", _path(kind, namespace) + _query(query), kind)
            page = self._transport.send(
                call, "GET", None, _METADATA_LIST if metadata_only else JSON, decode
            )
            query["continue"] = page["metadata"].get("continue")
            yield page
            if not query["continue"]:
                return

    def watch(
        self,
        kind: Kind,
        selector: str,
        metadata_only: bool,
        version: str,
        seconds: int,
        cutoff: Cutoff,
    ) -> Generator[Object, None, None]:
        """An empty event once the watch stands, then those of all namespaces for so long."""
        query = {
            "watch": "true",
            "labelSelector": selector,
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": seconds,
        }
        call = Call("watch", _path(kind, None) + _query(query), kind)
        silence = seconds + self._transport.timeout
        return self._transport.stream(call, _METADATA if metadata_only else JSON, silence, cutoff)

    def create(self, obj: Object) -> Object:
        kind, metadata = Kind.of(obj), obj["metadata"]
        path = _path(kind, metadata.get("namespace")) + _query(_WRITE)
        return self._transport.send(Call("create", path, kind, metadata["name"]), "POST", obj)

    def replace(self, obj: Object, *, dry_run: bool = False) -> Object:
        metadata, query = obj["metadata"], _WRITE | (_DRY_RUN if dry_run else {})
        call = _on_one("update", Kind.of(obj), metadata.get("namespace"), metadata["name"], query)
        return self._transport.send(call, "PUT", obj)

    def patch(
        self,
        kind: Kind,
        namespace: str | None,
        name: str,
        merge_patch: Object,
        *,
        dry_run: bool = False,
    ) -> Object:
        call = _on_one("patch", kind, namespace, name, _WRITE | (_DRY_RUN if dry_run else {}))
        return self._transport.send(call, "PATCH", merge_patch)

    def delete(
        self,
        kind: Kind,
        namespace: str | None,
        name: str,
        uid: str | None = None,
        version: str | None = None,
    ) -> None:
        """An object of another ``uid`` or ``version`` is left alone, and is a Conflict."""
        options: Object = {"propagationPolicy": "Background"}
        if uid:
            options["preconditions"] = {"uid": uid} | (
                {"resourceVersion": version} if version else {}
            )
        with contextlib.suppress(Missing):
            self._transport.send(_on_one("delete", kind, namespace, name), "DELETE", options)

    def request(self, method: str, path: str, body: Object | None = None) -> Object | None:
        """Any path that answers in JSON. None if the server has no such path or object."""
        try:
            return self._transport.send(
                Call(_VERBS.get(method, method.lower()), path), method, body
            )
        except (Missing, NotServed):
            return None


_VERBS = {"POST": "create", "PUT": "update"}


def _path(kind: Kind, namespace: str | None) -> str:
    scoped = kind.namespaced and namespace is not None
    scope = f"/namespaces/{_segment(namespace)}" if scoped else ""
    return f"/{'apis' if kind.group else 'api'}/{kind.api_version}{scope}/{kind.plural}"


def _segment(name: str | None) -> str:
    if not name or name in (".", ".."):
        # The path would be that of a whole collection.
        raise ValueError(f"{name!r} is not the name of a Kubernetes object")
    return quote(name, safe="")


def _query(values: Object) -> str:
    return f"?{urlencode({key: value for key, value in values.items() if value})}" if values else ""


def _on_one(
    verb: str, kind: Kind, namespace: str | None, name: str, query: Object | None = None
) -> Call:
    path = f"{_path(kind, namespace or '')}/{_segment(name)}{_query(query or {})}"
    return Call(verb, path, kind, name)
