"""The in-memory API server of tests/races answers as the real one does."""

import uuid

from magnum_capi import kinds
from magnum_capi.kinds import Kind
from magnum_capi.sandbox.controllers.objects import dig, owner_reference
from magnum_capi.sandbox.kube_client import path_of
from magnum_capi.sandbox.loopback import HttpError
from tests.support.rig.api import Api, MemoryClient
from tests.support.waiting import eventually

HOLD = "example.org/hold"


def transcript(client, collect):
    """What each request of one script answers. ``collect`` lets the server's controllers act."""
    namespace, answers, versions = f"stand-in-{uuid.uuid4().hex[:8]}", [], {}

    def new(kind, name, body=(), **metadata):
        metadata |= {"name": name, **({"namespace": namespace} if kind.namespaced else {})}
        return {
            "apiVersion": kind.api_version,
            "kind": kind.name,
            "metadata": metadata,
            **dict(body),
        }

    def send(title, method, obj, body=None, part=""):
        name = "" if method == "POST" else obj["metadata"]["name"]
        path = path_of(Kind.of(obj), obj["metadata"].get("namespace"), name, part)
        headers = {"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {}
        body = obj if body is None and method in ("POST", "PUT") else body
        try:
            client.request(method, path, json=body, headers=headers)
            outcome = "accepted"
        except HttpError as error:
            outcome = error.status
        live = read(obj)
        answers.append((title, outcome, live and summary(live)))
        return live

    def read(obj):
        return client.get(Kind.of(obj), obj["metadata"].get("namespace"), obj["metadata"]["name"])

    def summary(obj):
        metadata, custom = obj["metadata"], obj["kind"] == kinds.HELM_REPOSITORY.name
        is_new = versions.get(metadata["uid"]) != metadata["resourceVersion"]
        versions[metadata["uid"]] = metadata["resourceVersion"]
        details = (metadata["generation"], dig(obj, "status", "url")) if custom else None
        kept = [metadata.get("annotations"), dig(obj, "spec", "url"), obj.get("data")]
        return is_new, len(versions), "deletionTimestamp" in metadata, details, kept

    def wait_until_gone(obj):
        eventually(lambda: collect() or not read(obj), f"{obj['metadata']['name']} stays")

    def annotate(value, **metadata):
        return {"metadata": {"annotations": {"a": value}, **metadata}}

    home = new(kinds.NAMESPACE, namespace)
    spec = {"spec": {"url": "https://one.invalid"}}
    wanted = new(kinds.HELM_REPOSITORY, "it", spec, finalizers=[HOLD])
    send("create with no namespace", "POST", wanted)
    send("create the namespace", "POST", home)
    first = send("create with a status", "POST", {**wanted, "status": {"url": "dropped"}})
    send("create again", "POST", wanted)
    stale = {"resourceVersion": first["metadata"]["resourceVersion"]}
    send("guarded patch", "PATCH", first, annotate("1", **stale))
    send("stale patch", "PATCH", first, annotate("2", **stale))
    send("stale replace", "PUT", first)
    send("patch that changes nothing", "PATCH", first, annotate("1"))
    live = send("patch that removes a key", "PATCH", first, annotate(None))
    live = send(
        "status",
        "PUT",
        {**live, "status": {"url": "kept"}, "spec": {"url": "https://x"}},
        part="status",
    )
    send(
        "replace", "PUT", {**live, "spec": {"url": "https://two.invalid"}, "status": {"url": "no"}}
    )
    send("delete another UID", "DELETE", first, {"preconditions": {"uid": str(uuid.uuid4())}})
    child = new(kinds.CONFIG_MAP, "child", ownerReferences=[owner_reference(first)])
    send("create a dependent", "POST", child)
    send("delete with a finalizer", "DELETE", first)
    send("delete again", "DELETE", first)
    send("create while it is deleted", "POST", wanted)
    live = send("patch while it is deleted", "PATCH", first, annotate("3"))
    send("release the finalizer", "PATCH", first, {"metadata": {"finalizers": []}})
    wait_until_gone(child)
    send("patch what is gone", "PATCH", first, annotate("4"))
    send("delete what is gone", "DELETE", first)
    send("create a successor", "POST", wanted)
    send("replace by the predecessor", "PUT", live)
    plain = send("create a ConfigMap", "POST", new(kinds.CONFIG_MAP, "plain", {"data": {"a": "1"}}))
    send("replace it", "PUT", {**plain, "data": {"a": "2"}})
    send("replace it from a stale read", "PUT", {**plain, "data": {"a": "3"}})
    send("delete the namespace", "DELETE", home)
    wait_until_gone(plain)
    send("create in a terminating namespace", "POST", new(kinds.CONFIG_MAP, "late"))
    eventually(lambda: collect() or "deletionTimestamp" in read(wanted)["metadata"], "not deleted")
    answers.append(("a finalizer holds the namespace", bool(read(home))))
    send("release the last finalizer", "PATCH", wanted, {"metadata": {"finalizers": []}})
    wait_until_gone(home)
    return answers


def test_the_stand_in_answers_as_the_api_server_does(kube):
    api = Api({(kinds.NAMESPACE.plural, None): {}})

    def collect():
        while api.collect():
            pass

    assert transcript(MemoryClient(api), collect) == transcript(kube.client(), lambda: None)
