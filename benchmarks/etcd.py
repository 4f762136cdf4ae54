"""Stores objects straight in a sandbox's etcd. Its API server would take many minutes a fleet."""

import base64
import collections
import itertools
import json

from magnum_capi import kinds
from magnum_capi.kinds import Kind
from magnum_capi.sandbox import loopback


class Etcd:
    def __init__(self, kube):
        folder = kube.ca_file.parent
        port = json.loads((folder / "state.json").read_text())["ports"]["etcd"]
        self._url = f"https://{loopback.HOST}:{port}/v3/kv/txn"
        self._session = loopback.session()
        self._session.verify = str(kube.ca_file)
        self._session.cert = (str(folder / "server.crt"), str(folder / "server.key"))

    def put(self, objects):
        """Returns the resource version of the last."""
        by_kind = collections.defaultdict(list)
        for obj in objects:
            by_kind[obj["kind"]].append({"requestPut": {"key": _key(obj), "value": _value(obj)}})
        # A watch that is renewed at a revision would miss the other objects of its kind in it.
        for puts in itertools.zip_longest(*by_kind.values()):
            body = {"success": list(filter(None, puts))}
            response = self._session.post(self._url, json=body, timeout=120)
            response.raise_for_status()
        return response.json()["header"]["revision"]


def _key(obj):
    kind, metadata = Kind.of(obj), obj["metadata"]
    group = "" if kind.group == kinds.ROLE.group else kind.group
    parts = ["/registry", group, kind.plural, metadata.get("namespace"), metadata["name"]]
    return _encoded("/".join(filter(None, parts)))


def _value(obj):
    metadata = {key: value for key, value in obj["metadata"].items() if key != "resourceVersion"}
    return _encoded(json.dumps(obj | {"metadata": metadata}))


def _encoded(text):
    return base64.b64encode(text.encode()).decode()
