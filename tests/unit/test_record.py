"""What one release stored opens in every later one, with no node replaced."""

import json
from pathlib import Path

import msgspec
import pytest

from magnum_capi.errors import DriverError, NewerRecord
from magnum_capi.manifests import group as manifests
from magnum_capi.spec import names, record
from magnum_capi.spec.model import About

STORED = (Path(__file__).parents[1] / "data" / "record-format-1.json").read_text()


def contains(whole, part):
    if isinstance(part, dict):
        return all(contains(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(contains, whole, part))
    return whole == part


def test_format_1_opens_whole():
    stored = json.loads(STORED)
    del stored["format"]
    stored["cluster"]["notices"] = [{"text": text} for text in stored["cluster"]["notices"]]
    assert contains(json.loads(record.dumps(record.loads(STORED))), stored)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("Pods on the control plane's node can still read the cluster's CA", About.OPEN_METADATA),
        ("The cluster keeps settings of the add-ons calico that", About.KEPT_ADDONS),
        ("The cluster keeps the add-ons mine, which new", About.KEPT_ADDONS),
        ("Nothing is installed for gpu_operator_enabled, set", About.ADDON_LABELS),
        ("Label ingress_controller=nginx has no effect. Use traefik.", About.ADDON_LABELS),
        ("Label 'colour' is unknown and has no effect.", About.SETTINGS),
    ],
)
def test_a_notice_that_was_stored_as_text_gets_its_code(text, code):
    data = json.loads(STORED)
    data["cluster"]["notices"] = [text]
    [notice] = record.loads(json.dumps(data)).cluster.notices
    assert (notice.text, notice.code) == (text, code)


def test_format_1_keeps_its_names_and_revisions():
    opened = record.loads(STORED)
    found = [(*manifests.template_names(g).values(), g.revision) for g in opened.groups]
    assert found == [
        ("k-22566a33d71f-cp-963b0e0a", "1601ba8d537f"),
        (
            "k-22566a33d71f-a2aab0d7ea-cf51272c",
            "k-22566a33d71f-a2aab0d7ea-1e0ef538",
            "939e0081862a",
        ),
        (
            "k-22566a33d71f-08c16b616b-c557060e",
            "k-22566a33d71f-08c16b616b-51039e5e",
            "0a6377713197",
        ),
    ]


def test_format_2_releases_no_address_on_what_may_have_been_a_failed_read():
    data = json.loads(record.dumps(record.loads(STORED))) | {"format": 2, "kept_addresses": []}
    del data["released_addresses"], data["cluster"]["notices"]
    assert record.loads(json.dumps(data)).released_addresses is None


def test_a_newer_format_is_refused():
    with pytest.raises(NewerRecord, match=r"A newer driver wrote .* has format 4"):
        record.loads(json.dumps({"format": 4, "anything": "else"}))


@pytest.mark.parametrize(
    "text",
    ["", "[]", "{}", '{"format": "1"}', "[" * 100_000, STORED[:-9], STORED.replace("true", '"x"')],
    ids=range(7),
)
def test_damage_is_named(text):
    with pytest.raises(DriverError, match="record is damaged"):
        record.loads(text)


# A released schema never changes. For a new field, raise record.FORMAT, migrate, and add a line.
SCHEMAS = {2: "ebee05e78d81", 3: "300b327329f2"}


def test_a_change_of_the_schema_comes_with_a_new_format():
    def shape(data):
        if isinstance(data, dict):
            return {key: shape(value) for key, value in data.items() if key != "description"}
        return [shape(item) for item in data] if isinstance(data, list) else data

    schema = msgspec.json.schema(tuple[record.Record, record.Copy])
    assert names.digest(shape(schema)) == SCHEMAS[record.FORMAT]


def test_an_unknown_key_is_a_newer_drivers():
    data = json.loads(record.dumps(record.loads(STORED)))
    data["groups"][0]["placements"][0]["weight"] = 1
    with pytest.raises(NewerRecord, match="has the key 'weight'"):
        record.loads(json.dumps(data))


def test_format_1_gets_one_placement_under_the_name_that_it_had():
    assert [[each.name for each in group.placements] for group in record.loads(STORED).groups] == [
        ["k-22566a33d71f-cp"],
        ["k-22566a33d71f-a2aab0d7ea"],
        ["k-22566a33d71f-08c16b616b"],
    ]
