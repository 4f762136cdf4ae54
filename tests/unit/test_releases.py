"""The controllers' releases: what each can build, and what ``check`` says of them."""

from types import SimpleNamespace

import pytest

from magnum_capi import kinds
from magnum_capi.cli.checks.controllers import releases
from magnum_capi.conf import Settings
from magnum_capi.engine import controllers
from magnum_capi.engine.controllers import CAPO, CONTROL_PLANE, CORE, HELM
from magnum_capi.errors import InvalidInput, Misconfigured
from magnum_capi.objects.decode import decode
from magnum_capi.sandbox.controllers.leases import RELEASES
from magnum_capi.spec import cluster_api


@pytest.mark.parametrize(
    ("release", "running", "wanted", "refused"),
    [
        ((1, 11, 11), (), "v1.36.0", "cannot build"),
        ((1, 12, 1), ("v1.35.5",), "v1.36.0", "cannot build"),
        ((1, 12, 2), (), "v1.36.1", None),
        ((1, 11, 3), (), "v1.34.8", None),
        ((1, 11, 10), ("v1.34.3",), "v1.34.8", "cannot upgrade"),
        ((1, 12, 7), ("v1.32.9",), "v1.33.12", "cannot upgrade"),
        ((1, 13, 1), ("v1.35.4", "v1.35.5"), "v1.36.1", "cannot upgrade"),
        ((1, 13, 1), ("v1.36.0",), "v1.37.0", "cannot upgrade"),
        ((1, 13, 1), ("v1.34.3",), "v1.35.4", None),
        ((1, 13, 1), ("v1.34.8",), "v1.35.5", None),
        ((1, 11, 11), ("v1.34.3",), "v1.34.8", None),
        ((1, 12, 8), ("v1.35.1",), "v1.36.1", None),
        ((1, 14, 0), ("v1.35.1",), "v1.36.1", None),
        (None, ("v1.35.1",), "v1.36.1", None),
    ],
)
def test_what_a_release_can_build(release, running, wanted, refused):
    if refused:
        with pytest.raises(InvalidInput, match=f"{refused} .*{wanted}.*ask the operator"):
            cluster_api.check(release, wanted, running)
    else:
        cluster_api.check(release, wanted, running)


@pytest.fixture
def run(monkeypatch):
    """Gives the management cluster sound controllers, but for the tags given."""

    def install(tags, status=None):
        def request(method, path):
            if not (tag := (RELEASES | tags)[path.rpartition("%3D")[2]]):
                return {"items": []}
            if isinstance(tag, Exception):
                raise tag
            pods = [{"name": "proxy", "image": "proxy:v0.0.1"}]
            pods.append(
                {"name": "manager", "image": f"mirror.example:5000/it:{tag}".replace(":@", "@")}
            )
            spec = {"template": {"spec": {"containers": pods}}}
            return {"items": [{"spec": spec, "status": status or {}}]}

        monkeypatch.setattr(controllers, "management", lambda: SimpleNamespace(request=request))

    return install


def faults():
    return [f"{each.code.name} {each.text}" for each in releases(Settings()) if each.cure]


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({}, None),
        ({CONTROL_PLANE: "v1.12.8", HELM: "v1.4.5"}, None),
        ({CONTROL_PLANE: "v1.14.0-vendor.3@sha256:ab12"}, None),
        ({CORE: "v1.16.0", CAPO: "v0.15.0"}, None),
        ({CONTROL_PLANE: "v1.11.11"}, "FAILURE capi-kubeadm-control-plane"),
        ({CONTROL_PLANE: "v1.12.7"}, "FAILURE capi-kubeadm-control-plane"),
        ({CORE: "v1.13.1"}, "FAILURE capi-controller-manager"),
        ({CAPO: "v0.12.4"}, "FAILURE capo"),
        ({HELM: "v1.4.4"}, "FAILURE helm"),
        ({HELM: "v1.5.4"}, "FAILURE helm"),
        ({CORE: "v1.16.0"}, "FAILURE Cluster API from 1.16 on"),
        ({CORE: "@sha256:ab12"}, "WARNING The release of capi-controller-manager is not known"),
        ({CORE: "main"}, "WARNING The release of capi-controller-manager is not known"),
        ({HELM: None}, "WARNING The release of helm-controller is not known"),
        ({CORE: Misconfigured("403")}, "WARNING The driver may not read"),
    ],
)
def test_check_judges_the_images_that_run(run, tags, expected):
    run(tags)
    assert [each[: len(expected or "")] for each in faults()] == [expected] * bool(expected)


def test_a_rollout_that_has_not_ended_is_not_taken_for_done(run):
    run({}, {"replicas": 2, "updatedReplicas": 1})
    assert "earlier pods still run" in faults()[0]


@pytest.mark.parametrize("tag", [None, "main", Misconfigured("403")])
def test_an_unknown_release_refuses_nothing_and_is_logged(run, tag, caplog):
    run({CONTROL_PLANE: tag})
    assert controllers.control_plane_release() is None
    assert "release of Cluster API is not known" in caplog.text


def test_capo_0_15_says_a_failure_only_in_a_condition():
    failed = {"type": "Ready", "status": "False", "message": "Quota exceeded for security_group"}
    metadata = {"name": "a", "namespace": "b", "uid": "c", "resourceVersion": "1"}
    obj = {"metadata": metadata, "spec": {}, "status": {"ready": False, "conditions": [failed]}}
    assert "Quota exceeded for security_group" in decode(kinds.OPENSTACK_CLUSTER, obj).error
