"""The fields that a list is cut to hold all that ``observe`` reads."""

import functools
import json

import pytest

from magnum_capi import kinds
from magnum_capi.objects import decode, slim
from magnum_capi.spec.features import Features


class Spy(dict):
    """Has every key, and notes the paths of those that are asked for."""

    def __init__(self, asked, path=()):
        super().__init__(present=True)
        self._asked, self._path = asked, path

    def __getitem__(self, key):
        self._asked.add(path := (*self._path, key))
        if key == "conditions":
            return []
        return LEAVES[key] if key in LEAVES else Spy(self._asked, path)

    def get(self, key, default=None):
        return self[key]


# Falsy, so that each reader goes on to its alternatives.
LEAVES = {
    "failureDomain": "",
    **dict.fromkeys(("name", "version", "providerID", "failureMessage", "host", "port"), ""),
    **dict.fromkeys(("creationTimestamp", "deletionTimestamp", "certificatesExpiryDate"), ""),
    **dict.fromkeys(("labels", "annotations", "addresses", "containers", "ready"), None),
    **dict.fromkeys(("replicas", "availableReplicas", "readyReplicas", "retryInterval"), 0),
}


def decoded(kind, obj):
    [item] = slim.page_decoder(kind)(json.dumps({"metadata": {}, "items": [obj]}).encode())["items"]
    return item


@pytest.mark.parametrize("kind", decode.kinds_for(Features(True, "a/b")), ids=lambda k: k.name)
def test_every_field_that_is_read_is_decoded(kind):
    asked, whole = set(), {}
    decode.decode(kind, Spy(asked))
    for path in asked:
        functools.reduce(lambda level, key: level.setdefault(key, {}), path, whole)
    if "conditions" in whole.get("status", ()):
        whole["status"]["conditions"] = []
    noisy = whole | {"metadata": whole["metadata"] | {"managedFields": [{"manager": "capi"}]}}
    assert decoded(kind, noisy) == whole


def test_a_condition_keeps_its_words_and_an_odd_object_does_not_spoil_the_page():
    condition = dict.fromkeys(("type", "status", "reason", "message", "lastTransitionTime"), "x")
    for status in ({"conditions": [condition]}, {"conditions": "odd"}):
        assert decoded(kinds.MACHINE, {"status": status}) == {"status": status}
