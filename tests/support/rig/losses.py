"""The invariant that no node, release or live credential goes without a request.

It knows nothing of the driver's stamps. It goes by the requests that tenants sent, and by the
history of each object, which a restore of that object takes back too.
"""

import json
import re
from collections import Counter

from magnum_capi import kinds
from magnum_capi.sandbox.controllers.objects import annotations, deleting, dig, labels, name
from magnum_capi.spec import names
from magnum_capi.spec.annotations import CREDENTIAL, CREDENTIAL_ID, MAX_SIZE, MIN_SIZE

SCALABLE = (kinds.MACHINE_DEPLOYMENT.name, kinds.CONTROL_PLANE.name)
RESIZES = ("cluster_resize", "cluster_update")
_ONCE = (kinds.CLUSTER.name, kinds.CONTROL_PLANE.name)


class Losses:
    def __init__(self, referee):
        self._referee = referee
        self._changes = Counter()  # by object: how often its nodes or its values were replaced
        self._since = {}  # by object: when the task began that last set its bounds, or made it
        self.turns = {}  # by group: its last sleep or waking. See ``sleep.py``.
        self.have_run = {kind for kind in _ONCE if referee.cluster.objects(kinds.BY_NAME[kind])}
        self._credentials = list(referee.rig.cloud.credentials)  # the oldest first
        self._makers = {}
        self._stored, self._spares = set(self._credentials), set()
        # Releases that a test has asked to change in a way that no request shows.
        self.asked_elsewhere = set()

    def lineage(self):
        return self._changes.copy(), dict(self._since), dict(self.turns)

    def restore(self, lineage):
        self._changes, self._since, self.turns = (each.copy() for each in lineage)

    def changed(self, story, change, counts):
        before, after, obj = change.before, change.after, change.obj
        if after and (held := annotations(after).get(CREDENTIAL, "").partition("/")[0]):
            self._expect(held not in self._spares, "A credential is stored that went as a spare")
            self._stored.add(held)
        if obj["kind"] == kinds.HELM_RELEASE.name and name(obj) in self.asked_elsewhere:
            return
        if not before:
            self._since[name(obj)] = story.began
            self._expect(obj["kind"] not in self.have_run, f"{name(obj)} is made anew")
        elif not after or (deleting(after) and not deleting(before)):
            self._expect(self._may_delete(before), f"{obj['kind']} {name(obj)} is deleted unasked")
        elif obj["kind"] in SCALABLE:
            self._judge_group(story, before, after, *counts)
        elif labels(obj).get(names.COMPONENT_LABEL) == "addon" and _values(before) != _values(
            after
        ):
            self._count(obj, self._sent("cluster_upgrade"), f"Add-on {name(obj)} changes unasked")

    def called_cloud(self, story, call):
        held = self._referee.rig.cloud.credentials
        for made in [each for each in held if each not in self._credentials]:
            self._credentials.append(made)
            self._makers[made] = story
        revoked = re.search(r"DELETE .*/application_credentials/(\w+)", call)
        if not revoked or self._makers.get(revoked[1]) is story:
            return
        cluster = self._referee.cluster
        if not cluster.objects(kinds.CLUSTER):
            self._expect(self._cluster_ends(), "A credential is revoked unasked")
            return
        secret = self._referee.rig.kube.get(
            kinds.SECRET, cluster.names.namespace, names.CLOUD_SECRET
        )
        in_use = annotations(secret or {}).get(CREDENTIAL, "").partition("/")[0]
        successors = self._credentials[self._credentials.index(revoked[1]) + 1 :]
        if revoked[1] not in self._stored and not self._referee.restored_during(story):
            self._spares.add(revoked[1])
            successors = held  # It may be newer than the one that won.
        # No write can guard a call to Keystone against a restore in the very same moment.
        self._expect(
            (in_use in held and in_use in successors) or self._referee.restored_during(story),
            "A credential is revoked that has no working successor",
        )

    def _judge_group(self, story, before, after, old, new, withdraws):
        title, group = name(after), labels(after)[names.GROUP_UUID_LABEL]
        edits = self._sent("nodegroup_update", group=group)
        if new < old and not withdraws:
            task = story.task
            resized = task.kind in RESIZES and (story.group, task.facts["count"]) == (group, new)
            if task.kind == "cluster_update":
                # Magnum gives this call no count but the row's, which another resize may have set.
                rivals = self._referee.requests(*RESIZES, group=group)
                resized |= any(r.overlaps(story) and r.task.facts["count"] == new for r in rivals)
            # An edit that leaves the maximum alone brings the one that was in force.
            whole = len(self._referee.cluster.parts(group)) == 1
            fitted = (not whole or str(new) == annotations(after).get(MAX_SIZE, str(new))) and any(
                each.ended > self._since.get(title, 0)
                and each.task.facts["changes"].get("max_node_count", new) == new
                for each in edits
            )
            self._expect(resized or fitted, f"{title} shrinks from {old} to {new} unasked")
        # Holds, windows and shares move the bounds with no edit.
        if _bounds(before) != _bounds(after) and not self._referee.capacity.may_be_narrow(after):
            self._since[title] = story.began
        if _nodes(before) != _nodes(after):
            asked = [each for each in edits if "node_labels" in each.task.facts["changes"]]
            asked += self._sent("cluster_upgrade")
            if after["kind"] == kinds.CONTROL_PLANE.name:
                asked += self._sent("rotate_ca_certificate")
            asked += [
                e
                for e in self._sent("nodegroup_update")
                if "yes" in e.task.facts.get("of_cluster", ())
            ]
            self._count(after, asked, f"The nodes of {title} are replaced unasked")

    def _may_delete(self, obj):
        group, component = map(labels(obj).get, (names.GROUP_UUID_LABEL, names.COMPONENT_LABEL))
        if self._sent("cluster_delete"):
            return True
        if obj["kind"] == kinds.MACHINE.name:
            named = [each.task.facts["remove"] for each in self._sent("cluster_resize")]
            named.append(self._referee.rig.cloud.store.left_out)
            return not dig(obj, "status", "nodeRef") or any(name(obj) in each for each in named)
        if self._referee.capacity.is_spent(obj):
            return True
        if obj["kind"] in (*SCALABLE, kinds.CLUSTER.name, kinds.OPENSTACK_CLUSTER.name):
            return bool(group and self._sent("nodegroup_delete", group=group))
        if obj["kind"] == kinds.HELM_RELEASE.name and component == "autoscaler":
            ending = self._sent("nodegroup_update", "nodegroup_delete")
            return any(each.ended > self._since.get(name(obj), 0) for each in ending) or bool(
                ending and self._referee.restored
            )
        whole = obj["kind"] in (kinds.HELM_RELEASE.name, kinds.NAMESPACE.name, kinds.SECRET.name)
        return not whole or self._cluster_ends()

    def _cluster_ends(self):
        """A create that has failed takes back what it made, if none of it runs."""
        creating = (self._referee.cluster.row or {}).get("status", "").startswith("CREATE")
        failed = creating and not self._referee.cluster.objects(kinds.CLUSTER)
        return bool(self._sent("cluster_delete")) or (failed and not self.have_run)

    def _count(self, obj, requests, text):
        self._changes[name(obj)] += 1
        self._expect(self._changes[name(obj)] <= len(requests), text)

    def _sent(self, *kinds, **where):
        return [story for story in self._referee.requests(*kinds, **where) if not story.task.error]

    def _expect(self, holds, text):
        self._referee.expect(holds, text)


def _bounds(obj):
    return annotations(obj).get(MIN_SIZE), annotations(obj).get(MAX_SIZE)


def _values(release):
    text = json.dumps(release["spec"], sort_keys=True)
    return re.sub(rf'"({CREDENTIAL_ID}|retryInterval)": "\w+"', "", text)


def _nodes(obj):
    """What Cluster API replaces machines for."""
    spec = obj["spec"]
    machine = dig(spec, "template", "spec") or spec["machineTemplate"]["spec"]
    keys = ("version", "infrastructureRef", "bootstrap", "failureDomain", "kubeadmConfigSpec")
    return [part.get(key) for part in (spec, machine) for key in keys]
