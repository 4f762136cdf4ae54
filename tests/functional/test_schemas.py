"""Every label on every supported minor, against upstream's schemas and kubeadm."""

import dataclasses
import subprocess

import pytest
import yaml

from magnum_capi import kinds
from magnum_capi.manifests import cluster, credential
from magnum_capi.manifests.render import Renderer
from magnum_capi.sandbox import binaries, crds
from magnum_capi.sandbox.loopback import HttpError
from magnum_capi.sandbox.management import ManagementCluster
from magnum_capi.spec import addons, versions
from magnum_capi.spec.catalog import Credential, KeyPair
from tests.support.api_server import write_lean_crds
from tests.support.label_effects import EVERY_CLUSTER_FIELD, EVERY_LABEL, EVERY_TEMPLATE_FIELD
from tests.support.planning import CATALOG, cloud, plan


def variants(minor):
    """The fullest cluster, and bare ones that take the other branches."""
    catalog = dataclasses.replace(CATALOG, kube_version=f"v1.{minor}.1")
    full = plan(EVERY_LABEL, template=EVERY_TEMPLATE_FIELD, catalog=catalog, **EVERY_CLUSTER_FIELD)
    yield full.with_group(
        "A b", role="gpu", max_node_count=2, node_taints=[{"key": "a", "effect": "NoExecute"}]
    )
    for driver in addons.NETWORK_DRIVERS:
        yield plan(count=0, template={"network_driver": driver}, catalog=catalog)
    private = {"master_lb_allowed_cidrs": "10.0.0.0/8", "availability_zone": "az1"}
    given = private | {"boot_volume_size": "9"}
    yield plan(given, catalog=catalog, fixed_network="net", floating_ip_enabled=False)
    unrouted = dataclasses.replace(cloud(is_routed=False), kube_version=catalog.kube_version)
    yield plan(catalog=unrouted, fixed_network="vlan", floating_ip_enabled=False)


def check_everything(client):
    first = plan()
    renderer = Renderer(first.record.cluster)
    namespace = client.create(cluster.namespace(renderer))
    held = Credential("id", "user", "secret", "https://keystone.example.org", "One", "bundle")
    objects = [
        credential.secret(renderer, held),
        *cluster.authorities(renderer, {"ca": KeyPair("certificate", "key")}),
    ]
    for minor in versions.SUPPORTED_MINORS:
        for planned in variants(minor):
            objects += [obj for obj in planned.objects()[1:] if obj not in objects]
    for obj in objects:
        client.create(obj, dry_run=True)
    wrong = first.last("MachineDeployment")
    wrong["spec"]["template"]["spec"]["failureDomain"] = ""
    with pytest.raises(HttpError, match="failureDomain"):
        client.create(wrong, dry_run=True)
    client.delete(namespace)


def test_todays_crds_accept_every_object(kube, crds_dir):
    if not crds_dir:
        pytest.skip("needs --crds DIR")
    check_everything(kube.client())


def test_the_next_crds_accept_every_object(upstream, tmp_path):
    management = ManagementCluster(tmp_path)
    try:
        management.start(crds.load(write_lean_crds(upstream / "crds-next", tmp_path / "crds")))
        check_everything(management.client())
    finally:
        management.stop()


def test_kubeadm_accepts_the_settings(tmp_path):
    """Cluster API's types have kubeadm's v1beta4 names, so this lays them out as it does."""
    full = next(variants(int(binaries.KUBERNETES.split(".")[1])))
    control_plane = full.last(kinds.CONTROL_PLANE.name)["spec"]
    settings = control_plane["kubeadmConfigSpec"]
    worker = full.last(kinds.BOOTSTRAP_TEMPLATE.name)["spec"]["template"]["spec"]
    network = full.record.cluster.network
    whole = dict(settings["clusterConfiguration"])
    whole["certificateValidityPeriod"] = f"{24 * whole.pop('certificateValidityPeriodDays')}h"
    whole["kubernetesVersion"] = control_plane["version"]
    whole["networking"] = {
        "dnsDomain": network.dns_domain,
        "podSubnet": network.pod_cidr,
        "serviceSubnet": network.service_cidr,
    }
    token = {"token": "abcdef.0123456789abcdef", "apiServerEndpoint": "127.0.0.1:6443"}
    discovery = {"bootstrapToken": token | {"unsafeSkipCAVerification": True}}
    local = {"localAPIEndpoint": {"advertiseAddress": "192.0.2.10"}}

    def validate(**documents):
        text = yaml.safe_dump_all(
            {"apiVersion": "kubeadm.k8s.io/v1beta4", "kind": kind, **body}
            for kind, body in documents.items()
        )
        (tmp_path / "kubeadm.yaml").write_text(text.replace("{{ local_hostname }}", "node-1"))
        command = [binaries.find("kubeadm"), "config", "validate", "--config", "kubeadm.yaml"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    for joining in (settings, worker):
        done = validate(
            ClusterConfiguration=whole,
            InitConfiguration=settings["initConfiguration"] | local,
            JoinConfiguration=joining["joinConfiguration"] | {"discovery": discovery},
        )
        assert done.returncode == 0, done.stderr
    wrong = whole | {"apiServer": {"certSANs": ["not a name"]}}
    assert validate(ClusterConfiguration=wrong, InitConfiguration=local).returncode
