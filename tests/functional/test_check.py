"""``magnum-capi check`` finds each fault that is planted, and gives its cure."""

import base64
import configparser
import contextlib
import copy
import socket
import sqlite3
from pathlib import Path

import magnum.conf  # noqa: F401  (registers Magnum's own options)
import pytest
import yaml
from keystoneauth1.access.service_catalog import ServiceCatalogV3

from magnum_capi import kinds
from magnum_capi.cli.checks import openstack
from magnum_capi.cloud import credentials
from magnum_capi.engine import controllers
from magnum_capi.sandbox import accounts, crds
from magnum_capi.sandbox.controllers import leases, pki
from magnum_capi.sandbox.kube_client import path_of
from magnum_capi.spec.names import CLUSTER_NAME_LABEL, SYSTEM_NAMESPACE
from tests.support.fake_api import FakeAPI
from tests.support.forked_command import magnum_capi
from tests.support.logs import AuditLog
from tests.support.operator_config import (
    config_file,
    driver_rules,
    kubeconfig_with,
    scratch_account,
)
from tests.support.waiting import eventually

ETC = Path(__file__).parents[2] / "etc"
NO_MANAGEMENT = {"kubeconfig": "/nonexistent"}


def mark(kube, name, ready, message):
    source = kube.client().get(kinds.HELM_REPOSITORY, SYSTEM_NAMESPACE, name)
    condition = {
        "type": "Ready",
        "status": str(ready),
        "reason": "Planted",
        "message": message,
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    }
    kube.client().patch(source, {"status": {"conditions": [condition]}}, "status")


class Report:
    def __init__(self, done):
        self.code, self.checks = done.code, {each["check"]: each for each in done.json["checks"]}

    def faults(self, check):
        found = [each for each in self.checks[check]["findings"] if each["result"] != "success"]
        assert all(each["cure"] for each in found)
        return [f"{each['result']}: {each['details']} Cure: {each['cure']}" for each in found]

    def expect(self, check, *patterns):
        """Exactly one fault for each pattern, in which ... stands for any text."""
        faults = self.faults(check)
        for pattern in patterns:
            assert any(_matches(pattern, fault) for fault in faults), (pattern, faults)
        assert len(faults) == len(patterns), faults


def _matches(pattern, text):
    for part in pattern.split("..."):
        _, found, text = text.partition(part)
        if not found:
            return False
    return True


@pytest.fixture
def check(kube, shared_sandbox, tmp_path):
    """Checks the sandbox's Magnum with a sound management cluster that no controller mends."""
    leases.renew(kube.client())
    for name, tag in leases.RELEASES.items():
        leases.deploy(kube.client(), name, tag)
    for source in kube.client().list(kinds.HELM_REPOSITORY, SYSTEM_NAMESPACE):
        mark(kube, source["metadata"]["name"], True, "planted")

    def run(driver=None, python_path=(), **sections):
        driver = {"kubeconfig": kube.driver_kubeconfig, **(driver or {})}
        configs = [
            shared_sandbox.magnum_conf,
            config_file(tmp_path, magnum_capi=driver, **sections),
        ]
        return Report(
            magnum_capi("check", "--format=json", configs=configs, python_path=python_path)
        )

    return run


@pytest.mark.usefixtures("kube")  # for the same worker, which has imported Magnum already
def test_the_sandbox_passes_and_says_what_is_simulated(shared_sandbox, tmp_path):
    audit = AuditLog(shared_sandbox.management)
    with scratch_account(shared_sandbox.management, tmp_path) as (user, kubeconfig):
        own = config_file(tmp_path, magnum_capi={"kubeconfig": kubeconfig})
        done = magnum_capi("check", configs=[shared_sandbox.magnum_conf, own])
    assert (done.code, done.err) == (0, ""), done.out
    assert done.out.count("runs as a simulator") == 6
    assert "cluster-autoscaler is ready: simulated" in done.out
    # A review is a question, which the server does not store.
    reviews = "create /apis/authorization.k8s.io/v1/selfsubjectaccessreviews 201"
    assert set(audit.writes(user)) == {reviews}


@pytest.mark.parametrize("installer", ["kolla-ansible", "openstack-ansible"])
def test_the_configs_that_installers_write(shared_sandbox, kube, tmp_path, installer):
    """Their sections for Magnum's login and its clients, as their templates have them."""
    settings, own = shared_sandbox.settings, configparser.ConfigParser(interpolation=None)
    own.read(shared_sandbox.magnum_conf)
    login = {
        "auth_type": "password",
        "auth_url": settings.keystone_url,
        "username": accounts.MAGNUM.user,
        "password": settings.password,
        "project_name": accounts.MAGNUM.project,
        **dict.fromkeys(("user_domain_name", "project_domain_name"), "Default"),
    }
    client = {"region_name": accounts.REGION, "endpoint_type": "internalURL"}
    services = ["nova", "glance", "neutron", "cinder"]
    sections = {"keystone_auth": {"auth_section": "keystone_authtoken"}}
    if installer == "kolla-ansible":
        client["ca_file"] = ""
        services.append("octavia")
        sections = {
            "keystone_auth": login | {"cafile": ""},
            "cinder": {"default_docker_volume_type": ""},
        }
    written = config_file(
        tmp_path,
        database=own["database"],
        keystone_authtoken=login | {"region_name": accounts.REGION, "insecure": False},
        magnum_capi=NO_MANAGEMENT,
        **{f"{service}_client": client for service in services},
        **sections,
    )
    report = Report(magnum_capi("check", "--format=json", configs=[written]))
    report.expect("Keystone")
    assert "Template 'k8s-1.34' can be used" in str(report.checks["Templates"])


def test_a_public_template_that_gives_no_cluster(check, shared_sandbox, tmp_path):
    with (
        contextlib.closing(
            sqlite3.connect(shared_sandbox.directory / "magnum/magnum.db")
        ) as source,
        contextlib.closing(sqlite3.connect(tmp_path / "copy.db")) as database,
    ):
        source.backup(database)
        database.execute(
            "UPDATE cluster_template SET labels = ?, master_flavor_id = 'm1.tiny', "
            "flavor_id = NULL WHERE name = 'k8s-1.33'",
            ['{"auto_scaling_enabled": "ture"}'],
        )
        database.commit()
    report = check(NO_MANAGEMENT, database={"connection": f"sqlite:///{tmp_path}/copy.db"})
    report.expect("Templates", "failure: Template 'k8s-1.33'...'ture'...'m1.tiny' is too small")


def test_a_bundle_that_does_not_cover_the_public_endpoints(tmp_path, monkeypatch):
    server = FakeAPI(tmp_path)
    endpoint = {"interface": "public", "region_id": "r", "url": server.cluster()["server"]}
    catalog = ServiceCatalogV3([{"type": "identity", "endpoints": [endpoint]}])
    own = base64.b64decode(server.cluster()["certificate-authority-data"])
    with server:
        for bundle, code in ((own, "SUCCESS"), (pki.authority().certificate, "FAILURE")):
            monkeypatch.setattr(credentials, "ca_bundle", bundle.decode)
            assert [each.code.name for each in openstack.trust(catalog, "r", 60)] == [code]


def test_a_config_that_cannot_be_loaded(check, tmp_path):
    done = magnum_capi("check", configs=[tmp_path / "absent.conf"])
    assert done.code == 2
    assert "absent.conf cannot be read" in done.out
    assert "Cure: " in done.out
    check({"kube_timeout": "soon"}).expect("Config", "failure...kube_timeout")


def test_faults_in_the_options(check, tmp_path):
    (templates := tmp_path / "templates").mkdir()
    (templates / "clutser.yaml.j2").touch()
    (templates / "autoscaler-role.yaml.j2").write_text("kind: {{ nothing }}")
    driver = {
        "kubconfig": "x",
        "cloud_ca_file": tmp_path / "absent.pem",
        "credential_roles": "Admin",
        "management_egress_cidrs": "10.0.0.1/8",
        "management_cluster": "a/b",
        "template_dir": templates,
    }
    report = check(
        NO_MANAGEMENT | driver,
        DEFAULT={"periodic_enable": "false"},
        kubernetes={"health_polling_interval": -1},
        **{"magnum-capi": {}},
    )
    report.expect(
        "Config",
        "warning...kubconfig is not an option...Did you mean kubeconfig?",
        "warning...[magnum-capi] is ignored",
        "failure...cloud_ca_file",
        "failure...credential_roles",
        "failure...management_egress_cidrs",
        "warning...management_cluster is set, and has no effect",
        "warning...clutser.yaml.j2 replaces no template",
        "failure...autoscaler-role.yaml.j2 cannot be rendered...nothing",
        "failure...periodic_enable",
        "failure...health_polling_interval",
    )
    report.expect("Management API", "failure...cannot read /nonexistent")
    assert "CRDs" not in report.checks


def test_magnums_own_services(check, tmp_path):
    report = check(
        NO_MANAGEMENT,
        database={"connection": f"sqlite:///{tmp_path}/absent.db"},
        keystone_auth={"password": "wrong"},
        drivers={"disabled_drivers": "k8s_magnum_capi_v1"},
        cluster_template={"kubernetes_allowed_network_drivers": "weave"},
    )
    report.expect("Config", "failure...kubernetes_allowed_network_drivers")
    report.expect("Database", "failure...there is no file")
    report.expect("Keystone", "failure...[keystone_auth] is not accepted")
    report.expect("Drivers", "failure...is disabled...disabled_drivers")
    assert not (tmp_path / "absent.db").exists()

    (tmp_path / "empty.db").touch()
    report = check(
        NO_MANAGEMENT | {"region_name": "Atlantis"},
        database={"connection": f"sqlite:///{tmp_path}/empty.db"},
    )
    report.expect("Database", "failure...no such table...magnum-db-manage")
    report.expect("Keystone", "failure...'Atlantis' has none")

    report = check(NO_MANAGEMENT, keystone_auth={"username": "demo", "project_name": "demo"})
    report.expect("Keystone", "warning...demo is no admin")


def test_other_drivers(check, tmp_path):
    (info := tmp_path / "rival-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: rival\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[magnum.drivers]\nrival = rival:It\nbroken = gone:It\n")
    (tmp_path / "rival.py").write_text(
        "class It:\n    provides = [dict(server_type='vm', os='ubuntu', coe='kubernetes')]\n"
    )
    check(NO_MANAGEMENT | {"os_distros": "ubuntu"}, [tmp_path]).expect(
        "Drivers",
        "failure...rival also serves os_distro ubuntu...os_distros",
        "failure...broken does not load...gone",
        "warning...refuses new clusters...(ubuntu-magnum-capi)",
    )
    check(NO_MANAGEMENT, [tmp_path], drivers={"disabled_drivers": "broken"}).expect("Drivers")


def test_a_management_api_that_cannot_be_used(check, kube, tmp_path):
    stale = kubeconfig_with(kube, tmp_path, token="expired")
    check({"kubeconfig": stale}).expect("Management API", "failure...401...ServiceAccount")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        away = kubeconfig_with(
            kube, tmp_path, server=f"https://127.0.0.1:{closed.getsockname()[1]}"
        )
        report = check({"kubeconfig": away, "kube_timeout": 1})
    report.expect("Management API", "failure...did not answer")


def test_permissions(check, kube, tmp_path):
    rules = driver_rules(kube)
    for rule in rules:
        if {"machinedeployments/scale", "helmreleases"} & {*rule["resources"]}:
            rule["verbs"].remove("update")
    rules = [rule for rule in rules if "deployments" not in rule["resources"]]
    with scratch_account(kube, tmp_path, rules) as (_, kubeconfig):
        report = check({"kubeconfig": kubeconfig})
    assert report.code == 2
    report.expect("Releases", "warning: The driver may not read...kubectl apply")
    report.expect(
        "Permissions",
        "failure: The driver may not update machinedeployments/scale.cluster.x-k8s.io; "
        "update helmreleases.helm.toolkit.fluxcd.io; list deployments.apps. "
        "Cure: Run kubectl apply -f...management.yaml",
    )

    report = check({"kubeconfig": kube.admin_kubeconfig})
    assert report.code == 1
    report.expect("Permissions", "warning...is an admin")


def test_controllers_and_sources(check, kube):
    admin = kube.client()
    lease = {
        program: admin.get(kinds.LEASE, leases.NAMESPACE, name)
        for program, name in leases.LEASES.items()
    }
    admin.delete(lease["openstack-provider"])
    admin.patch(lease["helm-controller"], {"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}})
    admin.patch(lease["cluster-api-manager"], {"spec": {"holderIdentity": ""}})
    mark(kube, "calico", False, "no such host")
    mark(kube, "cilium", False, "no template may use it")
    leases.deploy(admin, controllers.CONTROL_PLANE, "v1.11.3")
    report = check(
        {"autoscaler_chart_source": "mirror"},
        cluster_template={"kubernetes_allowed_network_drivers": "calico"},
    )
    report.expect(
        "Controllers",
        "failure: OpenStack provider has never run...clusterctl init",
        "failure: Flux helm-controller has stopped...2020...kubectl get pods -n kube-system",
        "failure: Cluster API has stopped",
    )
    report.expect("Releases", "failure...control-plane...v1.11.3...Upgrade to Cluster API 1.12.8")
    report.expect(
        "Chart sources",
        "failure...calico is not ready: no such host...mirror",
        "failure...mirror is missing...autoscaler_chart_source",
    )


@contextlib.contextmanager
def edited(admin, kind, edit):
    """Replaces the versions of a CRD for a while."""
    definition = admin.get(crds.DEFINITION, None, f"{kind.plural}.{kind.group}")
    versions = definition["spec"]["versions"]
    admin.patch(definition, {"spec": {"versions": edit(copy.deepcopy(versions[0]))}})
    try:
        yield
    finally:
        admin.patch(definition, {"spec": {"versions": versions}})
        eventually(lambda: admin.serves(path_of(kind, None)))


def test_crds(check, kube):
    def only_older(version):
        return [version | {"served": False}, version | {"name": "v1alpha9", "storage": False}]

    def before_retries(version):
        schema = {"type": "string"}
        for key in ("timeout", "install", "spec"):
            schema = {"type": "object", "properties": {key: schema}}
        return [version | {"schema": {"openAPIV3Schema": schema}}]

    admin = kube.client()
    with (
        edited(admin, kinds.ORC_IMAGE, lambda version: [version | {"served": False}]),
        edited(admin, kinds.MACHINE_TEMPLATE, only_older),
        edited(admin, kinds.HELM_RELEASE, before_retries),
    ):
        # The API server takes a moment to publish them.
        eventually(
            lambda: (
                not check().expect(
                    "CRDs",
                    "failure...images.openstack.k-orc.cloud is missing...Resource Controller",
                    "failure...machinetemplates...only...v1alpha9...v1beta1...provider 0.13",
                    "failure...spec.install.strategy...Flux 2.7",
                )
            ),
            timeout=60,
        )


def test_the_optional_features(check, kube):
    driver = {
        "machine_pool_template": ETC / "machine-pool-template.sample",
        "autoscaler_delivery": "resource_set",
        "management_cluster": "default/checked",
    }
    report = check(driver)
    report.expect("Config")
    report.expect("Autoscaler delivery", "failure...Cluster default/checked must exist")
    assert "machine-pools.yaml, with your provider's pool" in report.faults("Permissions")[0]
    assert "list, watch, delete deployments.apps" in report.faults("Permissions")[1]

    admin = kube.client()
    metadata = {
        "name": "checked",
        "namespace": "default",
        "labels": {CLUSTER_NAME_LABEL: "checked"},
    }
    objects = [
        {
            "apiVersion": kinds.CLUSTER.api_version,
            "kind": "Cluster",
            "metadata": metadata,
            "spec": {"paused": True},
        },
        *yaml.safe_load_all((ETC / "machine-pools.yaml").read_text()),
        *yaml.safe_load_all((ETC / "resource-set.yaml").read_text()),
    ]
    with contextlib.ExitStack() as made:
        for obj in objects:
            made.callback(admin.delete, admin.create(obj))
        report = check(driver)
    report.expect("Autoscaler delivery")
    report.expect("Permissions")
    report.expect("CRDs", "failure...examplemachinepools...the provider of ExampleMachinePool")
