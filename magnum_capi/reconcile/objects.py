"""One cluster's objects on the management cluster, as read and as changed since."""

import contextlib
from collections.abc import Iterable

from magnum_capi import kinds, logs, rows
from magnum_capi.errors import Conflict
from magnum_capi.kinds import Kind, Object
from magnum_capi.kube.client import management
from magnum_capi.manifests.render import stamped
from magnum_capi.spec import names
from magnum_capi.spec.names import Names
from magnum_capi.status import observe
from magnum_capi.status.observed import Carrier, Managed, Seen, Snapshot

LOG = logs.logger(__name__)

_KINDS = {kind.name: kind for kind in (*observe.KINDS, kinds.MACHINE_POOL, kinds.DEPLOYMENT)}


class Unconfirmed(Exception):
    """The cache suggests a change. Start again from a direct read."""


class Objects:
    """Each change is guarded by the version that was read. None is made on the cache's word."""

    def __init__(self, cluster: Names, snapshot: Snapshot, *, direct: bool) -> None:
        self.names = cluster
        self.snapshot = snapshot
        self._direct = direct
        self._kinds = _KINDS

    def confirm(self) -> None:
        if not self._direct:
            raise Unconfirmed

    def confirm_unchanged(self, kind: Kind, name: str) -> None:
        """For a step that rests on an object, or on its absence, and does not write it."""
        self.confirm()
        seen = self.snapshot.find(kind, name)
        live = management().get(kind, self.names.namespace, name)
        if (live and live["metadata"]["resourceVersion"]) != (seen and seen.resource_version):
            raise Conflict(f"{kind.name} {name} was changed by another request. Try again.")

    def fetch(self, kind: Kind, name: str, namespace: str | None = None) -> Object | None:
        """The whole object as it is now."""
        obj = management().get(kind, namespace or self.names.namespace, name)
        self._remember(kind, name, obj)
        return obj

    def create(self, obj: Object) -> None:
        """Makes the object, unless the deletion of its cluster or group has begun."""
        self.confirm()
        group = obj["metadata"]["labels"].get(names.GROUP_UUID_LABEL)
        if not rows.deletion_begun(self.names.uuid, group):
            self.put(obj, None)
            if not rows.deletion_begun(self.names.uuid, group):
                return
            if made := self.snapshot.find(Kind.of(obj), obj["metadata"]["name"]):
                self.delete(made)
        raise Conflict("A delete has overtaken this request.")

    def put(self, obj: Object, seen: Seen | None) -> None:
        """Writes an object that nobody else adds to."""
        self.confirm()
        if not seen:
            self._wrote("Created", management().create(obj))
            return
        metadata = {**obj["metadata"], "uid": seen.uid, "resourceVersion": seen.resource_version}
        self._wrote("Replaced", management().replace({**obj, "metadata": metadata}))

    def replace(self, obj: Object, seen: Seen) -> None:
        """Rewrites the object's content, and keeps what others have put into its metadata."""
        self.confirm()
        live = self.fetch(Kind.of(obj), seen.name, self._namespace(seen))
        if not live or live["metadata"]["resourceVersion"] != seen.resource_version:
            raise Conflict(f"{seen.kind} {seen.name} was changed by another request. Try again.")
        metadata = dict(live["metadata"])
        for key in ("labels", "annotations"):
            metadata[key] = {**metadata.get(key, {}), **obj["metadata"].get(key, {})}
        self._wrote("Replaced", management().replace({**obj, "metadata": metadata}))

    def patch(
        self, seen: Seen, annotations: dict[str, str | None], spec: Object | None = None
    ) -> None:
        self.confirm()
        body = {"metadata": {"resourceVersion": seen.resource_version, "annotations": annotations}}
        patch = {**body, "spec": spec} if spec else body
        kind = self._kinds[seen.kind]
        self._wrote("Patched", management().patch(kind, self._namespace(seen), seen.name, patch))

    def delete(self, seen: Seen) -> None:
        if seen.deleting:
            return
        self.confirm()
        with contextlib.suppress(Conflict):
            management().delete(self._kinds[seen.kind], self._namespace(seen), seen.name, seen.uid)
        LOG.info("Cluster %s: Deleted %s %s", self.names.uuid, seen.kind, seen.name)

    def keep(self, obj: Object) -> None:
        """Makes the object if it is missing, and puts it right if it differs."""
        obj = stamped(obj)
        seen = self.snapshot.get(Kind.of(obj), obj["metadata"]["name"], Managed)
        if not seen:
            self.create(obj)
        elif not seen.deleting and seen.fingerprint != observe.fingerprint(obj):
            self.replace(obj, seen)

    def keep_only(self, component: str, wanted: Iterable[Object]) -> None:
        kept = set()
        for obj in wanted:
            self.keep(obj)
            kept.add((obj["kind"], obj["metadata"]["name"]))
        for seen in self.snapshot:
            if seen.component == component and (seen.kind, seen.name) not in kept:
                self.delete(seen)

    def _wrote(self, verb: str, obj: Object) -> None:
        name = obj["metadata"]["name"]
        LOG.info("Cluster %s: %s %s %s", self.names.uuid, verb, obj["kind"], name)
        self._remember(Kind.of(obj), name, obj)

    def _namespace(self, seen: Seen) -> str:
        return seen.namespace if isinstance(seen, Carrier) else self.names.namespace

    def _remember(self, kind: Kind, name: str, obj: Object | None) -> None:
        if kind.name not in self._kinds:
            self._kinds = {**self._kinds, kind.name: kind}
        self.snapshot = self.snapshot.changed(
            kind.name, name, (obj and observe.observe(kind, obj)) or None
        )
