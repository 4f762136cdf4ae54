#!/usr/bin/python3
"""Keeps snapshots of etcd in the object store, and restores one when an order there says so."""

import base64
import contextlib
import hashlib
import hmac
import json
import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any

# cloud-init needs both, so every image has them.
import requests
import yaml

HOME = Path(os.environ.get("KUBERNETES_FOLDER", "/etc/kubernetes"))
STATE = Path(os.environ["STATE_DIRECTORY"])
WORK, KEY = STATE / "work", HOME / "etcd-backup/key"
SETTINGS = json.loads((HOME / "etcd-backup/settings.json").read_text())
ETCD = yaml.safe_load((HOME / "manifests/etcd.yaml").read_text())["spec"]["containers"][0]
FLAGS = dict(flag[2:].partition("=")[::2] for flag in ETCD["command"][1:])
NODE, DATA = FLAGS["name"], Path(FLAGS["data-dir"])
CTR = ("ctr", "--namespace=k8s.io")
CIPHER = ("openssl", "enc", "-aes-256-cbc", "-pbkdf2", "-pass", f"file:{KEY}")
SNAPSHOT = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]{32}\.tgz\.enc")


def run(*command: Any, text: str = "") -> str:
    done = subprocess.run(command, input=text, text=True, capture_output=True, check=False)
    if done.returncode:
        raise OSError(f"{command[0]}: {done.stderr.strip()[-300:]}")
    return done.stdout


def kubectl(*words: str, text: str = "") -> str:
    # The load balancer may lead to a node with other data.
    own = ("--server=https://127.0.0.1:6443", "--tls-server-name=kubernetes")
    config = f"--kubeconfig={HOME}/admin.conf"
    return run("kubectl", *words, config, *own, "--request-timeout=30s", text=text)


def load(name: str) -> Any:
    return json.loads((STATE / name).read_text()) if (STATE / name).exists() else {}


def save(name: str, value: Any) -> None:
    with open(STATE / "draft", "w") as draft:
        print(json.dumps(value), file=draft, flush=True)
        os.fsync(draft)
    os.replace(draft.name, STATE / name)


def mac(text: str) -> str:
    return hmac.new(KEY.read_bytes(), text.encode(), "sha256").hexdigest()[:32]


def digest(kind: str) -> str:
    found = hashlib.new(kind, usedforsecurity=False)
    with open(WORK / "sealed", "rb") as file:
        while block := file.read(2**20):
            found.update(block)
    return found.hexdigest()


def title(stamp: str) -> str:
    return f"{stamp}-{mac(stamp + digest('sha256'))}.tgz.enc"


def stamp(moment: float) -> str:
    return time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(moment))


def refresh() -> None:
    """Copies the cloud controller's credential, for when the API is down."""
    found = [json.loads(kubectl("get", *each, "-ojson")) for each in SETTINGS["current"]]
    for each in found:
        each["metadata"] = {key: each["metadata"][key] for key in ("name", "namespace")}
    if found != load("login").get("current"):
        log_in(found)


def log_in(current: Any = None) -> None:
    current = current or load("login")["current"]
    text = base64.b64decode(current[0]["data"]["cloud.conf"]).decode()
    conf = {key: json.loads(value) for key, value in re.findall(r'(?m)^(\S+) = (".*")$', text)}
    verify: Any = conf.get("tls-insecure") != "true"
    if verify and conf.get("cafilecontents"):
        Path(verify := str(STATE / "ca.pem")).write_text(conf["cafilecontents"])
    held = {key: conf[f"application-credential-{key}"] for key in ("id", "secret")}
    who = {"methods": ["application_credential"], "application_credential": held}
    url = f"{conf['auth-url']}/auth/tokens"
    answer = requests.post(url, json={"auth": {"identity": who}}, verify=verify, timeout=60)
    answer.raise_for_status()
    roots = [
        each["url"].rstrip("/")
        for service in answer.json()["token"]["catalog"]
        for each in service["endpoints"]
        if (service["type"], each["interface"]) == ("object-store", "public")
        if conf.get("region") in (None, each["region"])
    ]
    if not roots:
        raise OSError("The catalog has no object store.")
    token = answer.headers["X-Subject-Token"]
    save("login", {"current": current, "root": roots[0], "token": token, "verify": verify})


def call(method: str, name: str = "", etag: Any = None, **more: Any) -> requests.Response:
    login = load("login")
    url = f"{login['root']}/{SETTINGS['container']}/{name}".rstrip("/")
    headers = {"X-Auth-Token": login["token"], "X-Newest": "true", "ETag": etag}
    answer = requests.request(
        method, url, headers=headers, verify=login["verify"], timeout=300, **more
    )
    if method == "PUT" or answer.status_code != 404:
        answer.raise_for_status()
    return answer


def snapshots(after: str = "") -> list[str]:
    lines = call("GET", params={"format": "plain", "marker": after}).text.split()
    return list(filter(SNAPSHOT.fullmatch, lines))


@contextlib.contextmanager
def tools() -> Iterator[str]:
    """Those of etcd's own image. Older ones do etcdutl's work with etcdctl."""
    for folder in (WORK, image := STATE / "image"):
        folder.mkdir(exist_ok=True)
    unmount = (*CTR, "images", "unmount", "--rm", image)
    with contextlib.suppress(OSError):
        run(*unmount)
    run(*CTR, "images", "mount", ETCD["image"], image)
    os.environ["PATH"] = f"{image}/usr/local/bin:{os.environ['PATH']}"
    try:
        yield shutil.which("etcdutl") or "etcdctl"
    finally:
        shutil.rmtree(WORK)
        with contextlib.suppress(OSError):
            run(*unmount)


def back_up(now: float, etcdutl: str) -> None:
    pki = HOME / "pki/etcd"
    etcdctl = ["etcdctl", f"--endpoints={FLAGS['listen-client-urls'].split(',')[0]}"]
    etcdctl += [f"--cacert={pki}/ca.crt"]
    etcdctl += [f"--cert={pki}/healthcheck-client.crt", f"--key={pki}/healthcheck-client.key"]
    status = json.loads(run(*etcdctl, "endpoint", "status", "-wjson"))[0]["Status"]
    if status.get("leader") != status["header"]["member_id"]:
        return
    log_in()
    run(*etcdctl, "snapshot", "save", WORK / "etcd.db")
    run(etcdutl, "snapshot", "status", WORK / "etcd.db")
    # Without their key, the snapshot's Secrets could not be read.
    keys = [f"-C{HOME}/pki", "encryption.json"] if (HOME / "pki/encryption.json").exists() else []
    run("tar", "-czf", WORK / "plain", f"-C{WORK}", "etcd.db", *keys)
    run(*CIPHER, "-in", WORK / "plain", "-out", WORK / "sealed")
    call("PUT")
    call("PUT", "README", data=SETTINGS["readme"])
    with open(WORK / "sealed", "rb") as file:
        # The store refuses bytes that do not match the ETag.
        call("PUT", title(stamp(now)), digest("md5"), data=file)
    for name in snapshots():
        if name < stamp(now - SETTINGS["keep"]):
            call("DELETE", name)


@contextlib.contextmanager
def stopped(then: str = "start") -> Iterator[None]:
    label = 'labels."io.kubernetes.'
    names = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
    which = (f'{label}pod.namespace"==kube-system,{label}container.name"=={n}' for n in names)
    try:
        run("systemctl", "stop", "kubelet")
        own = set(run(*CTR, "containers", "list", "--quiet", *which).split())
        while left := own & set(re.findall(r"(\S+) +\d+ +RUNNING", run(*CTR, "tasks", "list"))):
            for each in left:
                with contextlib.suppress(OSError):
                    run(*CTR, "tasks", "kill", "--signal=SIGKILL", each)
            time.sleep(1)
        yield
        os.sync()
    finally:
        run("systemctl", then, "kubelet")


def restore(order: Any, etcdutl: str) -> None:
    with open(WORK / "sealed", "wb") as file:
        file.writelines(call("GET", order["snapshot"], stream=True).iter_content(2**20))
    if title(order["snapshot"][:16]) != order["snapshot"]:
        raise OSError("The snapshot is gone or damaged, or has another key.")
    run(*CIPHER, "-d", "-in", WORK / "sealed", "-out", WORK / "plain")
    run("tar", "-xzf", WORK / "plain", f"-C{WORK}", "etcd.db")
    live, new, before = DATA / "member", DATA / "restored", DATA / f"before-{order['id']}"
    for each in {new, *DATA.glob("before-*")} - {before}:
        shutil.rmtree(each, ignore_errors=True)
    revision = json.loads(run(etcdutl, "snapshot", "status", "-wjson", WORK / "etcd.db"))
    peer = FLAGS["initial-advertise-peer-urls"]
    run(
        *(etcdutl, "snapshot", "restore", WORK / "etcd.db", f"--data-dir={new}", f"--name={NODE}"),
        *(f"--initial-cluster={NODE}={peer}", f"--initial-advertise-peer-urls={peer}"),
        f"--initial-cluster-token={order['id']}",
        # The ID is a time, so this passes every revision that a watch has seen, in any history.
        *(f"--bump-revision={10 * order['id'] - revision['revision']}", "--mark-compacted"),
    )
    with stopped():
        if not before.exists():
            live.mkdir(exist_ok=True)
            live.rename(before)
        shutil.rmtree(live, ignore_errors=True)
        (new / "member").rename(live)
    deadline = time.monotonic() + SETTINGS["patience"]
    while True:
        try:
            return catch_up()
        except OSError:
            if time.monotonic() > deadline:
                with stopped():
                    shutil.rmtree(live)
                    before.rename(live)
                raise
            time.sleep(5)


def catch_up() -> None:
    """The snapshot may be older than this node, the credential and kubeadm's settings."""
    role = "node-role.kubernetes.io/control-plane"
    if role not in json.loads(kubectl("get", "node", NODE, "-ojson"))["metadata"]["labels"]:
        kubectl("taint", "node", NODE, f"{role}:NoSchedule", "--overwrite")
        kubectl("label", "node", NODE, f"{role}=")
    for each in load("login")["current"]:
        kubectl("apply", "--server-side", "--force-conflicts", "-f-", text=json.dumps(each))


def report(order: Any) -> None:
    call("PUT", "restore", json={"order": (text := json.dumps(order)), "mac": mac(text)})


def obey(order: Any, now: float) -> None:
    if order["state"] == "done" and NODE in order["retired"]:
        with stopped(then="disable"):
            return
    is_new = order["id"] > load("order").get("id", 0) and now < order["expires"]
    if order["node"] == NODE and is_new and order["state"] in ("ordered", "begun"):
        if order["state"] == "ordered":
            log_in()
            report(order | {"state": "begun", "expires": int(now) + 4 * SETTINGS["patience"]})
        try:
            with tools() as etcdutl:
                restore(order, etcdutl)
            save("order", order | {"state": "done"})
        except OSError as error:
            save("order", order | {"state": "failed", "error": str(error)})
    if (last := load("order")).get("id") == order["id"] and last != order:
        report(last)


def main() -> None:
    os.environ.update(SETTINGS["proxy"])
    try:
        refresh()
    except (OSError, LookupError, ValueError) as error:
        if not load("login"):
            raise
        print(f"Going on with the last credential that worked. {error}")
    try:
        answer = call("GET", "restore")
    except OSError:
        log_in()
        answer = call("GET", "restore")
    # The store's clock, so that a node with a wrong one removes no snapshot early.
    now, order = parsedate_to_datetime(answer.headers["Date"]).timestamp(), None
    # Anyone in the project can write there.
    with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
        if hmac.compare_digest(mac(answer.json()["order"]), answer.json()["mac"]):
            order = json.loads(answer.json()["order"])
    if order:
        obey(order, now)
    if all(name > stamp(now + 60) for name in snapshots(stamp(now - SETTINGS["interval"]))):
        with tools() as etcdutl:
            back_up(now, etcdutl)


if __name__ == "__main__":
    try:
        main()
    except OSError as failure:
        raise SystemExit(str(failure)) from None
