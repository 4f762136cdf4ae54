"""The record of an adopted cluster. What runs counts, and the rows only for what it cannot say."""

import dataclasses
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

from magnum_capi import kinds
from magnum_capi.conf import Settings
from magnum_capi.errors import InvalidInput
from magnum_capi.kinds import Object
from magnum_capi.manifests import group as group_manifests
from magnum_capi.manifests import origin as origin_manifests
from magnum_capi.manifests.render import Renderer
from magnum_capi.objects import decode
from magnum_capi.objects.raw import dig
from magnum_capi.objects.site import Peer, Site, annotations_of, labels_of, machine_key, name_of
from magnum_capi.plan.view import View
from magnum_capi.spec import annotations, bounds, gpu, host, in_force, inheritance, labels, node
from magnum_capi.spec import cluster as cluster_spec
from magnum_capi.spec.catalog import Catalog, Credential
from magnum_capi.spec.causes import refuse
from magnum_capi.spec.fields import GroupRow, TemplateRow
from magnum_capi.spec.group import GroupResolver
from magnum_capi.spec.labels import reading
from magnum_capi.spec.model import (
    CareSpec,
    ClusterSpec,
    EndpointSpec,
    GroupSpec,
    HostSpec,
    NetworkSpec,
    NodeSpec,
    Origin,
    Placement,
    ScalingSpec,
    Taint,
    Volume,
)
from magnum_capi.spec.names import Location
from magnum_capi.spec.record import CredentialRef, Record, Releases

# Neither of the other drivers reads these, and here they would move a group's nodes.
_UNHEEDED = {labels.ZONES.name, labels.FALLBACKS.name, labels.MACHINE_POOL.name}
# Cluster API copies a Machine's labels with these prefixes to its node.
_ON_NODES = ("node-role.kubernetes.io/", "node.cluster.x-k8s.io/")


@dataclass(frozen=True, slots=True)
class Facts:
    template: TemplateRow
    credential: Credential
    catalog: Catalog
    authorities_end: int


def location(uuid: str, site: Site) -> Location:
    return dataclasses.replace(
        Location.usual(uuid),
        namespace=site.namespace,
        cluster=site.name,
        control_plane=name_of(site.control_plane),
        infrastructure_name=name_of(site.infrastructure),
        cloud_controller_name=site.name if site.peer is Peer.CHART else "",
    )


def record(view: View, site: Site, facts: Facts) -> tuple[Record, list[GroupRow]]:
    """Also gives the groups' rows with the counts and bounds that are in force."""
    pairs = paired(view, site)
    cluster = _cluster(view, site, facts)
    resolver = GroupResolver(cluster, view.row, facts.catalog, view.settings)
    rows = [_row(row, found) for row, found in pairs]
    groups = (
        _group(resolver, site, row, found) for row, (_, found) in zip(rows, pairs, strict=True)
    )
    held = facts.credential
    return Record(
        cluster,
        tuple(groups),
        CredentialRef(held.id, held.user_id),
        view.row.columns,
        Releases(()),
        credential_owners=(held.user_id,),
        made=True,
        region=held.region,
        authorities_end=facts.authorities_end,
    ), rows


def paired(view: View, site: Site) -> list[tuple[GroupRow, Object]]:
    def plain(name: str) -> str:
        return re.sub("[^a-z0-9]+", "-", name.lower()).strip("-")

    unpaired, pairs, causes = site.all(kinds.MACHINE_DEPLOYMENT), [], []
    for row in view.groups.values():
        named = (
            e
            for e in unpaired
            if plain(labels_of(e).get(site.peer.group_label, "")) == plain(row.name)
        )
        if found := site.control_plane if row.is_control_plane else next(named, None):
            pairs.append((row, found))
            unpaired = [each for each in unpaired if each is not found]
        else:
            causes.append(f"Node group {row.name} has no MachineDeployment. Delete the group.")
    causes += (
        f"MachineDeployment {name_of(each)} has no node group. Delete it." for each in unpaired
    )
    refuse(causes)
    return pairs


def readable(texts: Mapping[str, str], settings: Settings) -> dict[str, str]:
    """Without the values that only the other driver takes, for which no request may fail later."""
    refused = {each.name for each in reading.read_leniently(texts, settings, limited=False).refused}
    return {k: v for k, v in reading.canonical(texts).items() if k not in refused | _UNHEEDED}


def network_driver(template: TemplateRow) -> str:
    return template.network_driver or "calico"  # the chart's default


def addons(site: Site) -> tuple[str, ...]:
    """One driver keeps each add-on's values in a Secret, and the other each one's manifest."""
    values = (re.fullmatch(rf"{site.name}-(.+)-config", name_of(each)) for each in site.belongings)
    files = (key.rpartition(".")[0] for each in site.secrets[1:] for key in each.get("data", ()))
    found = {*(each[1] for each in values if each), *files}
    return tuple(sorted(each for each in found if not re.search("^storageclass-|-secret$", each)))


def _cluster(view: View, site: Site, facts: Facts) -> ClusterSpec:
    row, settings = view.row, view.settings
    # Only magnum-capi-helm puts a template's labels under the cluster's.
    below = facts.template.labels if site.peer is Peer.CHART else {}
    sent = reading.canonical(below) | reading.canonical(row.labels)
    texts = readable(sent, settings)
    if not all(map(_zone, site.all(kinds.MACHINE_DEPLOYMENT))):
        texts.pop(labels.NODE_ZONE.name, None)  # An upgrade would move those nodes.
    actual, given = (
        dataclasses.replace(row, labels=texts),
        reading.read(texts, settings, limited=False),
    )
    try:
        keys = (
            host.ssh_keys(facts.catalog.public_key(row.keypair, "keypair")) if row.keypair else ()
        )
    except InvalidInput:
        keys = ()  # It is another user's, or gone. The adopted groups name it themselves.
    foundation = cluster_spec.Foundation(
        location(row.uuid, site),
        _network(site, facts),
        _endpoint(site),
        HostSpec(settings.ssh_user, keys),
        (),
    )
    version = decode.template_of(site.control_plane)[0]
    cluster = cluster_spec.resolve(
        actual, facts.template, given, version, foundation, facts.catalog, settings
    )
    dropped = (
        f"Label {name} has no effect, as it was given." for name in sent if name not in texts
    )
    return dataclasses.replace(
        cluster.noting(*dropped),
        in_force=in_force.difference(row, actual),
        own_labels=tuple(reading.canonical(inheritance.sent(row.labels, facts.template.labels))),
    )


def _network(site: Site, facts: Facts) -> NetworkSpec:
    inside, spec = site.cluster["spec"].get("clusterNetwork"), site.infrastructure["spec"]
    status = site.infrastructure.get("status")
    subnets = dig(status, "network", "subnets") or spec.get("managedSubnets")
    if not (
        subnets and dig(inside, "pods", "cidrBlocks") and dig(inside, "services", "cidrBlocks")
    ):
        raise InvalidInput(
            "Its objects name no ranges for its nodes, pods and Services. Wait for it."
        )
    return NetworkSpec(
        driver=network_driver(facts.template),
        pod_cidr=inside["pods"]["cidrBlocks"][0],
        service_cidr=inside["services"]["cidrBlocks"][0],
        dns_domain=inside.get("serviceDomain", "cluster.local"),
        external_network_id=dig(status, "externalNetwork", "id")
        or dig(spec, "externalNetwork", "id"),
        node_cidr=subnets[0]["cidr"],
    )


def _endpoint(site: Site) -> EndpointSpec:
    spec = site.infrastructure["spec"]
    return EndpointSpec(
        load_balancer=bool(dig(spec, "apiServerLoadBalancer", "enabled")),
        floating_ip=not spec.get("disableAPIServerFloatingIP"),
        provider=dig(spec, "apiServerLoadBalancer", "provider"),
        control_plane_zones=tuple(spec.get("controlPlaneAvailabilityZones") or ()),
    )


def _row(row: GroupRow, found: Object) -> GroupRow:
    row = dataclasses.replace(row, node_count=found["spec"]["replicas"])
    low, high = map(annotations_of(found).get, (annotations.MIN_SIZE, annotations.MAX_SIZE))
    if not (low and high and low.isdecimal() and high.isdecimal()):
        return row
    return dataclasses.replace(row, min_node_count=int(low), max_node_count=int(high))


def _group(resolver: GroupResolver, site: Site, row: GroupRow, found: Object) -> GroupSpec:
    seed = _as_it_runs(resolver.catalog, site, row, found)
    own = readable(inheritance.sent(row.labels, resolver.shown.labels), resolver.settings)
    own.pop(labels.NODE_ZONE.name, None)

    def resolved() -> GroupSpec:
        return resolver.resolve(row, own, seed.node.image, seed.node.flavor, seed)

    # Where the labels would have it otherwise, the group gets one that says how it runs.
    by_labels, scaled = resolved(), annotations.MAX_SIZE in annotations_of(found)
    healed = bool(site.find(kinds.HEALTH_CHECK, name_of(found)))
    if scaled != bool(bounds.of(by_labels)):
        own[labels.AUTO_SCALING.name] = json.dumps(scaled)
    if healed != by_labels.care.auto_healing:
        own[labels.AUTO_HEALING.name] = json.dumps(healed)
    if seed.node.zone and seed.node.zone != by_labels.node.zone:
        own[labels.NODE_ZONE.name] = seed.node.zone
    group = group_manifests.hashed(
        Renderer(resolver.cluster, resolver.settings.template_dir), resolved()
    )
    assert group.origin
    usual = group_manifests.template_names(group).values()
    kept = tuple(zip(usual, decode.template_of(found)[1:], strict=False))
    return dataclasses.replace(group, origin=dataclasses.replace(group.origin, template_names=kept))


def _as_it_runs(catalog: Catalog, site: Site, row: GroupRow, found: Object) -> GroupSpec:
    version, machine_name, bootstrap_name = decode.template_of(found)
    machine = dig(site.find(kinds.MACHINE_TEMPLATE, machine_name), "spec")
    bootstrap = dig(site.find(kinds.BOOTSTRAP_TEMPLATE, bootstrap_name), "spec")
    bootstrap = bootstrap or found["spec"]["kubeadmConfigSpec"]
    server, source = machine["template"]["spec"], f"{machine_name}'s"
    image_name = server["image"].get("id") or dig(server, "image", "filter", "name") or ""
    image = node.image_of(catalog.image(image_name, f"{source} image"), version)
    flavor = gpu.described(
        catalog.flavor(server.get("flavorID") or server["flavor"], f"{source} flavor")
    )
    metadata = dig(found, "spec", machine_key(found), "metadata", "labels") or {}
    suffix = "" if row.is_control_plane else f"-{row.name}"
    origin = Origin(
        *(name_of(found), image.id, flavor.id, _zone(found)),
        machine=json.dumps(machine, sort_keys=True),
        bootstrap=json.dumps(bootstrap, sort_keys=True),
        selector=tuple((dig(found, "spec", "selector", "matchLabels") or {}).items()),
        machine_labels=tuple(sorted(metadata.items())),
        server_group=site.name + suffix if site.peer is Peer.TOPOLOGY else None,
    )
    config = dig(bootstrap, "template", "spec") or bootstrap
    registration = dig(config, "joinConfiguration", "nodeRegistration") or {}
    arguments = {each["name"]: each["value"] for each in registration.get("kubeletExtraArgs", ())}
    given = (
        each.partition("=")[::2] for each in arguments.get("node-labels", "").split(",") if each
    )
    on_nodes = {k: v for k, v in metadata.items() if k.startswith(_ON_NODES)} | dict(given)
    # Counted, to tell a node's own volumes from those of its pods.
    devices = [
        Volume(each["sizeGiB"])
        for each in server.get("additionalBlockDevices", ())
        if each["storage"]["type"] == "Volume"
    ]
    nodes = NodeSpec(
        *(image, flavor, origin.zone),
        boot_volume=(root := server.get("rootVolume"))
        and Volume(root["sizeGiB"], root.get("type")),
        container_volume=devices[0] if devices else None,
        etcd_volume=devices[1] if devices[1:] else None,
        taints=tuple(
            Taint(t["key"], t["effect"], t.get("value")) for t in registration.get("taints", ())
        ),
        kubelet_arguments=tuple((k, v) for k, v in arguments.items() if k == "max-pods"),
    )
    care = CareSpec(False, 0, 0, 0, 0)  # The labels decide, as they do for the scaling.
    placement = Placement(origin.name, origin.zone, flavor)
    group = GroupSpec(
        row.uuid, row.name, row.role, nodes, ScalingSpec(), care, (placement,), origin=origin
    )
    on_nodes |= origin_manifests.node_labels(group)
    return dataclasses.replace(
        group, node=dataclasses.replace(nodes, labels=tuple(sorted(on_nodes.items())))
    )


def _zone(found: Object) -> str | None:
    return dig(found, "spec", "template", "spec", "failureDomain") or None
