"""A cluster's spec, from its row, its template and the operator's settings."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from magnum_capi.conf import Settings
from magnum_capi.spec import (
    address_ranges,
    api_server,
    autoscaler,
    endpoint,
    etcd,
    host,
    in_force,
    inheritance,
    labels,
    network,
    node,
    providers,
    storage,
    versions,
)
from magnum_capi.spec.addons import optional_addons
from magnum_capi.spec.catalog import Catalog, Image, Services
from magnum_capi.spec.causes import check_all, refuse, with_all_causes
from magnum_capi.spec.fields import ClusterRow, GroupRow, TemplateRow
from magnum_capi.spec.group import GroupResolver
from magnum_capi.spec.labels import reading
from magnum_capi.spec.labels.reading import Labels
from magnum_capi.spec.model import (
    ClusterSpec,
    EndpointSpec,
    EtcdSpec,
    GroupSpec,
    HostSpec,
    Maintenance,
    NetworkSpec,
    Pairs,
)
from magnum_capi.spec.names import Location
from magnum_capi.spec.record import Inherited, Record

_FIXED_FIELDS = {
    "tls_disabled": ((False,), "the API always uses TLS"),
    "registry_enabled": ((False,), "this driver installs no registry"),
    "apiserver_port": ((None, 6443), "the API's port is 6443"),
    "docker_storage_driver": ((None, "overlay2", "overlay"), "containerd uses overlayfs"),
    "server_type": (("vm",), "nodes are virtual machines"),
}


@dataclass(frozen=True, slots=True)
class Resolved:
    """What a create or an upgrade makes of a cluster, and the rows that go with it."""

    cluster: ClusterSpec
    row: ClusterRow
    groups: tuple[tuple[GroupSpec, GroupRow], ...]
    inherited: Inherited = Inherited()


@dataclass(frozen=True, slots=True)
class Foundation:
    """What a cluster keeps for life."""

    location: Location
    network: NetworkSpec
    endpoint: EndpointSpec
    host: HostSpec  # only its SSH user and keys
    site_labels: Pairs
    etcd: EtcdSpec = EtcdSpec()  # only whether it encrypts


def resolve_create(
    row: ClusterRow,
    template: TemplateRow,
    group_rows: Sequence[GroupRow],
    catalog: Catalog,
    settings: Settings,
    magnum_defaults: Mapping[str, str],
) -> Resolved:
    site = reading.site_defaults(settings, magnum_defaults)
    held = inheritance.securing(template.labels, row.labels, settings)
    actual = dataclasses.replace(row, labels={**held, **row.labels})
    given = reading.read_leniently(actual.labels, settings).over(reading.of_site(site, settings))

    def image() -> Image:
        return catalog.image(template.image_id, "image_id")

    def version() -> str:
        return versions.choose(given.get(labels.KUBE_TAG), image())

    def keys() -> tuple[str, ...]:
        return host.ssh_keys(catalog.public_key(row.keypair, "keypair")) if row.keypair else ()

    def check_group(each: GroupRow) -> None:
        check_all(
            lambda: node.check_fit(image(), node.flavor_of(each, catalog), given),
            lambda: node.flavor_of(each, catalog),
            lambda: node.check(each, given, catalog),
        )

    def planned() -> Resolved:
        check_all(given.check, lambda: check_template(template))
        foundation = Foundation(
            location=Location.usual(row.uuid),
            network=network.resolve(row, template, given, catalog, settings),
            endpoint=endpoint.resolve(row, given, catalog, settings),
            host=HostSpec(settings.ssh_user, keys()),
            site_labels=site,
            etcd=EtcdSpec(given[labels.SECRETS_ENCRYPTION]),
        )
        cluster = resolve(row, template, given, version(), foundation, catalog, settings)
        displaced = inheritance.notices(template.labels, row.labels, held)
        cluster = dataclasses.replace(
            cluster.noting(*displaced, *network.doubts(row, cluster.network, catalog)),
            in_force=in_force.difference(row, actual),
            own_labels=tuple(reading.canonical(inheritance.sent(row.labels, template.labels))),
        )
        resolver = GroupResolver(cluster, row, catalog, settings)
        groups = tuple(resolver.new(each, node.image_of(image(), version())) for each in group_rows)
        address_ranges.check(cluster.network, (each.node_count for _, each in groups))
        return Resolved(cluster, row, groups)

    return with_all_causes(
        planned,
        lambda: network.resolve(row, template, given, catalog, settings),
        lambda: api_server.resolve(given, versions.minor(version())),
        lambda: endpoint.resolve(row, given, catalog, settings),
        keys,
        lambda: providers.for_services(given, catalog),
        lambda: storage.resolve(template, given, catalog),
        *(functools.partial(check_group, each) for each in group_rows),
    )


def check_template(template: TemplateRow) -> None:
    refuse(
        f"Field {field} cannot be {value!r}: {why}. Use a template that leaves it unset."
        for field, (allowed, why) in _FIXED_FIELDS.items()
        if (value := getattr(template, field)) not in allowed
    )


def resolve(
    row: ClusterRow,
    template: TemplateRow,
    given: Labels,
    version: str,
    foundation: Foundation | ClusterSpec,
    catalog: Services,
    settings: Settings,
    before: Record | None = None,
) -> ClusterSpec:
    minor = versions.minor(version)
    check_all(
        lambda: api_server.resolve(given, minor),
        lambda: providers.for_services(given, catalog),
        lambda: storage.resolve(template, given, catalog),
    )
    classes = storage.resolve(template, given, catalog)
    notices = [*given.notices, *versions.notices(version), *storage.notices(classes, catalog)]
    notices += [endpoint.PRIVATE] if foundation.endpoint.private else []
    notices += network.notices(foundation.network, given)
    mirrored = host.image_registry(given) and given.has_own(labels.IMAGE_REGISTRY)
    if mirrored and given[labels.AUTO_SCALING]:
        notices.append(
            f"Label {labels.IMAGE_REGISTRY.name} has no effect on the autoscaler, whose image the "
            "operator chooses."
        )
    if not foundation.endpoint.load_balancer:
        notices.append(
            "The API has no load balancer, so the control plane cannot be healed, resized "
            "or upgraded."
        )
    cluster = ClusterSpec(
        location=foundation.location,
        uuid=row.uuid,
        name=row.name,
        project_id=row.project_id,
        version=version,
        network=foundation.network,
        endpoint=foundation.endpoint,
        api_server=api_server.resolve(given, minor),
        host=host.resolve(template, given, minor, foundation.network, foundation.host, settings),
        service_load_balancers=providers.for_services(given, catalog),
        storage=classes,
        autoscaler_flags=autoscaler.flags(given),
        site_labels=foundation.site_labels,
        client_ca=foundation.client_ca if isinstance(foundation, ClusterSpec) else None,
        maintenance=Maintenance(
            given.get(labels.MAINTENANCE_WINDOW) or (),
            given.get(labels.MAINTENANCE_EXCLUSIONS) or (),
            given[labels.AUTO_UPGRADE] == "patch",
        ),
    ).noting(*notices)
    cluster = etcd.resolve(cluster, foundation.etcd, given, catalog)
    if foundation.location.adopted:
        return cluster  # Any add-on of ours would be a second copy.
    return optional_addons.resolve(cluster, given, catalog, settings, before)
