"""Follows a cluster's life, and looks for its secrets wherever they must not be."""

import base64
import contextlib
import json
import re
import secrets
import sqlite3

import pytest
import yaml

from magnum_capi import kinds
from magnum_capi.objects import decode
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.loopback import HttpError
from magnum_capi.spec.names import CLOUD_SECRET
from tests.support.cloud import Cloud
from tests.support.logs import MagnumLog
from tests.support.waiting import eventually

# These also find what the test never holds, such as the token of Magnum's service user.
SHAPES = {
    "a Keystone token": r"gAAAAA[\w-]{100}",
    "a Kubernetes token": r"eyJ[\w-]{20,}\.eyJ[\w-]{20}",
    "a private key": r"PRIVATE KEY-----",
}
# magnum-api logs the body of each request, and with it whatever the tenant typed.
TYPED = "magnum.api.controllers.v1"
PLACES = {
    kinds.HELM_RELEASE: "Helm values",
    kinds.CONTROL_PLANE: "node user data",
    kinds.BOOTSTRAP_TEMPLATE: "node user data",
}


def spellings(secret, depth=2):
    """The text, and what any base64 of it holds wherever it starts. A kubeconfig nests two."""
    yield secret
    for offset in range(3 if depth else 0):
        data = secret.encode()[offset:]
        yield from spellings(base64.b64encode(data[: len(data) // 3 * 3]).decode(), depth - 1)


def leaks(known, texts):
    """Pairs of a place and a secret's name."""
    return {
        *(
            (place, name)
            for secret, name in known.items()
            for spelling in spellings(secret)
            for place, text in texts
            if spelling in text
        ),
        *(
            (place, name)
            for name in SHAPES
            for place, text in texts
            if re.search(SHAPES[name], text)
        ),
    }


class Search:
    """Gathers at each step, since both the secrets and the places come and go."""

    def __init__(self, sandbox):
        self._sandbox, self._log = sandbox, MagnumLog(sandbox)
        kubeconfig = yaml.safe_load(sandbox.management.driver_kubeconfig.read_text())
        self.known = {
            sandbox.settings.password: "password",
            kubeconfig["users"][0]["user"]["token"][-60:]: "management token",
        }
        self._texts = set()

    def gather(self, cluster):
        self.known[cluster.user.session.get_token()[-60:]] = "user token"
        for secret in cluster.objects(kinds.SECRET):
            self._learn(secret)
            self._see("other objects", secret["metadata"])
        for kind in set(decode.KINDS) - {kinds.SECRET, kinds.NAMESPACE}:
            self._see(PLACES.get(kind, "other objects"), cluster.objects(kind))
        self._see("other objects", cluster.kube.get(kinds.NAMESPACE, None, cluster.namespace))
        self._read_database(cluster)
        for folder in ("tmp", "magnum"):
            for path in (self._sandbox.directory / folder).rglob("*"):
                if path.is_file() and not path.name.startswith("magnum.db"):
                    with contextlib.suppress(FileNotFoundError):
                        self._texts.add(("temporary files", path.read_text(errors="replace")))

    def see_answer(self, text):
        self._texts.add(("answers", text))

    def leaks(self):
        log = "\n".join(line for line in self._log.lines() if TYPED not in line)
        assert "DEBUG magnum_capi" in log
        return leaks(self.known, {*self._texts, ("log", log)})

    def _see(self, place, value):
        self._texts.add((place, json.dumps(value)))

    def _learn(self, secret):
        name = secret["metadata"]["name"]
        data = {key: base64.b64decode(text).decode() for key, text in secret["data"].items()}
        if name == CLOUD_SECRET:
            [cloud] = yaml.safe_load(data["clouds.yaml"])["clouds"].values()
            self.known[cloud["auth"]["application_credential_secret"]] = "credential"
        elif name.endswith("-kubeconfig"):
            key = yaml.safe_load(data["value"])["users"][0]["user"]["client-key-data"]
            self.known[_private_line(base64.b64decode(key).decode())] = "client key"
        elif "tls.key" in data:
            self.known[_private_line(data["tls.key"])] = f"{name.rpartition('-')[2]} key"

    def _read_database(self, cluster):
        path = self._sandbox.directory / "magnum" / "magnum.db"
        with contextlib.closing(sqlite3.connect(f"file:{path}?mode=ro", 60, uri=True)) as database:

            def select(columns, table):
                query = f"SELECT {columns} FROM {table} WHERE project_id = ?"
                return database.execute(query, [cluster.user.project_id]).fetchall()

            self._see("labels", select("labels", "cluster") + select("labels", "nodegroup"))
            self._see("reasons", select("status_reason, health_status_reason", "cluster"))
            self._see("reasons", select("status_reason", "nodegroup"))
            for (passphrase,) in select("private_key_passphrase", "x509keypair"):
                text = passphrase.decode() if isinstance(passphrase, bytes) else passphrase
                self.known[text] = "key passphrase"


def _private_line(pem):
    """A line that no other key and no certificate has: a long key starts with its public part."""
    lines = pem.strip().splitlines()[1:-1]
    return lines[len(lines) // 2] if len(lines) > 3 else lines[0]


def _set(cluster, knob, value):
    namespace = cluster.kube.get(kinds.NAMESPACE, None, cluster.namespace)
    cluster.kube.patch(namespace, {"metadata": {"annotations": {knob.key: value}}})


def test_no_secret_gets_out_in_a_clusters_life(sandbox, tenant, colleague, keystone):
    search, cloud = Search(sandbox), Cloud(tenant)
    # A harmless word takes the ways that a secret must not, to show that the search sees them.
    canary, proxy_password = f"canary{secrets.token_hex(12)}", secrets.token_hex(12)
    search.known |= {canary: "canary", proxy_password: "proxy password"}
    (sandbox.directory / "tmp" / canary).write_bytes(base64.b64encode(f"x{canary}".encode()))

    proxied = tenant.create_template(http_proxy="http://127.0.0.1:3128", no_proxy=canary)
    labels = {"auto_scaling_enabled": "true", "max_node_count": "3", "note": canary}
    cluster = tenant.create_cluster(proxied, node_count=1, labels=labels)

    refused = tenant.create_template(https_proxy=f"http://me:a@b/{proxy_password}@127.0.0.1")
    failed = tenant.create_cluster(refused)
    assert "https_proxy" in failed.wait_for("CREATE_FAILED")["status_reason"]
    # Nova refuses this one after its credential and its authorities are stored.
    cloud.inject(match="/os-server-groups", status=500, message=canary)
    search.gather(tenant.create_cluster())
    cloud.lift()

    cluster.wait_for("CREATE_COMPLETE")
    cluster.wait_for_health("HEALTHY")
    search.gather(cluster)
    with pytest.raises(HttpError, match="proxy") as refusal:
        cluster.upgrade(refused, max_batch_size=1)
    search.see_answer(str(refusal.value))

    colleague.magnum.request("PATCH", f"/credentials/{cluster.uuid}")
    search.known[colleague.session.get_token()[-60:]] = "user token"
    _set(cluster, Knob.WORKLOAD_API, "unreachable")
    _set(cluster, Knob.RENEW_KUBECONFIG, "once")
    eventually(lambda: "cannot be read" in str(cluster.show()), cluster.describe)
    search.gather(cluster)

    # A delete with a dead credential makes one more.
    [rotated] = keystone.credentials(colleague)
    keystone.delete_credential(colleague, rotated["id"])
    _set(cluster, Knob.HOLD, "delete")
    cluster.delete()
    search.gather(cluster)
    _set(cluster, Knob.HOLD, None)
    cluster.wait_until_gone()
    search.gather(cluster)

    names = list(search.known.values())
    assert {"ca key", "etcd key", "proxy key", "client key", "key passphrase"} <= set(names)
    assert names.count("credential") == 4
    found = search.leaks()
    assert {leak for leak in found if leak[1] != "canary"} == set()
    assert {place for place, _ in found} >= {
        *("log", "reasons", "labels", "temporary files"),
        *PLACES.values(),
    }


@pytest.mark.parametrize("lead", ["", "a", "ab"])
@pytest.mark.parametrize("depth", [0, 1, 2])
def test_the_search_sees_through_base64(lead, depth):
    secret = text = secrets.token_urlsafe(24)
    for _ in range(depth):
        text = base64.b64encode(f"{lead}{text}\n".encode()).decode()
    assert leaks({secret: "it"}, [("here", text), ("not here", "other")]) == {("here", "it")}


def test_the_search_knows_a_token_by_its_shape(sandbox, admin):
    texts = [
        ("one", admin.session.get_token()),
        ("two", sandbox.management.driver_kubeconfig.read_text()),
        ("three", (sandbox.directory / "kubernetes" / "server.key").read_text()),
    ]
    assert leaks({}, texts) == set(zip(("one", "two", "three"), SHAPES, strict=True))
