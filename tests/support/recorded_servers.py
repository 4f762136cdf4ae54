"""What CAPO tells of a server, in a form that the real one and the simulator must share."""

import re
from pathlib import Path

import yaml

from magnum_capi import kinds
from magnum_capi.sandbox.controllers import conditions, servers

RECORDED = yaml.safe_load((Path(__file__).parents[1] / "data/recorded-servers.yaml").read_text())


def shape(kube, server):
    name, namespace = (server["metadata"][key] for key in ("name", "namespace"))

    def general(text):
        return re.sub(r"https?://[^/]+", "URL", text).replace(name, "NAME")

    status = server.get("status", {})
    condition = conditions.raw(server, "InstanceReady")
    machine = kube.get(kinds.MACHINE, namespace, name) or {}
    return {
        "status": {
            **{key: status[key] for key in ("ready", "instanceState") if key in status},
            **({"instanceID": "ID"} if "instanceID" in status else {}),
        },
        "condition": condition
        and {
            key: general(value)
            for key, value in condition.items()
            if key not in ("type", "lastTransitionTime")
        },
        "warnings": {
            event["reason"]: general(event["message"])
            for event in kube.list(servers.EVENT, namespace)
            if event["involvedObject"].get("uid") == server["metadata"]["uid"]
            and event["type"] == "Warning"
        },
        "machine": {
            "phase": machine.get("status", {}).get("phase"),
            "Deleting": conditions.get(machine, "Deleting").reason,
        },
    }
