"""Takes a running cluster over from another driver, and gives it back. No node is replaced.

Magnum has no lock, so the row passes to this driver first and goes back last. In between the record
says that a move is under way, and both drivers leave the cluster alone.
"""

import dataclasses
import json
import uuid
from typing import Any

from magnum_capi import kinds
from magnum_capi.manifests import cluster as cluster_manifests
from magnum_capi.manifests import credential as credential_manifests
from magnum_capi.manifests.render import Renderer
from magnum_capi.objects.raw import dig
from magnum_capi.objects.site import Site, key_of
from magnum_capi.plan import writes
from magnum_capi.plan.actions import (
    CopyTemplate,
    Create,
    Delete,
    Grounds,
    Ref,
    SaveRecord,
    SaveRow,
    SwapCredential,
)
from magnum_capi.plan.adoption import patches, resolving
from magnum_capi.plan.adoption.resolving import Facts
from magnum_capi.plan.commits import Commit
from magnum_capi.plan.view import View
from magnum_capi.spec import fields, names
from magnum_capi.spec.record import Adoption, Move, Record, Trial


def claim(view: View, site: Site, facts: Facts, driver: str) -> Commit:
    """Its last write takes the cluster from the other driver, and fails if that has been busy."""
    template, row = facts.template, view.row
    copy: dict[str, Any] = {
        "uuid": str(uuid.uuid5(uuid.UUID(template.uuid), row.project_id)),
        "name": f"{template.name[:240]}-adopted",
        "driver": driver,
        "project_id": row.project_id,
        "public": False,
        "hidden": False,
        "network_driver": resolving.network_driver(template),
        "labels": resolving.readable(template.labels, view.settings),
    }
    owned = {"cluster_template_id": copy["uuid"], "stack_id": fields.stack_id(row.uuid)}
    commit = (CopyTemplate(template.uuid, copy), *writes.save(row, **owned))
    if site.is_taken:
        return commit  # Magnum's database has been restored, and all else is as it was left.
    record, _ = resolving.record(
        dataclasses.replace(view, row=dataclasses.replace(row, **owned)), site, facts
    )
    adoption = Adoption(
        peer=site.peer,
        stack_id=site.name,
        template=template.uuid,
        template_columns=json.dumps({key: getattr(template, key) for key in copy}),
        credential=facts.credential.id,
        addons=resolving.addons(site),
        patches=json.dumps(patches.inverses(site, record)),
    )
    renderer = Renderer(record.cluster, view.settings.template_dir)
    return (
        Create(cluster_manifests.namespace(renderer, facts.credential.owner), unless_present=True),
        SwapCredential(credential_manifests.secret(renderer, facts.credential)),
        SaveRecord(dataclasses.replace(record, adoption=adoption)),
        *commit,
    )


def take_over(view: View, site: Site) -> Commit:
    assert view.namespace
    return patches.forwards(site, view.record, view.namespace.uid)


def finish(view: View, site: Site, facts: Facts, trial: Trial) -> Commit:
    """By what runs now, which a request to the other driver may have changed since the claim."""
    record, rows = resolving.record(view, site, facts)
    record = dataclasses.replace(record, adoption=view.record.adoption).with_trial(trial)
    saves = (
        writes.save(
            view.groups[row.uuid],
            node_count=row.node_count,
            min_node_count=row.min_node_count,
            max_node_count=row.max_node_count,
        )
        for row in rows
    )
    return (*(action for each in saves for action in each), SaveRecord(_moving(record, None)))


def saved_topology(view: View, site: Site) -> Any:
    assert view.record.adoption
    return dig(json.loads(view.record.adoption.patches), key_of(site.cluster), "spec", "topology")


def halt(view: View) -> Commit:
    """Claims the row, so that it loses against a request that Magnum has let in meanwhile."""
    record = _moving(view.record, Move.BACK)
    return () if record == view.record else (SaveRow(view.row.uuid, {}), SaveRecord(record))


def restore(view: View, site: Site) -> Commit:
    assert view.record.adoption
    added = (each for each in view.objects if each.component not in (None, names.CREDENTIAL_COPY))
    amended = patches.backwards(site, view.record, json.loads(view.record.adoption.patches))
    return () if view.row.foreign else (*writes.delete(added, Grounds.GIVEN_BACK), *amended)


def give_back(view: View, site: Site) -> Commit:
    """The site must have been read after ``restore``."""
    adoption = view.record.adoption
    assert adoption
    home = Delete(Ref(kinds.NAMESPACE, view.names.home), Grounds.GIVEN_BACK)
    if view.row.foreign:
        return (home,)
    counts = (
        writes.save(view.group_row(group.uuid), node_count=found["spec"]["replicas"])
        for group in view.record.groups
        if (found := patches.scalable(site, group))
    )
    return (
        *patches.disowned(site, view.record),
        *(action for each in counts for action in each),
        # Nothing used the old template any more, so its owner may have deleted it.
        CopyTemplate(view.row.cluster_template_id, json.loads(adoption.template_columns)),
        *writes.save(view.row, cluster_template_id=adoption.template, stack_id=adoption.stack_id),
        home,
    )


def _moving(record: Record, move: Move | None) -> Record:
    assert record.adoption
    return dataclasses.replace(record, adoption=dataclasses.replace(record.adoption, move=move))
