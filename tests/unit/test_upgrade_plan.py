import dataclasses
import json

import pytest

from magnum_capi.conf import Settings
from magnum_capi.errors import InvalidInput
from magnum_capi.spec import in_force
from magnum_capi.spec.catalog import Flavor, Image, VolumeTypes
from magnum_capi.spec.upgrade import resolve_upgrade
from tests.support.planning import CATALOG, cloud, plan


class Cloud(type(CATALOG)):
    """An image called <anything>@<version> holds that version."""

    def image(self, reference, source):
        return Image(reference, reference, reference.partition("@")[2] or "v1.34.3")

    def flavor(self, reference, source):
        return Flavor(reference, reference, 2, 4096, 40)


def created(labels=None, template_labels=None, **options):
    template_labels = template_labels or {}
    given = template_labels | (labels or {})
    return plan(given, template={"labels": template_labels}, catalog=Cloud(), **options)


def upgraded(planned, version="v1.35.0", **fields):
    new = dataclasses.replace(planned.template, uuid="new", image_id=f"next@{version}", **fields)
    rows = list(planned.rows.values())
    return resolve_upgrade(
        planned.record, planned.row, rows, planned.template, new, planned.catalog, planned.settings
    )


def test_the_template_moves_what_the_tenant_did_not_choose():
    old = {"kube_tag": "v1.34.3", "max_pods": "50", "boot_volume_size": "20", "gpu_count": "1"}
    planned = created({"boot_volume_size": "99", "mine": "x"}, old).with_group(flavor_id="own")
    new = {"max_pods": "60", "boot_volume_size": "30", "audit_log_enabled": "true"}
    after = upgraded(planned, labels=new, flavor_id="m1.large")
    assert in_force.of(after.cluster, after.row).labels == {
        "max_pods": "60",
        "boot_volume_size": "99",
        "gpu_count": "1",
        "mine": "x",
        "audit_log_enabled": "true",
    }
    assert [group.node.flavor.name for group, _ in after.groups] == ["m1.medium", "m1.large", "own"]
    assert {group.node.image.version for group, _ in after.groups} == {"v1.35.0"}
    assert {dict(group.node.kubelet_arguments)["max-pods"] for group, _ in after.groups} == {"60"}
    assert after.cluster.addons != planned.record.cluster.addons


def test_the_templates_version_wins_over_the_tenants_kube_tag():
    after = upgraded(created({"kube_tag": "v1.34.3"}))
    assert (after.cluster.version, after.row.labels) == ("v1.35.0", {"kube_tag": "v1.34.3"})


def test_what_was_set_at_creation_stays_and_the_tenant_is_told():
    planned = created()
    planned.settings = dataclasses.replace(
        planned.settings, always_load_balance_api=False, default_labels=["max_pods=20"]
    )
    after = upgraded(
        planned, dns_nameserver="192.0.2.1", labels={"fixed_subnet_cidr": "10.9.0.0/24"}
    )
    assert after.cluster.network == planned.record.cluster.network
    assert after.cluster.endpoint == planned.record.cluster.endpoint
    assert tuple(n.text for n in after.cluster.notices) == (
        "The cluster keeps the dns_nameserver, fixed_subnet_cidr that it was created with.",
    )
    assert [group.node.kubelet_arguments for group, _ in after.groups] == [(), ()]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"version": "v1.36.0"}, "skips a minor version. Use a template for v1.34.3, a later"),
        ({"version": "v1.34.2"}, "is a downgrade"),
        ({"version": "v1.33.9"}, "is a downgrade"),
        ({"network_driver": "cilium"}, "Use one with calico"),
        ({"floating_ip_enabled": False}, "asks for no floating IP"),
        ({"labels": {"api_master_lb_allowed_cidrs": "10.0.0.0/8"}}, "cannot change who reaches"),
        ({"labels": {"admission_control_list": "PersistentVolumeLabel"}}, "not in Kubernetes"),
        ({"labels": {"max_pods": "x"}}, "Label max_pods cannot be"),
    ],
)
def test_refused(changes, expected):
    with pytest.raises(InvalidInput) as refusal:
        upgraded(created(), **changes)
    assert expected in str(refusal.value)


def test_a_groups_own_image_stays_within_a_minor_and_must_be_replaced_across_one():
    planned = created().with_group("gpu", Image("cuda", "cuda", "v1.34.1"), image_id="cuda")
    assert upgraded(planned, "v1.34.4").groups[-1][0].node.image.id == "cuda"
    with pytest.raises(InvalidInput, match="nodegroup_images=gpu:<image>"):
        upgraded(planned)
    group, row = upgraded(planned, labels={"nodegroup_images": "gpu:cuda@v1.35.0"}).groups[-1]
    assert (group.node.image.version, row.image_id) == ("v1.35.0", "cuda")
    assert in_force.of(group, row).image_id == "cuda@v1.35.0"


def test_a_label_under_another_name_counts_as_mentioned():
    planned = created(template_labels={"etcd_blockdevice_size": "10"})
    after = upgraded(planned, labels={"etcd_volume_size": "20"})
    assert (after.groups[0][0].node.etcd_volume.size_gib, after.cluster.notices) == (20, ())


def test_volumes_and_registries_stay_and_the_tenant_is_told():
    fields = {"docker_volume_size": 30, "insecure_registry": "registry.example"}
    planned = plan(template=fields, catalog=Cloud(), docker_volume_size=30)
    after = upgraded(planned, **dict.fromkeys(fields))
    assert after.groups[1][0].node.container_volume.size_gib == 30
    assert after.cluster.host.insecure_registry == "registry.example"
    assert "keeps its docker_volume_size, insecure_registry" in after.cluster.notices[0].text


class Shrunken(Cloud):
    def has_load_balancers(self):
        return False

    def volume_types(self):
        return VolumeTypes(("other",), None)


class WithoutCinder(Shrunken):
    def has_volumes(self):
        return False


@pytest.mark.parametrize(
    ("cloud", "told"), [(Shrunken(), "classes for 'standard'"), (WithoutCinder(), "using Cinder")]
)
def test_what_the_catalog_has_lost_stays(cloud, told):
    after = upgraded(dataclasses.replace(created(), catalog=cloud)).cluster
    assert after.service_load_balancers.enabled
    assert "standard" in after.storage.volume_types
    assert "cinder-csi" in [addon.name for addon in after.addons]
    assert all(text in " ".join(n.text for n in after.notices) for text in (told, "using Octavia"))


def test_a_template_can_turn_cinder_off():
    after = upgraded(created(), labels={"cinder_csi_enabled": "false"}).cluster
    assert [addon.name for addon in after.addons] == [
        "calico",
        "cloud-controller",
        "metrics-server",
    ]


PINNED = "calico: {source: site, namespace: own, version: v3.31.9, values: {a: {b: 1, c: 2}}}"


@pytest.mark.parametrize(
    ("text", "version", "values", "told"),
    [
        (PINNED, "v3.31.9", {"a": {"b": 1, "c": 2}}, False),
        ("", "v3.31.9", {"a": {"b": 1, "c": 2}}, True),
        (
            "calico: {version: v3.31.7, values: {a: {c: null}}}",
            "v3.31.7",
            {"a": {"b": 1, "c": None}},
            True,
        ),
    ],
)
def test_the_operators_settings_stay_until_the_file_says_otherwise(
    tmp_path, text, version, values, told
):
    file = tmp_path / "addons.yaml"
    file.write_text(PINNED)
    planned = created(settings=Settings(addons_file=str(file)))
    file.write_text(text)
    after = upgraded(planned).cluster
    calico = after.addons[0]
    assert (calico.source, calico.namespace, calico.version) == ("site", "own", version)
    assert (json.loads(calico.operator_values), bool(after.notices)) == (values, told)


class Remade(Cloud):
    """Has deleted every flavor and the image cuda, and made them anew under their names."""

    def flavor(self, reference, source):
        if reference == "old-id":
            raise InvalidInput("gone")
        return Flavor("new-id", reference, 4, 8192, 40)

    def image(self, reference, source):
        if reference == "old-id":
            raise InvalidInput("gone")
        return dataclasses.replace(super().image(reference, source), id=f"new-{reference}")


def test_a_flavor_or_an_image_that_was_made_anew_is_found_by_its_name():
    before = cloud(flavor=Flavor("old-id", "m1.medium", 2, 4096, 40))
    planned = plan(catalog=before).with_group("gpu", Image("old-id", "cuda"), image_id="cuda")
    after = upgraded(dataclasses.replace(planned, catalog=Remade()), "v1.34.3")
    assert {(g.node.flavor.id, g.node.flavor.cpus) for g, _ in after.groups} == {("new-id", 4)}
    assert after.groups[-1][0].node.image.id == "new-cuda"


def test_a_tenants_own_choice_that_the_cloud_no_longer_lists_blocks_no_upgrade():
    own = {"octavia_provider": "f5", "boot_volume_size": "20"}
    own |= dict.fromkeys(("boot_volume_availability_zone", "csi_cinder_availability_zone"), "vol")
    after = upgraded(dataclasses.replace(plan(own), catalog=Cloud()))
    assert (after.cluster.service_load_balancers.provider, after.cluster.storage.zone) == (
        "f5",
        "vol",
    )
    assert after.groups[1][0].node.boot_volume.zone == "vol"
