"""rows.py on MySQL, which rounds to seconds, counts bytes and has three-byte UTF-8."""

import dataclasses
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest
from magnum.common import context
from magnum.conf import CONF
from magnum.db import api
from oslo_db import exception
from oslo_utils import timeutils

from magnum_capi import rows
from magnum_capi.errors import Conflict
from magnum_capi.status import reasons
from magnum_capi.status.findings import Findings, group_subject

pytestmark = pytest.mark.filterwarnings("ignore:.*_time_override:DeprecationWarning")

TEXTS = {
    "long": "x" * 100_000,
    "three bytes each": "語" * 30_000,
    "beyond the BMP": "No valid host 🚀𠮷",
    "long and beyond the BMP": "🚀" * 30_000,
    "half a pair": "a\ud83db",
    "control characters": "a\x00b\r\n\x1b[0m",
}


@pytest.fixture(scope="module")
def magnum(mysql):
    """Magnum's own database layer, which its objects' ``save()`` calls."""
    CONF.set_override("connection", mysql.magnum_database("rows_alone"), "database")
    yield api.get_instance()
    CONF.clear_override("connection", "database")


@pytest.fixture
def cluster(magnum):
    fields = {"name": "c", "status": "UPDATE_IN_PROGRESS", "project_id": "p", "user_id": "u"}
    made = magnum.create_cluster({**fields, "cluster_template_id": "t", "uuid": str(uuid.uuid4())})
    return rows.cluster(made.uuid)


@pytest.fixture
def group(magnum, cluster):
    fields = {"name": "g", "role": "worker", "status": "UPDATE_IN_PROGRESS", "project_id": "p"}
    counts = {"node_count": 3, "min_node_count": 1, "is_default": False}
    magnum.create_nodegroup({**fields, **counts, "cluster_id": cluster.uuid})
    return rows.groups(cluster.uuid)[0]


@pytest.fixture(params=[1, 499_999, 500_000, 999_999])
def one_second(request):
    """The clock stands still, at a fraction that MySQL rounds down or up."""
    # Deprecated, but a patched utcnow would miss the models, which hold the function itself.
    timeutils.set_time_override(datetime(2031, 5, 4, 3, 2, 1, request.param))
    yield
    timeutils.clear_time_override()


def test_a_save_returns_the_row_as_it_is_stored(cluster, group):
    saved = rows.save(group, node_count=4, labels={"🚀": "語"}, node_addresses=["127.0.0.9"])
    assert rows.groups(cluster.uuid) == [saved]
    assert saved.is_default is False


def test_each_save_within_a_second_outdates_the_read_before(one_second, cluster, group):
    versions = {rows.version(cluster.uuid)}
    for _ in range(3):
        stale, group = group, rows.save(group)
        versions.add(rows.version(cluster.uuid))
        with pytest.raises(Conflict):
            rows.save(stale, status="UPDATE_COMPLETE")
    assert len(versions) == 4


@pytest.mark.parametrize(
    "change",
    [{"status": "DELETE_FAILED"}, {"node_count": 5}, {"min_node_count": 2}, {"max_node_count": 9}],
    ids=str,
)
def test_magnums_save_in_the_same_second_is_not_undone(one_second, magnum, cluster, group, change):
    magnum.update_nodegroup(cluster.uuid, group.uuid, {"stack_id": "first"})
    [read] = rows.groups(cluster.uuid)
    version = rows.version(cluster.uuid)
    magnum.update_nodegroup(cluster.uuid, group.uuid, change)
    assert rows.groups(cluster.uuid) == [dataclasses.replace(read, **change)]
    assert rows.version(cluster.uuid) != version
    with pytest.raises(Conflict):
        rows.save(read, status="UPDATE_COMPLETE")


def test_the_version_covers_the_clusters_own_row(one_second, magnum, cluster, group):
    versions = {rows.version(cluster.uuid)}
    magnum.update_cluster(cluster.uuid, {"health_status": "UNKNOWN"})
    versions.add(rows.version(cluster.uuid))
    magnum.update_cluster(cluster.uuid, {"status": "DELETE_IN_PROGRESS"})
    versions.add(rows.version(cluster.uuid))
    rows.save(rows.cluster(cluster.uuid), cluster_template_id="upgraded")
    versions.add(rows.version(cluster.uuid))
    assert len(versions) == 4


def test_a_save_stays_outdated_when_magnum_turns_the_timestamp_back(one_second, magnum, cluster):
    magnum.update_cluster(cluster.uuid, {"health_status": "UNKNOWN"})
    read = rows.cluster(cluster.uuid)
    rows.save(read, cluster_template_id="upgraded")
    magnum.update_cluster(cluster.uuid, {"health_status": "HEALTHY"})
    assert rows.cluster(cluster.uuid).updated_at == read.updated_at
    with pytest.raises(Conflict):
        rows.save(read, status="UPDATE_COMPLETE")


def test_of_many_who_read_the_same_row_one_saves(cluster, group):
    def save(_):
        try:
            return rows.save(group, status_reason=str(uuid.uuid4()))
        except Conflict:
            return None

    with ThreadPoolExecutor(16) as pool:
        for _ in range(20):
            [group] = filter(None, pool.map(save, range(16)))
            assert rows.groups(cluster.uuid) == [group]


def test_a_destroyed_row_is_not_saved_again(cluster, group):
    rows.destroy(group)
    rows.destroy(group)
    with pytest.raises(Conflict):
        rows.save(group, node_count=1)
    assert rows.groups(cluster.uuid) == []


@pytest.mark.parametrize("name", ["g", "G"])
def test_a_second_group_of_one_name_is_a_conflict_in_any_case(cluster, group, name):
    second = dataclasses.replace(group, uuid=str(uuid.uuid4()), name=name)
    with pytest.raises(Conflict, match=f"node group {name}"):
        rows.insert(cluster, second)
    rows.insert(cluster, dataclasses.replace(second, name="h"))
    assert [each.name for each in rows.groups(cluster.uuid)] == ["g", "h"]


@pytest.mark.parametrize("name", ["long", "three bytes each", "beyond the BMP"])
def test_the_database_refuses_a_reason_that_is_not_fitted(magnum, cluster, name):
    with pytest.raises(exception.DBError, match="status_reason"):
        magnum.update_cluster(cluster.uuid, {"status_reason": TEXTS[name]})


@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
def test_any_reason_is_stored_and_reads_back_the_same(cluster, group, text):
    rows.save(cluster, status_reason=text)
    rows.save(group, status_reason=text)
    stored = rows.cluster(cluster.uuid).status_reason
    # Else each poll would find a difference, and write again.
    assert stored == rows.groups(cluster.uuid)[0].status_reason == reasons.fit(text)
    assert stored == reasons.fit(stored)


@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
def test_the_health_of_the_most_groups_is_stored(magnum, cluster, text):
    findings = Findings()
    for index in range(200):
        findings.fault(group_subject(f"{index}{'語' * 252}"), text)
    health = findings.health().reasons
    magnum.update_cluster(cluster.uuid, {"health_status_reason": health})
    admin = context.make_admin_context(all_tenants=True)
    assert magnum.get_cluster_by_uuid(admin, cluster.uuid).health_status_reason == health
    assert len(health) == 200


def test_the_addresses_of_the_largest_group_are_stored(cluster, group):
    addresses = [f"2001:0db8:aaaa:bbbb:cccc:dddd:eeee:{index:04x}" for index in range(3000)]
    saved = rows.save(group, node_addresses=addresses)
    assert rows.groups(cluster.uuid) == [saved]
    assert len(saved.node_addresses) > 1000


def test_a_long_version_is_stored(cluster, group):
    saved = rows.save(group, version="v1.34.3-rc.1+vendor.20310504")
    assert rows.groups(cluster.uuid) == [saved]
    assert saved.version.startswith("v1.34.3")
