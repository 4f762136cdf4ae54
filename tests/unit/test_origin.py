"""What becomes of another driver's templates and Secrets."""

import base64
import dataclasses
import json

import pytest
import yaml

from magnum_capi import kinds
from magnum_capi.manifests import credential
from magnum_capi.manifests import group as manifests
from magnum_capi.manifests.render import Renderer
from magnum_capi.spec.catalog import Credential
from magnum_capi.spec.model import Origin
from tests.support import planning

RECORD = planning.plan().record
PROVIDER, OTHER = {"name": "cloud-provider", "value": "external"}, {"name": "v", "value": "2"}


def adopted(group, server=(), bootstrap=(), **node):
    origin = Origin(
        *(group.placement.name, group.node.image.id, group.node.flavor.id, "az1"),
        machine=json.dumps({"template": {"spec": dict(server)}}),
        bootstrap=json.dumps(dict(bootstrap)),
    )
    return dataclasses.replace(group, origin=origin, node=dataclasses.replace(group.node, **node))


@pytest.mark.parametrize(
    ("version", "had", "gets"),
    [
        ("v1.32.9", [PROVIDER], {"apiServer": {"extraArgs": [PROVIDER]}}),
        ("v1.33.0", [PROVIDER, OTHER], {"apiServer": {"extraArgs": [OTHER]}}),
        ("v1.33.0", [PROVIDER], {}),
    ],
)
def test_the_api_server_loses_the_flag_that_it_would_not_start_with(version, had, gets):
    manager = {"controllerManager": {"extraArgs": [PROVIDER]}}
    config = {"clusterConfiguration": {"apiServer": {"extraArgs": had}, **manager}}
    image = dataclasses.replace(RECORD.control_plane.node.image, version=version)
    group = adopted(RECORD.control_plane, bootstrap=config, image=image)
    found = manifests.scalable(Renderer(RECORD.cluster), group, 1)["spec"]["kubeadmConfigSpec"]
    assert found == {"clusterConfiguration": gets | manager}


def test_a_server_keeps_all_but_its_flavor_and_the_zone_of_its_volumes():
    def volume(zone):
        return {"sizeGiB": 20, "availabilityZone": zone}

    server = {
        "flavor": "m1.medium",
        "ports": [{}, {"network": {"id": "other"}, "securityGroups": []}],
        "rootVolume": volume({"from": "Name", "name": "az1"}),
    }
    [worker] = RECORD.workers
    flavor = dataclasses.replace(worker.node.flavor, id="larger")
    group = adopted(worker, server, flavor=flavor, zone="az2")
    found = manifests.template(Renderer(RECORD.cluster), group, kinds.MACHINE_TEMPLATE)
    assert found["spec"]["template"]["spec"] == {
        "flavorID": "larger",
        "ports": server["ports"],
        "rootVolume": volume({"from": "Machine"}),
    }


@pytest.mark.parametrize(
    "form",
    [
        "auth:\n  application_credential_id: {0}\n  application_credential_secret: '{1}'\n",
        yaml.dump(
            {
                "cloud.conf": "a=b c\n" * 12
                + "application-credential-id={0}\napplication-credential-secret={1}\n \n"
            }
        ),
        "os-applicationCredentialID: {0}\nos-applicationCredentialSecret: {1}\nos-region: one",
    ],
)
def test_a_credential_is_renewed_in_each_form_that_they_write(form):
    def secret(*values):
        return {
            "metadata": {},
            "data": {"file": base64.b64encode(form.format(*values).encode()).decode()},
        }

    new = Credential("b2", "user", "new_Secret-2", "https://keystone")
    assert (
        credential.copied(secret("a1", "-old_Secret"), new)["data"]
        == secret(new.id, new.secret)["data"]
    )
