"""The one place that applies actions, each once the guard has passed it."""

import contextlib
import dataclasses
import secrets
from collections.abc import Iterable
from typing import Any, assert_never

from magnum_capi import kinds, logs, rows
from magnum_capi.cloud import certificates, server_groups
from magnum_capi.engine import cloud_calls, probes
from magnum_capi.engine.observe import rows_again
from magnum_capi.engine.runtime import management
from magnum_capi.errors import Conflict, DriverError, Misconfigured, Unavailable
from magnum_capi.kinds import Object
from magnum_capi.manifests import cluster as cluster_manifests
from magnum_capi.manifests import credential as credential_manifests
from magnum_capi.manifests import etcd
from magnum_capi.manifests.render import BareRenderer
from magnum_capi.objects import changes, decode
from magnum_capi.objects.observed import Machine, Observed
from magnum_capi.plan import actions, guard
from magnum_capi.plan.actions import RECORD, Action, Ref, Step
from magnum_capi.plan.view import View
from magnum_capi.spec import names

LOG = logs.logger(__name__)


def steps(context: Any, view: View, planned: Iterable[Step]) -> View:
    for step in planned:
        for action in step.actions:
            before, view = view, dataclasses.replace(view, tried=(*view.tried, action))
            try:
                _check(before, action)
                view = _apply(context, view, action)
            except DriverError as error:
                # Without the management cluster, the rest of the pass would fail too.
                outage = isinstance(error, Unavailable) and not isinstance(
                    action, actions.CloudCall
                )
                if not step.subject or outage or isinstance(error, Conflict):
                    raise
                view = dataclasses.replace(view, failures={**view.failures, step.subject: error})
                break
    return view


def _check(view: View, action: Action) -> None:
    if objection := guard.objection(view, action):
        raise objection.error


def _apply(context: Any, view: View, action: Action) -> View:
    """Gives the view as it is afterwards."""
    if isinstance(action, actions.MakeServerGroup):
        return _make_server_group(context, view, action)
    if isinstance(action, actions.CloudCall):
        return cloud_calls.apply(context, view, action)
    if isinstance(action, actions.RowChange):
        return _change_row(view, action)
    if isinstance(action, actions.OfAdoption):
        return _of_adoption(view, action)
    if isinstance(action, actions.OfKeys):
        return _of_keys(context, view, action)
    match action:
        case actions.Create():
            return _create(context, view, action.obj, action.unless_present)
        case actions.Replace():
            return _replace(view, action.obj)
        case actions.Patch():
            return _patch(view, action)
        case actions.Label():
            live = _unchanged(view, action.ref)
            assert live
            return _wrote(view, "Labelled", management().replace(action.onto(live)))
        case actions.Delete():
            return _delete(view, action.ref, action.because)
        case actions.Confirm():
            _unchanged(view, action.ref)
            return view
        case actions.RemoveFinalizers():
            return _remove_finalizers(view)
        case actions.SaveRecord():
            saved = dataclasses.replace(view, stored=action.record)
            obj = cluster_manifests.stored_record(saved.renderer, action.record)
            # Any other cluster with no row has been deleted.
            direct = _found(view, RECORD) or view.unlisted
            return _put(saved, obj) if direct else _create(context, saved, obj, True)
        case actions.SwapCredential():
            return _put(view, action.secret)
    assert_never(action)


def _of_keys(context: Any, view: View, action: actions.OfKeys) -> View:
    if isinstance(action, actions.MakeKey):
        renderer = BareRenderer(action.cluster, view.settings.template_dir)
        made = etcd.key_secret(renderer, action.name, secrets.token_bytes(32))
        return _create(context, view, made, True)
    if live := _get(view, Ref(kinds.SECRET, names.BACKUP_KEY)):
        copy = etcd.kept_key(view.bare_renderer, live)
        if not management().get(kinds.SECRET, names.SYSTEM_NAMESPACE, view.names.backups):
            management().create(copy)
        LOG.info(
            "Cluster %s: The key of its snapshots is kept as Secret %s/%s",
            *(view.row.uuid, names.SYSTEM_NAMESPACE, view.names.backups),
        )
    return view


def _of_adoption(view: View, action: actions.OfAdoption) -> View:
    if isinstance(action, actions.CopyTemplate):
        rows.copy_template(action.source, action.columns)
        return view
    ref = action.ref
    if isinstance(action, actions.CopyCredential):
        # The copy is read first, so that a slow pass cannot bring an older credential back.
        live = _unchanged(view, ref)
        assert live
        copy = credential_manifests.copied(live, probes.credential(view.names))
        return _wrote(view, "Replaced", management().replace(copy))
    management().patch(ref.kind, view.names.namespace, ref.name, action.patch)
    LOG.info("Cluster %s: Amended %s %s", view.row.uuid, ref.kind.name, ref.name)
    return view


def _change_row(view: View, action: actions.RowChange) -> View:
    if isinstance(action, actions.CreateClusterRows):
        pairs = certificates.whole_set(action.row, action.authorities, view.now)
        with certificates.stored(action.row, pairs) as columns:
            rows.insert_cluster(dataclasses.replace(action.row, **columns), action.groups)
        return dataclasses.replace(rows_again(view), unlisted=False)
    groups = dict(view.groups)
    if isinstance(action, actions.CreateRow):
        rows.insert(view.row, action.row)
        groups[action.row.uuid] = action.row
    elif isinstance(action, actions.DestroyRow):
        rows.destroy(groups.pop(action.uuid))
    else:
        row = view.row if action.uuid == view.row.uuid else groups[action.uuid]
        saved: Any = rows.save(row, **action.columns)
        if saved.status != row.status:
            LOG.info("Cluster %s: %s is %s", view.row.uuid, row.name, saved.status)
        if row is view.row:
            return dataclasses.replace(view, row=saved)
        groups[action.uuid] = saved
    return dataclasses.replace(view, groups=groups)


def _create(context: Any, view: View, obj: Object, unless_present: bool) -> View:
    """Makes the object, unless the deletion of its cluster or group has begun."""
    ref = Ref.of(obj)
    if _has_just_looked(view, ref) or not rows.deletion_begun(view.row.uuid, ref.group):
        try:
            view = _wrote(view, "Created", management().create(obj))
        except Conflict:
            if not unless_present or not (present := _get(view, ref)):
                raise
            view = _with(view, ref, present)
        if not (now := rows_again(view)).deletion_begun(ref.group):
            return view
        # The delete has looked before this was there, and will not look again.
        if _found(view, ref):
            steps(context, now, [Step(None, (actions.Delete(ref, actions.Grounds.OVERTAKEN),))])
    raise Conflict("A delete has overtaken this request.")


def _has_just_looked(view: View, ref: Ref) -> bool:
    """The look after one create serves as the look before the next."""
    before = view.tried[-2] if len(view.tried) > 1 else None
    if not (isinstance(before, actions.Create) and _found(view, before.ref)):
        return False
    return ref.group in (None, before.ref.group)


def _make_server_group(context: Any, view: View, action: actions.MakeServerGroup) -> View:
    group, held = action.group, action.using or probes.credential(view.names)
    if not rows.deletion_begun(view.row.uuid, group):
        server_groups.ensure(held, view.names.server_group(group, action.policy), action.policy)
        # The delete's own sweep may be over.
        if (now := rows_again(view)).deletion_begun(group):
            sweep = actions.SweepServerGroups(group, actions.Grounds.OVERTAKEN, held)
            steps(context, now, [Step(None, (sweep,))])
    return view


def _put(view: View, obj: Object) -> View:
    """Writes an object that nobody else adds to."""
    if not (found := _found(view, Ref.of(obj))):
        return _wrote(view, "Created", management().create(obj))
    metadata = {**obj["metadata"], "uid": found.uid, "resourceVersion": found.resource_version}
    return _wrote(view, "Replaced", management().replace({**obj, "metadata": metadata}))


def _replace(view: View, obj: Object) -> View:
    live = _unchanged(view, Ref.of(obj))
    assert live
    return _wrote(view, "Replaced", management().replace(changes.replaced(live, obj)))


def _patch(view: View, action: actions.Patch) -> View:
    ref, found = action.ref, _found(view, action.ref)
    assert found
    body = action.body(found)
    body["metadata"]["resourceVersion"] = found.resource_version
    return _wrote(
        view, "Patched", management().patch(ref.kind, view.namespace_of(ref), ref.name, body)
    )


def _delete(view: View, ref: Ref, because: actions.Grounds) -> View:
    if not _found(view, ref):
        # Nothing watches a pool's parts. A kind that the driver may not use has none.
        with contextlib.suppress(Misconfigured):
            view = _with(view, ref, _get(view, ref))
    if not (found := _found(view, ref)):
        return view
    # A refused Machine and an empty placement are deleted for a state that they may have left.
    spent = because is actions.Grounds.SUPERSEDED and ref.kind == kinds.MACHINE_DEPLOYMENT
    version = found.resource_version if spent or because is actions.Grounds.REFUSED else None
    management().delete(ref.kind, view.namespace_of(ref), ref.name, found.uid, version)
    LOG.info(
        "Cluster %s: Deleted %s %s, since %s", view.row.uuid, found.kind, ref.name, because.value
    )
    watched = ref.kind in (*decode.KINDS, kinds.MACHINE_POOL, kinds.DEPLOYMENT)
    going = dataclasses.replace(found, deleting=True) if watched else None
    return dataclasses.replace(view, objects=view.objects.changed(found.kind, ref.name, going))


def _remove_finalizers(view: View) -> View:
    home, own = view.names.namespace, f"{names.CLUSTER_NAME_LABEL}={view.names.cluster}"
    for kind in (kinds.OPENSTACK_SERVER, kinds.OPENSTACK_MACHINE, kinds.OPENSTACK_CLUSTER):
        for obj in management().list(kind, home, own, metadata_only=True):
            metadata = obj["metadata"]
            held = metadata.get("finalizers", ())
            others = [each for each in held if each != f"{kind.name.lower()}.{kind.group}"]
            if "deletionTimestamp" in metadata and len(others) < len(held):
                changes = {"finalizers": others, "resourceVersion": metadata["resourceVersion"]}
                management().patch(kind, home, metadata["name"], {"metadata": changes})
                LOG.info("Cluster %s: Released %s %s", view.row.uuid, kind.name, metadata["name"])
    return view


def _unchanged(view: View, ref: Ref) -> Object | None:
    found, live = _found(view, ref), _get(view, ref)
    if (live and live["metadata"]["resourceVersion"]) != (found and found.resource_version):
        raise Conflict(f"{ref.kind.name} {ref.name} was changed by another request. Try again.")
    return live


def _found(view: View, ref: Ref) -> Observed | None:
    return view.objects.find(ref.kind, ref.name)


def _get(view: View, ref: Ref) -> Object | None:
    return management().get(ref.kind, view.namespace_of(ref), ref.name)


def _wrote(view: View, verb: str, obj: Object) -> View:
    ref = Ref(kinds.Kind.of(obj), obj["metadata"]["name"])
    LOG.info("Cluster %s: %s %s %s", view.row.uuid, verb, obj["kind"], ref.name)
    return _with(view, ref, obj)


def _with(view: View, ref: Ref, obj: Object | None) -> View:
    observed = decode.decode(ref.kind, obj) if obj else None
    if isinstance(observed, Machine) and isinstance(known := _found(view, ref), Machine):
        # Only its annotations are ever written. Why it has no server was read elsewhere.
        written = ("resource_version", "marked", "marked_at", "draining")
        observed = dataclasses.replace(known, **{key: getattr(observed, key) for key in written})
    return dataclasses.replace(
        view, objects=view.objects.changed(ref.kind.name, ref.name, observed)
    )
