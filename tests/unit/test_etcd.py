"""The labels for Secrets and snapshots, and what the control plane gets for them."""

import json

import pytest

from magnum_capi.errors import InvalidInput
from magnum_capi.manifests import user_data
from magnum_capi.spec import snapshots
from magnum_capi.spec.model import EtcdSpec
from tests.support.label_effects import EVERY_LABEL, EVERY_TEMPLATE_FIELD
from tests.support.planning import cloud, node_files, plan, upgraded

DAY = 86400
NAME = f"20270115T080000Z-{'a' * 32}.tgz.enc"


def labels(interval="", keep=""):
    return {"etcd_backup_interval": interval, "etcd_backup_keep": keep}


def bootstrap(planned):
    return planned.last("KubeadmControlPlane")["spec"]["kubeadmConfigSpec"]


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ({}, EtcdSpec(True)),
        ({"secrets_encryption_enabled": "off"}, EtcdSpec(False)),
        (labels("6h"), EtcdSpec(True, 21600, 14 * DAY)),
        (labels("1 Day", "30 days"), EtcdSpec(True, DAY, 30 * DAY)),
        *((labels(word), EtcdSpec(True)) for word in ("never", "None", "off", "0")),
    ],
)
def test_the_labels_as_people_type_them(given, wanted):
    assert plan(given).record.cluster.etcd == wanted


@pytest.mark.parametrize(
    ("given", "more", "cause"),
    [
        (labels("1m"), {}, "from 10m"),
        (labels("6h", "7"), {}, "a time with its unit"),
        (labels("10m"), {}, "over 800 snapshots. Use at most 133h"),
        (labels("6h"), {"catalog": cloud(has_object_store=False)}, "needs an object store"),
    ],
)
def test_a_refusal_names_the_cause(given, more, cause):
    with pytest.raises(InvalidInput, match=cause):
        plan(given, **more)


def test_an_upgrade_changes_no_encryption_and_outlasts_a_gap_in_the_catalog():
    before = plan(labels("6h"))
    gap = cloud(has_object_store=False)
    after = upgraded(before, {"secrets_encryption_enabled": "false"}, catalog=gap)
    assert bootstrap(after) == bootstrap(before)


def test_the_script_gets_the_proxy_and_fits_beside_all_other_settings():
    found = bootstrap(plan(EVERY_LABEL, template=EVERY_TEMPLATE_FIELD))
    settings = json.loads(node_files(found)["/etc/kubernetes/etcd-backup/settings.json"])
    assert settings["proxy"]["https_proxy"] == EVERY_TEMPLATE_FIELD["https_proxy"]
    assert user_data.size(found, 2048) < user_data.LIMIT


@pytest.mark.parametrize(
    ("text", "count"),
    [
        (f"{NAME}\nREADME\nrestore\n", 1),
        (json.dumps([{"name": NAME, "bytes": 1}]), 1),
        (f"copy-{NAME}\n{NAME}.old\n{NAME.replace('0115', '1345')}\n", 0),
    ],
)
def test_only_snapshots_count_in_a_listing(text, count):
    assert snapshots.listed(text) == (snapshots.Backup(NAME, 1_800_000_000),) * count
