"""Plans a cluster in the example cloud and renders it, with no server."""

import dataclasses
from dataclasses import dataclass

from magnum_capi.cli import example
from magnum_capi.conf import Settings
from magnum_capi.manifests import addons, finished
from magnum_capi.manifests import group as group_manifests
from magnum_capi.manifests.render import Renderer
from magnum_capi.objects.observed import Snapshot
from magnum_capi.plan import migration
from magnum_capi.plan.view import Probes, Unrecorded, View
from magnum_capi.spec.cluster import resolve_create
from magnum_capi.spec.fields import ClusterRow, GroupRow, TemplateRow
from magnum_capi.spec.group import GroupResolver
from magnum_capi.spec.record import CredentialRef, Record
from magnum_capi.spec.upgrade import resolve_upgrade
from tests.support.user_data import text_of

CATALOG = example.ExampleCatalog(
    zone_names=("nova", "az1", "DC2"),
    volume_zone_names=("nova", "az1", "DC2", "vol", "e1", "csi1"),
    providers=("amphora", "amphorav2", "f5", "ovn"),
)
PERMISSIVE = Settings(
    allow_private_api=True, allow_keystone_auth=True, management_egress_cidrs=["192.0.2.0/28"]
)


@dataclass
class Planned:
    record: Record
    row: ClusterRow
    rows: dict[str, GroupRow]
    template: TemplateRow
    settings: Settings
    catalog: object

    @property
    def worker(self):
        """The row of the newest worker group."""
        return list(self.rows.values())[-1]

    def with_group(self, name="extra", image=None, **fields):
        row = GroupRow(
            uuid=example.identifier(name),
            name=name,
            **{"flavor_id": "m1.medium", "labels": self.row.labels, **fields},
        )
        resolver = GroupResolver(self.record.cluster, self.row, self.catalog, self.settings)
        own = resolver.own_image(image) if image else self.record.control_plane.node.image
        group, row = resolver.new(row, own)
        group = group_manifests.hashed(Renderer(self.record.cluster), group)
        return dataclasses.replace(
            self, record=self.record.with_group(group), rows={**self.rows, row.uuid: row}
        )

    def with_client_ca(self):
        """As a create gives it, which alone makes keys."""
        cluster = dataclasses.replace(self.record.cluster, client_ca=example.CLIENT_CA)
        return dataclasses.replace(self, record=dataclasses.replace(self.record, cluster=cluster))

    def objects(self, kind=None):
        found = finished.objects(self.record, self.rows, self.settings)
        return [obj for obj in found if kind in (None, obj["kind"])]

    def last(self, kind):
        return self.objects(kind)[-1]


def plan(labels=None, count=1, template=None, settings=PERMISSIVE, catalog=CATALOG, **fields):
    row, groups = example.rows(labels or {}, count)
    row = dataclasses.replace(row, **fields)
    template_row = dataclasses.replace(example.TEMPLATE, **template or {})
    planned = resolve_create(row, template_row, groups, catalog, settings, {})
    renderer = Renderer(planned.cluster, settings.template_dir)
    specs = tuple(group_manifests.hashed(renderer, group) for group, _ in planned.groups)
    held = CredentialRef("credential-id", row.user_id)
    record = Record(planned.cluster, specs, held, row.columns, addons.rendered(renderer, held.id))
    rows = {each.uuid: each for _, each in planned.groups}
    return Planned(record, row, rows, template_row, settings, catalog)


def upgraded(planned, labels, fields=(), **changes):
    planned = dataclasses.replace(planned, **changes)
    old, rows = planned.template, list(planned.rows.values())
    new = dataclasses.replace(old, uuid="new", labels=labels, **dict(fields))
    after = resolve_upgrade(
        planned.record, planned.row, rows, old, new, planned.catalog, planned.settings
    )
    renderer = Renderer(after.cluster, planned.settings.template_dir)
    record = dataclasses.replace(
        planned.record,
        cluster=after.cluster,
        groups=tuple(group_manifests.hashed(renderer, group) for group, _ in after.groups),
        inherited=after.inherited,
        columns=after.row.columns,
        releases=addons.rendered(renderer, planned.record.credential.id),
    )
    rows = {row.uuid: row for _, row in after.groups}
    return dataclasses.replace(planned, record=record, row=after.row, rows=rows, template=new)


def migrated(planned, *lacks):
    """As if an earlier release had stored the record without these."""
    record = dataclasses.replace(planned.record, lacks=lacks)
    found = Probes(unrecorded=Unrecorded((), 0, None, planned.template.labels))
    view = View(Snapshot(), record, planned.row, planned.rows, planned.settings, 0, probes=found)
    return dataclasses.replace(planned, record=migration.completed(view))


def cloud(**answers):
    """The example cloud, with some questions answered otherwise."""
    methods = {name: lambda *_, answer=answer: answer for name, answer in answers.items()}
    return type("Cloud", (type(CATALOG),), methods)()


def leaves(data, path=""):
    """Each value as "dotted.path=value". A list item with a name goes by that name."""
    if isinstance(data, dict):
        for key, value in data.items():
            yield from leaves(value, f"{path}.{key}")
    elif isinstance(data, list):
        for item in data:
            named = isinstance(item, dict) and "name" in item
            yield from leaves(item, f"{path}.{item['name']}" if named else path)
    else:
        yield f"{path}={data}"


def node_files(bootstrap):
    """Without those that come from a Secret."""
    return {file["path"]: text_of(file) for file in bootstrap.get("files", ()) if "content" in file}
