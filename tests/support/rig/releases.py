"""What earlier releases stored, loaded into the rig. See tests/data/README.rst."""

import gzip
import json
from pathlib import Path

from magnum_capi import kinds
from magnum_capi.sandbox.controllers.objects import name, uid
from magnum_capi.spec import names
from tests.support.rig.api import Api
from tests.support.rig.cloud import Cloud
from tests.support.rig.cluster import PROJECT
from tests.support.rig.scenes import NOTHING


def stored(release):
    path = Path(__file__).parents[2] / f"data/release-{release}.json.gz"
    return json.loads(gzip.decompress(path.read_bytes()))


def copy_templates(release, folder):
    for path, text in stored(release)["templates"].items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_text(text)


def opened(rig, release, state, edit=lambda obj: None):
    data = stored(release)[state]
    rig.start(*NOTHING)
    # The stored rows take the bystander's place too, and their certificates were not kept.
    for table, rows in {"x509keypair": [], **data["rows"]}.items():
        rig.database.replace(table, rows)
    api = Api(version=data["version"])
    for obj in data["objects"]:
        edit(obj)
        api.overwrite(None, obj)
    for group in data["cloud"]["server_groups"].values():
        group["project_id"] = PROJECT  # The rig's Nova of that time kept none.
    rig.load(data["now"], api, Cloud(**data["cloud"]), {})
    # The controllers make the CAs and the kubeconfig anew.
    rig.step_controllers(1)
    return rig.cluster


def frozen(cluster):
    """All that makes a node or an add-on."""
    fixed = (kinds.MACHINE_TEMPLATE, kinds.BOOTSTRAP_TEMPLATE, kinds.CONTROL_PLANE, kinds.MACHINE)
    found = [
        obj
        for kind in (*fixed, kinds.MACHINE_DEPLOYMENT, kinds.HELM_RELEASE)
        for obj in cluster.objects(kind)
    ]
    specs = {
        uid(obj): _without_drain_timeout(obj["spec"])
        for obj in found
        if name(obj) != names.AUTOSCALER
    }
    for plane in cluster.objects(kinds.CONTROL_PLANE):
        specs[uid(plane)].pop("rollout", None)
    return specs


def _without_drain_timeout(spec):
    """Cluster API changes that in place."""
    if not isinstance(spec, dict):
        return spec
    return {k: _without_drain_timeout(v) for k, v in spec.items() if k != "nodeDrainTimeoutSeconds"}
