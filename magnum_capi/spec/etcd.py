"""Encryption of Secrets, and snapshots of etcd."""

import dataclasses

from magnum_capi.errors import InvalidInput
from magnum_capi.spec import labels, names
from magnum_capi.spec.catalog import Services
from magnum_capi.spec.labels.reading import Labels
from magnum_capi.spec.labels.values import duration
from magnum_capi.spec.model import ClusterSpec, EtcdSpec

# kubeadm mounts this folder into the API server's pod as it is.
ENCRYPTION_CONFIG = "/etc/kubernetes/pki/encryption.json"
# Any object store lists a thousand at once.
MOST_SNAPSHOTS = 800


def resolve(cluster: ClusterSpec, had: EtcdSpec, given: Labels, cloud: Services) -> ClusterSpec:
    """``had`` is what the cluster has so far, or for a new one, whether it encrypts."""
    interval, keep = given[labels.BACKUP_INTERVAL], given[labels.BACKUP_KEEP]
    asked = labels.SECRETS_ENCRYPTION
    if given.has_own(asked) and given[asked] and not had.encrypts_secrets:
        cluster = cluster.noting(f"Label {asked.name} has effect only on a new cluster.")
    if cluster.location.adopted:
        text = f"Label {labels.BACKUP_INTERVAL.name} has no effect on another driver's nodes."
        return cluster.noting(text) if interval else cluster
    if interval and not (had.backup_interval or cloud.has_object_store()):
        raise InvalidInput(
            f"Label {labels.BACKUP_INTERVAL.name} needs an object store, which the cloud's catalog "
            "does not list. Set it to never."
        )
    if interval and keep > MOST_SNAPSHOTS * interval:
        raise InvalidInput(
            f"Label {labels.BACKUP_KEEP.name} would keep over {MOST_SNAPSHOTS} snapshots. Use at "
            f"most {duration(MOST_SNAPSHOTS * interval // 3600 * 3600)}, or a longer "
            f"{labels.BACKUP_INTERVAL.name}."
        )
    api = cluster.api_server
    if had.encrypts_secrets:
        arguments = (*api.arguments, ("encryption-provider-config", ENCRYPTION_CONFIG))
        api = dataclasses.replace(api, arguments=tuple(sorted(arguments)))
    spec = EtcdSpec(had.encrypts_secrets, interval, keep)
    return dataclasses.replace(cluster, api_server=api, etcd=spec)


def keys(spec: EtcdSpec) -> tuple[str, ...]:
    """The Secrets without which no control plane node can be made."""
    used = {names.ENCRYPTION_KEY: spec.encrypts_secrets, names.BACKUP_KEY: spec.backup_interval}
    return tuple(name for name in used if used[name])
