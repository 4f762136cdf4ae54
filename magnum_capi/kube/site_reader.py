"""Finds the objects that another driver has made for one cluster, among its neighbours'."""

from collections.abc import Iterator

from magnum_capi import kinds
from magnum_capi.errors import InvalidInput
from magnum_capi.kinds import Kind, Object
from magnum_capi.kube.client import Client
from magnum_capi.objects import decode
from magnum_capi.objects.raw import dig
from magnum_capi.objects.site import HELM_STORAGE, Peer, Site, annotations_of, name_of
from magnum_capi.spec import names

# What the peers' charts make besides Cluster API's objects.
_OF_CHARTS = (
    *(kinds.DEPLOYMENT, kinds.SERVICE, kinds.DISRUPTION_BUDGET, kinds.SECRET, kinds.CONFIG_MAP),
    *(kinds.SERVICE_ACCOUNT, kinds.ROLE, kinds.ROLE_BINDING),
    *(kinds.CLUSTER_ROLE, kinds.CLUSTER_ROLE_BINDING),
)


def read(client: Client, uuid: str, name: str) -> Site:
    """``name`` is the row's ``stack_id``, after which both drivers name the Cluster."""
    cluster, peer = _cluster(client, uuid, name)
    namespace, own = cluster["metadata"]["namespace"], f"{names.CLUSTER_NAME_LABEL}={name}"

    def needed(kind: Kind, wanted: str | None) -> Object:
        if not (found := wanted and client.get(kind, namespace, wanted)):
            raise InvalidInput(
                f"Its {kind.name} {wanted or ''} is missing. Have {peer} finish or mend it."
            )
        return found

    infrastructure = needed(
        kinds.OPENSTACK_CLUSTER, dig(cluster, "spec", "infrastructureRef", "name")
    )
    scalables = [
        needed(kinds.CONTROL_PLANE, dig(cluster, "spec", "controlPlaneRef", "name")),
        *client.list(kinds.MACHINE_DEPLOYMENT, namespace, own),
    ]
    objects = [needed(kinds.NAMESPACE, namespace), infrastructure, *scalables]
    for _, machine, bootstrap in map(decode.template_of, scalables):
        objects.append(needed(kinds.MACHINE_TEMPLATE, machine))
        objects += [needed(kinds.BOOTSTRAP_TEMPLATE, bootstrap)] if bootstrap else []
    objects += client.list(kinds.HEALTH_CHECK, namespace, own)
    objects += (needed(kinds.SECRET, f"{name}-{each}") for each in ("kubeconfig", "ca"))
    sets = (uuid, f"{name}-cloud-provider") if peer is Peer.TOPOLOGY else ()
    secrets = [
        needed(kinds.SECRET, dig(infrastructure, "spec", "identityRef", "name")),
        *filter(None, (client.get(kinds.SECRET, namespace, each) for each in sets)),
    ]
    belongings = [
        *filter(None, (client.get(kinds.RESOURCE_SET, namespace, each) for each in sets)),
        *(e for e in _of_release(client, namespace, name) if name_of(e) != name_of(secrets[0])),
    ]
    machines = client.list(kinds.MACHINE, namespace, own)
    return Site(peer, cluster, tuple(objects), tuple(secrets), tuple(belongings), tuple(machines))


def _cluster(client: Client, uuid: str, name: str) -> tuple[Object, Peer]:
    found = [
        (each["metadata"]["namespace"], peer)
        for each in client.list(kinds.CLUSTER, None, metadata_only=True)
        if name_of(each) == name and (peer := Peer.of(each, uuid))
    ]
    if len(found) > 1:
        places = " and ".join(namespace for namespace, _ in found)
        raise InvalidInput(f"Namespaces {places} each have a Cluster {name}. Remove the copy.")
    if not (found and (cluster := client.get(kinds.CLUSTER, found[0][0], name))):
        raise InvalidInput(
            f"This management cluster has no Cluster {name or 'for it'} of {' or '.join(Peer)}. "
            "If another has it, move it here with clusterctl move."
        )
    return cluster, found[0][1]


def _of_release(client: Client, namespace: str, name: str) -> Iterator[Object]:
    mark = {"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": namespace}
    for kind in _OF_CHARTS:
        only = kind != kinds.DEPLOYMENT
        listed = client.list(kind, namespace, "app.kubernetes.io/managed-by=Helm", only)
        yield from (each for each in listed if mark.items() <= annotations_of(each).items())
    stored = client.list(kinds.SECRET, namespace, f"name={name}", metadata_only=True)
    yield from (each for each in stored if name_of(each).startswith(HELM_STORAGE))
