"""Who gets into the cluster with what Magnum signs, and what is left in Magnum's store."""

import base64
import functools

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from magnum.common.x509 import operations
from magnum.conductor.handlers.common import cert_manager

from magnum_capi import kinds
from magnum_capi.sandbox.controllers import fleet, workload
from magnum_capi.sandbox.controllers.objects import annotations, labels, name
from magnum_capi.spec.fields import CERTIFICATE_REFS
from tests.limits import Limit
from tests.support.rig.cluster import COLLEAGUE, PROJECT
from tests.support.rig.conductor import user_context

ROTATION = "rotate_ca_certificate"


def sign(cluster, kind=None):
    """What ``openstack coe cluster config`` asks of Magnum, as another member of the project."""
    member, (shown, _) = user_context(COLLEAGUE, PROJECT), cluster.read()
    pem = cert_manager.sign_node_certificate(shown, _request(), kind, member)
    return x509.load_pem_x509_certificate(pem)


def shown_authority(cluster):
    member, (shown, _) = user_context(COLLEAGUE, PROJECT), cluster.read()
    return cert_manager.get_cluster_ca_certificate(shown, member).get_certificate().encode()


def authority(cluster, purpose="ca"):
    """The certificate that the nodes get."""
    [plane] = _planes(cluster)
    title = f"{labels(plane)['cluster.x-k8s.io/cluster-name']}-{purpose}"
    secret = cluster.rig.kube.get(kinds.SECRET, cluster.namespace, title)
    return base64.b64decode(secret["data"]["tls.crt"])


def client_cas(cluster):
    return workload.client_cas(each["spec"]["kubeadmConfigSpec"] for each in _planes(cluster))


def is_signed_by(certificate, pems):
    for each in x509.load_pem_x509_certificates(pems):
        try:
            certificate.verify_directly_issued_by(each)
        except (InvalidSignature, ValueError):
            continue
        return True
    return False


def gets_in(cluster, certificate):
    """At an API server with the control plane's present settings."""
    return is_signed_by(certificate, client_cas(cluster) + authority(cluster))


def entries(cluster):
    """Those of Magnum's store, but for other clusters'."""
    database = cluster.rig.database
    rows = (row for row in database.select("cluster") if row["uuid"] != cluster.uuid)
    others = {row[column] for row in rows for column in CERTIFICATE_REFS.values()}
    return {each["uuid"] for each in database.select("x509keypair")} - others


def named(cluster):
    return set(map((cluster.row or {}).get, CERTIFICATE_REFS.values())) - {None}


class Trust:
    def __init__(self, referee):
        self._referee, self._cluster = referee, referee.cluster
        self._unsaved = dict.fromkeys(entries(self._cluster))  # by entry, the task that made it
        self._saved = named(self._cluster)
        self._before = {}  # by rotation, the client CAs that it must revoke

    def began(self, story):
        if story.task.kind == ROTATION:
            self._before[story] = client_cas(self._cluster)

    def committed(self, task, statement):
        if "x509keypair" in statement:
            self._unsaved = dict.fromkeys(entries(self._cluster), task) | self._unsaved
        elif "cluster" in statement:
            self._saved |= named(self._cluster)

    def check_store(self):
        """Every key that the row does not name is gone."""
        left = entries(self._cluster) - named(self._cluster)
        makers = [None if each in self._saved else self._unsaved.get(each) for each in left]
        died = left and all(task and task.crashed for task in makers)
        excused = self._referee.excused(Limit.UNSAVED_CERTIFICATES, died)
        self._referee.expect(excused or not left, f"{len(left)} certificates are left over")

    def check_access(self):
        cluster, expect = self._cluster, self._referee.expect
        if client_cas(cluster):
            expect(gets_in(cluster, sign(cluster)), "A new kubeconfig does not get in")
            expect(shown_authority(cluster) == authority(cluster), "Magnum shows another CA")

    def check_revoked(self):
        cluster, expect = self._cluster, self._referee.expect
        for story, before in self._before.items():
            expect(not story.succeeded or before != client_cas(cluster), "A rotation is lost")
        for plane in _planes(cluster) if self._before else ():
            wanted = fleet.template_of_control_plane(plane)["spec"]["bootstrap"]["configRef"]
            for each in cluster.objects(kinds.MACHINE, "default-master"):
                made_from = annotations(each)[fleet.BOOTSTRAPPED_FROM]
                expect(made_from == wanted["name"], f"{name(each)} trusts a revoked CA")


def _planes(cluster):
    own = cluster.groups.get("default-master", {}).get("uuid")
    return [each for each in cluster.parts(own) if each["kind"] == kinds.CONTROL_PLANE.name]


@functools.cache
def _request():
    return operations.generate_csr_and_key("admin")["csr"]
