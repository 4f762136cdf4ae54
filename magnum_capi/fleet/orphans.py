"""Finds the namespaces and credentials whose cluster Magnum does not know, to adopt or delete."""

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from oslo_utils.uuidutils import is_uuid_like

from magnum_capi import conf, kinds, rows
from magnum_capi.cloud import credentials
from magnum_capi.cloud.credentials import Found
from magnum_capi.engine import observe, probes
from magnum_capi.engine.runtime import management
from magnum_capi.errors import (
    CredentialRejected,
    DriverError,
    InvalidInput,
    Misconfigured,
    NewerRecord,
    Unavailable,
)
from magnum_capi.fleet import inventory
from magnum_capi.kinds import Object
from magnum_capi.operations import operator
from magnum_capi.operations.recover import Recovery, recover
from magnum_capi.plan.view import Orphan
from magnum_capi.spec import annotations, names
from magnum_capi.spec.labels.reading import shown

T = TypeVar("T")
Say = Callable[[str], None]

INTERVAL = 2
_NOBODY = "unknown"


@dataclass(slots=True)
class Namespace:
    name: str
    cluster_uuid: str
    cluster_name: str | None
    project_id: str | None
    nodes: int | None  # counted only for an orphan
    created: str
    state: str
    owner: str


@dataclass(frozen=True, slots=True)
class Server:
    id: str
    name: str
    cluster_uuid: str


@dataclass(frozen=True, slots=True)
class Search:
    """A list is None if it could not be searched. One is worth showing without the other."""

    namespaces: list[Namespace] | None
    credentials: list[Found] | None
    known: set[str]  # the UUIDs that have a row


def search(users: Sequence[str], warn: Say) -> Search:
    namespaces = _unless_failing("Namespaces", _namespaces, warn)
    held = _unless_failing("Credentials", lambda: credentials.search(users), warn)
    # Read last. A row is older than all that is made for it, so no new cluster looks orphaned.
    known = {cluster.uuid for cluster in inventory.clusters()}
    own = _own_names(namespaces or (), known)
    if namespaces and not own:
        namespaces = None
        why = "Without Keystone, this Magnum's cannot be told from another's."
        warn(f"Namespaces were not searched. {why}")
    taken = known | {n.cluster_uuid for n in namespaces or () if n.owner not in {*own, _NOBODY}}
    namespaces = namespaces and [each for each in namespaces if each.cluster_uuid not in taken]
    for each in namespaces or ():
        each.nodes = len(management().list(kinds.MACHINE, each.name, metadata_only=True))
    held = held and [c for c in held if c.cluster_uuid not in taken and c.owner in {*own, None}]
    return Search(namespaces, held, known)


def _own_names(namespaces: Sequence[Namespace], known: set[str]) -> set[str]:
    """Its clusters also tell what this Magnum was called before Keystone's URL changed."""
    own = {each.owner for each in namespaces if each.cluster_uuid in known} - {_NOBODY}
    with contextlib.suppress(Misconfigured, Unavailable):
        own.add(credentials.own_name())
    return own


def uuid_in(reference: str) -> str | None:
    """Of the orphan that this names by its UUID or its namespace. None: it is meant for a row."""
    uuid = reference.strip().lower().removeprefix(names.NAMESPACE_PREFIX)
    known = any(uuid == each.uuid or reference == each.name for each in inventory.clusters())
    return _home(uuid, _namespaces()).cluster_uuid if is_uuid_like(uuid) and not known else None


def _home(uuid: str, namespaces: Sequence[Namespace]) -> Namespace:
    if not (found := next((each for each in namespaces if each.cluster_uuid == uuid), None)):
        raise InvalidInput(
            f"Neither Magnum nor the management cluster has a cluster {uuid}. Run magnum-capi "
            "orphans, which lists those that are left."
        )
    return found


def adopt(uuid: str, template: str | None, *, write: bool) -> Recovery:
    namespaces = _namespaces()
    found = _home(uuid, namespaces)
    own = _own_names(namespaces, {cluster.uuid for cluster in inventory.clusters()})
    # Two Magnums with one cluster would each undo the other's requests.
    if found.owner not in (*own, _NOBODY) and found.owner != credentials.own_name():
        raise InvalidInput(
            f"It belongs to the Magnum at {found.owner}. If that is an earlier name of this one, "
            f"set {annotations.OWNER} on namespace {found.name} to {credentials.own_name()!r}."
        )
    substitute = ""
    if template is not None:
        chosen = inventory.own_template(template, found.project_id)
        if chosen.hidden and chosen.project_id != found.project_id:
            raise InvalidInput(
                f"Template {shown(template)} is hidden from its project. Use another."
            )
        substitute = chosen.uuid
    templates = {each.uuid for each in inventory.own_templates()}
    return recover(inventory.admin(), uuid, templates, substitute, write=write)


def stray_servers(warn: Say) -> list[Server] | None:
    """Those of known clusters that have no object, as after a restore from an older backup."""

    def look() -> list[Server]:
        suspects = {row.uuid: _unmanaged(row.uuid) for row in rows.clusters() if not row.foreign}
        # A server that is newer than the first read of the objects has its own in the second.
        return [
            s for uuid, first in suspects.items() if first for s in _unmanaged(uuid) if s in first
        ]

    return _unless_failing("Servers", look, warn)


def _unmanaged(uuid: str) -> list[Server]:
    try:
        view = observe.everything(uuid)
    except (observe.ClusterGone, NewerRecord):
        return []
    if not view.cluster or view.paused:
        return []  # Another management cluster may have its Machines.
    managed = {each.name for each in view.objects}
    found = probes.leftovers(view).servers().items()
    return [Server(server, name, uuid) for server, name in found if name not in managed]


def chosen(found: Search, named: Sequence[str], warn: Say) -> list[Orphan]:
    """With none named, those that are surely this Magnum's."""
    if found.namespaces is None or found.credentials is None:
        raise Misconfigured("Nothing is deleted, since a search that failed may hide an owner.")
    homes, held = {each.cluster_uuid: each for each in found.namespaces}, found.credentials
    projects = {uuid: each.project_id for uuid, each in homes.items()}
    projects |= {each.cluster_uuid: each.project_id for each in held}
    ours = {uuid for uuid, each in homes.items() if each.owner != _NOBODY}
    ours |= {each.cluster_uuid for each in held if each.owner}
    words = (word for each in named for word in each.lower().replace(",", " ").split())
    wanted = [word.removeprefix(names.NAMESPACE_PREFIX) for word in words]
    if named and not wanted:
        raise InvalidInput("--delete was given an empty UUID.")
    for uuid in wanted:
        if uuid in found.known:
            raise InvalidInput(f"Magnum knows cluster {uuid}. Run openstack coe cluster delete.")
        if uuid not in projects:
            raise InvalidInput(f"No orphan has the UUID {shown(uuid)}. Run magnum-capi orphans.")
    for uuid in () if named else sorted(projects.keys() - ours):
        warn(f"{uuid} is left out, as it may be another Magnum's. To delete it, name it.")
    return [
        Orphan(
            uuid,
            (homes[uuid].cluster_name or "") if uuid in homes else "",
            projects[uuid] or "",
            tuple(each.user_id for each in held if each.cluster_uuid == uuid),
        )
        for uuid in dict.fromkeys(wanted or sorted(ours))
    ]


def describe(found: Search, orphan: Orphan) -> list[str]:
    """All that its delete would remove."""
    held = (each for each in found.credentials or () if each.cluster_uuid == orphan.uuid)
    return [*operator.describe_orphan(orphan), *(f"credential {c.id} {c.name}" for c in held)]


def delete(orphans: Sequence[Orphan], say: Say) -> dict[Orphan, str]:
    """Takes them in turns, so that one that fails holds up no other. Gives why each is left."""
    patience, errors = conf.settings().progress_timeout, {}
    waiting: dict[Orphan, tuple[str | None, float]] = dict.fromkeys(orphans, ("", 0))
    while waiting:
        for orphan, (before, since) in list(waiting.items()):
            try:
                now = operator.delete_orphan(inventory.admin(), orphan)
                if now != before:
                    waiting[orphan] = (now, time.monotonic())
                    say(f"{orphan.uuid}: {now or 'Deleted.'}")
                elif time.monotonic() > since + patience:
                    raise InvalidInput(f"It has made no progress for {patience} seconds. {now}")
            except DriverError as error:
                errors[orphan], now = error.operator_text, None
            if not now:
                del waiting[orphan]
        time.sleep(INTERVAL if waiting else 0)
    return errors


def _namespaces() -> list[Namespace]:
    found = management().list(kinds.NAMESPACE, None, names.CLUSTER_UUID_LABEL, metadata_only=True)
    return [_namespace(each["metadata"]) for each in found]


def _namespace(metadata: Object) -> Namespace:
    uuid, noted = metadata["labels"][names.CLUSTER_UUID_LABEL], metadata.get("annotations", {})
    # A namespace that names no owner has it in its credential.
    try:
        owner = noted.get(annotations.OWNER) or probes.credential(names.Location.usual(uuid)).owner
    except CredentialRejected:
        owner = _NOBODY
    about = (noted.get(annotations.CLUSTER_NAME), noted.get(annotations.PROJECT))
    state = "Terminating" if "deletionTimestamp" in metadata else "Active"
    return Namespace(
        metadata["name"], uuid, *about, None, metadata["creationTimestamp"], state, owner
    )


def _unless_failing(what: str, look: Callable[[], list[T]], warn: Say) -> list[T] | None:
    try:
        return look()
    except (Misconfigured, Unavailable) as error:
        warn(f"{what} were not searched. {error.operator_text}")
        return None
