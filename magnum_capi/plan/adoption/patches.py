"""The merge patches that bring another driver's objects under this one, and back."""

from collections.abc import Iterator, Mapping
from typing import Any

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.manifests import group as group_manifests
from magnum_capi.manifests import origin
from magnum_capi.manifests.render import BareRenderer
from magnum_capi.objects.raw import dig
from magnum_capi.objects.site import Site, annotations_of, key_of, labels_of, machine_key, name_of
from magnum_capi.plan.actions import Amend, Ref
from magnum_capi.spec import annotations, names
from magnum_capi.spec.addons import merged
from magnum_capi.spec.model import GroupSpec
from magnum_capi.spec.record import Record

# The janitor of magnum-capi-helm has no off switch, and by default deletes a cluster's volumes.
_KEEP_VOLUMES = {"janitor.capi.stackhpc.com/volumes-policy": "keep"}
_WRITTEN = ("magnum.openstack.org/", *annotations.AUTOSCALER_PREFIXES)

Patches = Iterator[tuple[Object, Object]]


def forwards(site: Site, record: Record, home_uid: str) -> tuple[Amend, ...]:
    namespace = site.all(kinds.NAMESPACE)[0], _metadata(labels={names.ADOPTED_LABEL: "true"})
    return _amendments(iter([namespace, *_wanted(site, record, home_uid)]))


def inverses(site: Site, record: Record) -> dict[str, Object]:
    """Of objects that this driver has not touched yet. The namespace stays open for neighbours."""
    found = {key_of(obj): _inverse(obj, patch) for obj, patch in _wanted(site, record, "")}
    for obj in site.scalables:
        hints = {k: v for k, v in annotations_of(obj).items() if k.startswith(_WRITTEN)}
        found[key_of(obj)] = merged(found[key_of(obj)], _metadata(annotations=hints))
    if not dig(site.control_plane, "spec", "rollout", "before"):
        # A poll adds the renewal of certificates, which would go on replacing its nodes.
        found[key_of(site.control_plane)]["spec"]["rollout"] = {"before": None}
    for obj in site.all(kinds.HEALTH_CHECK):
        found.get(key_of(obj), {})["spec"] = obj["spec"]
    return found


def backwards(site: Site, record: Record, saved: Mapping[str, Object]) -> tuple[Amend, ...]:
    """In the opposite order, so that the other driver's writers start last."""
    groups = {group.placement.name: group for group in record.groups}

    def restored(obj: Object) -> Object:
        ours = dict.fromkeys(key for key in annotations_of(obj) if key.startswith(_WRITTEN))
        patch: Object = merged(_metadata(annotations=ours), saved[key_of(obj)])
        if obj["kind"] == kinds.HEALTH_CHECK.name:
            patch["spec"] = _exactly(obj["spec"], patch["spec"])
        elif obj["kind"] == kinds.MACHINE_DEPLOYMENT.name:
            _with_bounds(patch, groups[name_of(obj)])
        elif topology := dig(patch, "spec", "topology"):
            _with_counts(topology, site, groups)
        return patch

    touched = (obj for obj, _ in reversed(list(_wanted(site, record, ""))))
    return _amendments((obj, restored(obj)) for obj in touched if key_of(obj) in saved)


def disowned(site: Site, record: Record) -> tuple[Amend, ...]:
    """Helm 4 refuses to change a field that this driver was the last to write."""

    def without_ours(metadata: Object) -> Object:
        entries = metadata.get("managedFields", [])
        others = [each for each in entries if each["manager"] != names.FIELD_MANAGER]
        changes = {"managedFields": others, "resourceVersion": metadata["resourceVersion"]}
        return _metadata(**changes) if others != entries else {}

    return tuple(
        Amend(Ref(kinds.BY_NAME[obj["kind"]], name_of(obj)), patch)
        for obj, _ in _wanted(site, record, "")
        if (patch := without_ours(obj["metadata"]))
    )


def scalable(site: Site, group: GroupSpec) -> Object | None:
    return site.find(group_manifests.kind(group), group.placement.name)


def _wanted(site: Site, record: Record, home_uid: str) -> Patches:
    """The other driver's writers come first: its autoscaler, Helm and the topology."""
    labels, held = BareRenderer(record.cluster).labels, record.credential
    owners = {
        True: {"apiVersion": kinds.CLUSTER.api_version, "kind": kinds.CLUSTER.name}
        | {"name": site.name, "uid": site.cluster["metadata"]["uid"]},
        False: {"apiVersion": "v1", "kind": kinds.NAMESPACE.name}
        | {"name": record.cluster.names.home, "uid": home_uid},
    }
    for obj in site.belongings:
        # So that a delete needs no right to these kinds.
        owner = owners["namespace" in obj["metadata"]]
        others = [e for e in obj["metadata"].get("ownerReferences", ()) if e["uid"] != owner["uid"]]
        patch = _metadata(ownerReferences=[*others, owner])
        if obj in site.helm_revisions:
            # Helm then finds no release, and helm uninstall cannot delete the Cluster.
            patch["metadata"]["labels"] = {"owner": "magnum-capi"}
        yield (
            obj,
            patch | ({"spec": {"replicas": 0}} if obj["kind"] == kinds.DEPLOYMENT.name else {}),
        )
    yield site.cluster, _metadata(labels=labels()) | {"spec": {"topology": None}}
    yield site.infrastructure, _metadata(labels=labels(), annotations=_KEEP_VOLUMES)
    for obj in filter(None, [site.find(kinds.SECRET, record.cluster.names.kubeconfig)]):
        yield obj, _metadata(labels=labels())
    for obj in site.secrets:
        yield (
            obj,
            _metadata(
                labels=labels() | {names.COMPONENT_LABEL: names.CREDENTIAL_COPY},
                annotations={annotations.CREDENTIAL: f"{held.id}/{held.user_id}"},
            ),
        )
    for group in record.groups:
        yield from _of_group(site, group, labels(group))


def _of_group(site: Site, group: GroupSpec, labels: dict[str, str]) -> Patches:
    parts = {**group_manifests.template_names(group), kinds.HEALTH_CHECK: group.placement.name}
    for obj in filter(None, (site.find(*each) for each in parts.items())):
        yield obj, _metadata(labels=labels)
    role = {} if group.is_control_plane else {group_manifests.role_label(group): ""}
    for obj in filter(None, [scalable(site, group)]):
        # Cluster API passes these on to the running Machines, and replaces none for it.
        machines = _metadata(labels=labels | role | origin.node_labels(group))
        yield obj, _metadata(labels=labels) | {"spec": {machine_key(obj): machines}}


def _with_bounds(described: Object, group: GroupSpec) -> None:
    """The tenant may have changed them, and the row keeps that."""
    noted = dig(described, "metadata", "annotations") or {}
    if noted.get(annotations.MAX_SIZE) and group.limits.high is not None:
        noted[annotations.MIN_SIZE] = str(group.limits.low)
        noted[annotations.MAX_SIZE] = str(group.limits.high)


def _with_counts(topology: Object, site: Site, groups: Mapping[str, GroupSpec]) -> None:
    """Its controller would take each group back to the count that it lists."""
    topology["controlPlane"]["replicas"] = site.control_plane["spec"]["replicas"]
    running = {labels_of(each).get(site.peer.group_label): each for each in site.scalables}
    for entry in dig(topology, "workers", "machineDeployments") or ():
        found = running[entry["name"]]
        _with_bounds(entry, groups[name_of(found)])
        if "replicas" in entry:
            entry["replicas"] = found["spec"]["replicas"]


def _amendments(patches: Patches) -> tuple[Amend, ...]:
    return tuple(
        Amend(Ref(kinds.BY_NAME[obj["kind"]], name_of(obj)), changes)
        for obj, patch in patches
        if (changes := _differing(obj, patch))
    )


def _metadata(**content: Any) -> Object:
    return {"metadata": content}


def _differing(live: Object, patch: Object) -> Object:
    found = {}
    for key, value in patch.items():
        if not isinstance(value, dict):
            found.update({key: value} if live.get(key) != value else {})
        elif inner := _differing(live.get(key) or {}, value):
            found[key] = inner
    return found


def _inverse(live: Object, patch: Object) -> Object:
    return {
        key: _inverse(live.get(key) or {}, value) if isinstance(value, dict) else live.get(key)
        for key, value in patch.items()
    }


def _exactly(live: Any, wanted: Any) -> Any:
    """The patch that also removes what ``wanted`` lacks."""
    if not (isinstance(live, dict) and isinstance(wanted, dict)):
        return wanted
    return dict.fromkeys(live) | {k: _exactly(live.get(k), v) for k, v in wanted.items()}
