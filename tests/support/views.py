"""Views for the planners' tests, built from plain values. Nothing here does I/O or is patched."""

import dataclasses
import functools
from datetime import UTC, datetime

from magnum_capi import kinds
from magnum_capi.cli import example
from magnum_capi.manifests import addons, autoscaler, autoscaler_pod, cluster, credential
from magnum_capi.manifests import group as group_manifests
from magnum_capi.manifests.render import Renderer, annotated, stamped
from magnum_capi.manifests.scaling import autoscaler_annotations
from magnum_capi.objects import state
from magnum_capi.objects.decode import decode
from magnum_capi.objects.observed import Machine, Scalable, Snapshot
from magnum_capi.plan import actions
from magnum_capi.plan.commits import Facts
from magnum_capi.plan.view import Probes, View
from magnum_capi.spec import annotations, bounds, names
from magnum_capi.spec.catalog import Credential
from magnum_capi.spec.record import Kind, Operation
from tests.support import planning

NOW = 1_800_000_000
LONG_AGO = NOW - 86400
MASTER, WORKER, FIXED = "default-master", "default-worker", "fixed"
AUTOSCALED = {"auto_scaling_enabled": "true", "min_node_count": "1", "max_node_count": "5"}
FACTS = Facts(
    user_id="asker",
    project_id=example.rows({}, 1)[0].project_id,
    catalog=lambda: planning.CATALOG,
    template=lambda uuid: example.TEMPLATE,
    control_plane_release=lambda: None,
    credential_works=lambda: True,
    project_takes_logins=lambda: True,
    authority_key_bits=2048,
    magnum_label_defaults={},
)


def at(seconds):
    return datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None)


@dataclasses.dataclass(frozen=True)
class Case:
    """A view, and changes to it that read like a sentence."""

    view: View

    def spec(self, name):
        return next(group for group in self.view.record.groups if group.name == name)

    def but(self, **fields):
        return Case(dataclasses.replace(self.view, **fields))

    def probed(self, **answers):
        return self.but(probes=Probes(**answers))

    def cluster_row(self, **columns):
        return self.but(row=dataclasses.replace(self.view.row, **columns))

    def row(self, name, age=None, **columns):
        uuid = self.uuid(name)
        columns |= {"updated_at": at(NOW - age)} if age is not None else {}
        changed = dataclasses.replace(self.view.groups[uuid], **columns)
        return self.but(groups={**self.view.groups, uuid: changed})

    def uuid(self, name):
        return next(row.uuid for row in settled().view.groups.values() if row.name == name)

    def without_row(self, name):
        return self.but(groups={k: v for k, v in self.view.groups.items() if v.name != name})

    def record(self, **fields):
        return self.but(stored=dataclasses.replace(self.view.record, **fields))

    def during(self, phase, kind=Kind.UPGRADE, **fields):
        return self.record(last_operation=Operation(kind, phase, 5, **fields))

    def group(self, name, **fields):
        return self.but(
            stored=self.view.record.with_group(dataclasses.replace(self.spec(name), **fields))
        )

    def without_group(self, name):
        return self.but(stored=self.view.record.without_group(self.uuid(name)))

    def object(self, kind, name, **fields):
        changed = dataclasses.replace(self.view.objects.find(kind, name), **fields)
        return self.but(objects=self.view.objects.changed(kind.name, name, changed))

    def scalable(self, name, marks=None, **fields):
        found = self.view.scalable(self.spec(name))
        merged = {k: v for k, v in {**found.annotations, **(marks or {})}.items() if v is not None}
        return self.object(kinds.BY_NAME[found.kind], found.name, annotations=merged, **fields)

    def state(self, name, **fields):
        return self.scalable(name, state=self.view.scalable(self.spec(name)).state.but(**fields))

    def machine(self, group, **fields):
        found = next(
            m for m in self.view.objects.all(kinds.MACHINE, Machine) if m.group == self.uuid(group)
        )
        return self.object(kinds.MACHINE, found.name, **fields)

    def cluster(self, **fields):
        return self.object(kinds.CLUSTER, self.view.names.cluster, **fields)

    def without(self, *gone, group=None, name=None):
        """The objects of these kinds, or of every kind, narrowed to a group or a name."""
        titles, uuid = {kind.name for kind in gone}, group and self.uuid(group)
        return self.but(
            objects=Snapshot(
                each
                for each in self.view.objects
                if not (
                    (not titles or each.kind in titles)
                    and uuid in (None, each.group)
                    and name in (None, each.name)
                )
            )
        )


@functools.cache
def settled(zones=None):
    """An autoscaled default worker at 2 in 1..5, and a fixed group at 2. All is ready."""
    spread = {"availability_zones": zones} if zones else {}
    planned = planning.plan(AUTOSCALED, 2).with_group(
        FIXED, node_count=2, labels={"auto_scaling_enabled": "false", **spread}
    )
    renderer = Renderer(planned.record.cluster)
    held = planned.record.credential
    record = dataclasses.replace(planned.record, made=True)
    own, version = record.cluster.names, record.cluster.version
    pod = autoscaler_pod.pod(record, 34, "1", planned.settings)
    secret = credential.secret(
        renderer, Credential(held.id, held.user_id, "secret", "https://keystone")
    )
    kept = [
        *addons.thawed(record.releases, held.id),
        *autoscaler.common(renderer, record, pod),
        autoscaler.release(renderer, pod, planned.settings),
        *(group_manifests.health_check(renderer, group, 1) for group in record.groups),
    ]
    objects = [
        *(cluster.namespace(renderer), cluster.stored_record(renderer, record), secret),
        *(cluster.cluster(renderer), cluster.infrastructure(renderer), *map(stamped, kept)),
        *(
            {**secret, "metadata": {"name": title, "namespace": own.namespace}}
            for title in (own.kubeconfig, names.ENCRYPTION_KEY)
        ),
    ]
    rows = {}
    for group in record.groups:
        row = planned.rows[group.uuid]
        for part in group.parts:
            objects += _of_group(renderer, part, row.node_count // len(group.parts))
        rows[row.uuid] = dataclasses.replace(
            row, status="CREATE_COMPLETE", version=version, created_at=at(LONG_AGO)
        )
    row = dataclasses.replace(
        planned.row,
        status="CREATE_COMPLETE",
        stack_id=own.cluster,
        coe_version=version,
        api_address="https://192.0.2.1:6443",
        create_timeout=60,
        created_at=at(LONG_AGO),
        updated_at=at(LONG_AGO),
    )
    return Case(View(Snapshot(map(_observed, objects)), record, row, rows, planned.settings, NOW))


def _of_group(renderer, group, count):
    marks = {annotations.ASKED_AT: "0"}
    if limits := bounds.autoscaled(group):
        marks |= autoscaler_annotations(renderer.cluster, group, limits, rolling=False)
        marks[annotations.STATE] = str(state.EMPTY.but(agreed={count}))
    counters = dict.fromkeys(("replicas", "availableReplicas", "upToDateReplicas"), count)
    yield annotated(group_manifests.scalable(renderer, group, count), marks) | {"status": counters}
    for kind in group_manifests.template_names(group):
        yield group_manifests.template(renderer, group, kind)
    owner = {"cluster.x-k8s.io/deployment-name": group.placement.name}
    for number in range(count):
        name = f"{group.placement.name}-{number}"
        yield {
            "apiVersion": kinds.MACHINE.api_version,
            "kind": kinds.MACHINE.name,
            "metadata": {"name": name, "namespace": "", "labels": renderer.labels(group) | owner},
            "spec": {"version": group.node.image.version, "providerID": f"openstack:///{name}"},
            "status": {"nodeRef": {"name": name}},
        }


def _observed(obj):
    status = {
        "observedGeneration": 1,
        "conditions": [{"type": "Ready", "status": "True"}],
        "initialization": {"infrastructureProvisioned": True, "controlPlaneInitialized": True},
    }
    metadata = obj["metadata"] | {"uid": "uid", "resourceVersion": "1", "generation": 1}
    return decode(
        kinds.Kind.of(obj), {**obj, "metadata": metadata, "status": status | obj.get("status", {})}
    )


def told(case, planned):
    """Each action as a few words, such as "SetCount default-worker 3"."""
    titles = {row.uuid: row.name for row in settled().view.groups.values()} | {
        case.view.row.uuid: "cluster"
    }

    def subject(ref):
        if isinstance(settled().view.objects.find(ref.kind, ref.name), Scalable):
            return titles[ref.group] if ref.group else ref.kind.name
        named = ref.kind in (kinds.HELM_RELEASE, kinds.SECRET) and not ref.name.startswith("k-")
        return "record" if ref.name == names.RECORD else ref.name if named else ref.kind.name

    def words(action):
        verb = type(action).__name__
        if isinstance(action, actions.SaveRow):
            columns = (f"{k}={v}" for k, v in action.columns.items() if k != "status_reason")
            return " ".join([verb, titles[action.uuid], *columns])
        if isinstance(action, actions.Patch) and "replicas" in action.spec:
            return f"SetCount {subject(action.ref)} {action.spec['replicas']}"
        if isinstance(action, actions.Patch):
            verb = next((type(e).__name__ for e in action.edits if e.spec), verb)
        if isinstance(action, actions.Write | actions.Confirm):
            return f"{verb} {subject(action.ref)}"
        if isinstance(action, actions.DestroyRow):
            return f"{verb} {titles[action.uuid]}"
        return f"{verb} {action.row.name}" if isinstance(action, actions.CreateRow) else verb

    return [words(action) for action in planned]


def proposed(case, proposals):
    """What a planner yields, in the same words."""
    found = []
    for each in proposals:
        if isinstance(each, actions.Step):
            found += told(case, each.actions)
        else:
            found.append(
                f"Need {each.name}" if isinstance(each, actions.Need) else f"Fault {each.subject}"
            )
    return found
