"""The objects that a cluster has one of."""

import base64
from collections.abc import Mapping

from magnum_capi.errors import InvalidInput
from magnum_capi.kinds import Object
from magnum_capi.manifests.render import BareRenderer, Renderer, annotated, movable
from magnum_capi.spec import annotations, names, record
from magnum_capi.spec.catalog import KeyPair
from magnum_capi.spec.features import Features
from magnum_capi.spec.record import Record


def namespace(renderer: Renderer, owner: str | None = None) -> Object:
    own = renderer.names
    obj = renderer.object("namespace", own.home, annotations=_about(renderer, owner))
    return annotated(obj, Features(adopted=own).annotations()) if own.adopted else obj


def stored_record(renderer: BareRenderer, content: Record) -> Object:
    text = record.dumps(content)
    if len(text) > record.LIMIT:
        raise InvalidInput(
            "The cluster's settings would exceed 1 MB. Use fewer groups, node labels or taints."
        )
    stored = movable(renderer.object("config-map", names.RECORD, data={record.KEY: text}))
    features = content.features.annotations()
    return annotated(stored, features) if features else stored


def authorities(renderer: Renderer, pairs: Mapping[str, KeyPair]) -> list[Object]:
    """The cluster's CAs, where Cluster API looks before it makes its own."""
    return [
        renderer.object(
            "authority-secret",
            f"{renderer.names.cluster}-{purpose}",
            certificate=base64.b64encode(pair.certificate.encode()).decode(),
            private_key=base64.b64encode(pair.private_key.encode()).decode(),
        )
        for purpose, pair in pairs.items()
    ]


def cluster(renderer: Renderer) -> Object:
    return renderer.object("cluster", renderer.names.cluster, annotations=_about(renderer, None))


def infrastructure(renderer: Renderer) -> Object:
    return renderer.object(
        "openstack-cluster",
        renderer.names.cluster,
        secret=names.CLOUD_SECRET,
        cloud=names.CLOUD_NAME,
    )


def _about(renderer: Renderer, owner: str | None) -> dict[str, str]:
    about = {
        annotations.CLUSTER_NAME: renderer.cluster.name,
        annotations.PROJECT: renderer.cluster.project_id,
    }
    return about | ({annotations.OWNER: owner} if owner else {})
