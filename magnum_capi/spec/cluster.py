"""A cluster's spec, from its row, its template and the operator's settings."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from magnum_capi.conf import Settings
from magnum_capi.errors import InvalidInput
from magnum_capi.spec import (
    addons,
    api_server,
    autoscaler,
    endpoint,
    host,
    labels,
    network,
    node,
    reading,
    versions,
)
from magnum_capi.spec.catalog import Catalog, Services
from magnum_capi.spec.fields import ClusterRow, GroupRow, TemplateRow
from magnum_capi.spec.group import GroupResolver
from magnum_capi.spec.model import (
    ClusterSpec,
    EndpointSpec,
    GroupSpec,
    NetworkSpec,
    Pairs,
    ServiceLoadBalancerSpec,
    StorageSpec,
)
from magnum_capi.spec.reading import Labels
from magnum_capi.spec.record import Inherited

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

    network: NetworkSpec
    endpoint: EndpointSpec
    ssh_user: str
    ssh_keys: tuple[str, ...]
    site_labels: Pairs


def plan_create(
    row: ClusterRow,
    template: TemplateRow,
    group_rows: Sequence[GroupRow],
    catalog: Catalog,
    settings: Settings,
    magnum_defaults: Mapping[str, str],
) -> Resolved:
    site = reading.site_defaults(settings, magnum_defaults)
    given = reading.read(row.labels, settings).over(reading.read(dict(site), settings))
    check_template(template)
    image = catalog.image(template.image_id, "image_id")
    version = versions.choose(given.get(labels.KUBE_TAG), image)
    foundation = Foundation(
        network=network.resolve(row, template, given, catalog),
        endpoint=endpoint.resolve(row, given, catalog, settings),
        ssh_user=settings.ssh_user,
        ssh_keys=host.ssh_keys(catalog.public_key(row.keypair, "keypair")) if row.keypair else (),
        site_labels=site,
    )
    cluster = resolve(row, template, given, version, foundation, catalog, settings)
    resolver = GroupResolver(cluster, row, catalog, settings)
    node_image = node.image_of(image, version)
    return Resolved(cluster, row, tuple(resolver.new(each, node_image) for each in group_rows))


def check_template(template: TemplateRow) -> None:
    for field, (allowed, why) in _FIXED_FIELDS.items():
        if (value := getattr(template, field)) not in allowed:
            raise InvalidInput(
                f"Field {field} cannot be {value!r}: {why}. Use a template that leaves it unset."
            )


def resolve(
    row: ClusterRow,
    template: TemplateRow,
    given: Labels,
    version: str,
    foundation: Foundation,
    catalog: Services,
    settings: Settings,
) -> ClusterSpec:
    notices = [*given.notices, *versions.notices(version)]
    notices += network.notices(foundation.network, given)
    if labels.IMAGE_REGISTRY in given.given and given[labels.AUTO_SCALING]:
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
        uuid=row.uuid,
        name=row.name,
        project_id=row.project_id,
        version=version,
        network=foundation.network,
        endpoint=foundation.endpoint,
        api_server=api_server.resolve(given),
        host=host.resolve(
            template, given, foundation.network, foundation.ssh_user, foundation.ssh_keys
        ),
        service_load_balancers=_service_load_balancers(given, catalog),
        storage=_storage(template, given, catalog),
        autoscaler_flags=autoscaler.flags(given),
        site_labels=foundation.site_labels,
        notices=tuple(notices),
    )
    return dataclasses.replace(cluster, addons=addons.select(cluster, settings))


def _service_load_balancers(given: Labels, catalog: Services) -> ServiceLoadBalancerSpec:
    provider, algorithm = given.get(labels.OCTAVIA_PROVIDER), given.get(labels.OCTAVIA_ALGORITHM)
    is_ovn = (provider or "").lower() == "ovn"
    if is_ovn and algorithm not in (None, "SOURCE_IP_PORT"):
        raise InvalidInput(
            f"Label {labels.OCTAVIA_ALGORITHM.name} cannot be {algorithm} with the provider ovn. "
            "Use SOURCE_IP_PORT."
        )
    return ServiceLoadBalancerSpec(
        enabled=catalog.has_load_balancers(),
        provider=provider,
        algorithm=algorithm or ("SOURCE_IP_PORT" if is_ovn else "ROUND_ROBIN"),
        health_monitor=given[labels.OCTAVIA_MONITOR],
    )


def _storage(template: TemplateRow, given: Labels, catalog: Services) -> StorageSpec | None:
    wanted = given.get(labels.CINDER_CSI)
    if wanted is False:
        return None
    if not catalog.has_volumes():
        if wanted or template.volume_driver:
            raise InvalidInput(
                f"This cloud has no Cinder. Set label {labels.CINDER_CSI.name}=false."
            )
        return None
    types, default = catalog.volume_types(), given.get(labels.CSI_DEFAULT_TYPE)
    if default:
        default = catalog.volume_type(default, labels.CSI_DEFAULT_TYPE.name)
    return StorageSpec(
        volume_types=tuple(sorted(types.names)),
        default_type=default or types.default,
        zone=given.get(labels.CSI_ZONE),
        reclaim_policy=given[labels.CSI_RECLAIM],
        binding_mode=given[labels.CSI_BINDING],
        filesystem=given[labels.CSI_FILESYSTEM],
        allow_expansion=given[labels.CSI_EXPANSION],
    )
