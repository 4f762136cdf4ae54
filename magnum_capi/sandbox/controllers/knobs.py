"""What a test or the demo can make the simulators do: annotations named ``sandbox.magnum-capi/*``.

A knob applies to the object that carries it and to what that object owns, so one on a
MachineDeployment reaches its machines, and one on the namespace reaches the whole cluster.
The nearest wins. Removing it ends the fault.

A knob on the namespace ``default`` reaches every cluster, also one that does not exist yet.
Narrow any knob with a suffix: ``<knob>.<subject>``, ``<knob>.<cluster>`` or
``<knob>.<cluster>.<subject>``. The cluster is Magnum's name for it; a subject is a node group's
name, a zone, a flavor as the machine template gives it, or a chart's name. For example, this fails
the first servers of group ``gpu`` in a cluster ``demo`` that is created afterwards::

    kubectl annotate namespace default 'sandbox.magnum-capi/server-fault.demo.gpu=No valid host'
"""

from collections.abc import Iterable
from enum import StrEnum

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.sandbox.controllers.objects import annotations
from magnum_capi.sandbox.controllers.scope import Scope

PREFIX = "sandbox.magnum-capi/"
EVERYWHERE = "default"
CLUSTER_NAME = "magnum.openstack.org/cluster-name"
GROUP_NAME = "magnum.openstack.org/nodegroup-name"


class Knob(StrEnum):
    DEMAND = "demand"
    """The number of nodes that a group's pods want. Without it, the group's nodes are all busy.
    Of a group with several MachineDeployments, they take a node in any."""

    POD_CORES = "pod-cores"
    """The whole cores that each waiting pod asks for. It takes the smallest node that has them."""

    SERVER_ERROR = "server-error"
    """The text with which Nova refuses to create a server, as for a quota. CAPO asks only once, so
    a refused machine stays without a server until it is replaced."""

    SERVER_FAULT = "server-fault"
    """The fault with which a new server goes to ERROR, as for "No valid host was found." Only the
    simulated Nova has the text. This too is final for the machine."""

    PORT_ERROR = "port-error"
    """The text with which Neutron refuses a new server's port. Only an Event has it."""

    INFRASTRUCTURE_ERROR = "infrastructure-error"
    """The text with which the cloud refuses the cluster's network."""

    HOLD = "hold"
    """Stages that do not finish, with commas between: ``boot``, ``drain``, ``budget`` (a disruption
    budget blocks the drain) and ``delete`` of a machine, ``install`` (its pods never get ready) and
    ``uninstall`` of a release."""

    DEAD_NODE = "dead-node"
    """On a Machine: its kubelet is silent. With ``now`` that has just begun, and with any other
    value it has lasted longer than any timeout."""

    RELEASE_ERROR = "release-error"
    """The text with which Helm fails to install or upgrade a release."""

    WORKLOAD_API = "workload-api"
    """``down`` for everyone. Or, while the controllers still reach it, for outside callers:
    ``unreachable``, ``hang``, ``drip`` (a byte a second), ``flood`` (no end) or ``redirect``."""

    SERVICES = "services"
    """The cluster's Services of type LoadBalancer, as ``namespace/name`` with commas between."""

    AUTOSCALER = "autoscaler"
    """``initializing``: it never starts. ``stale``: it stopped an hour ago, and left its status.
    ``crashed``: its pod does not run."""

    AUTOSCALER_BACKOFF = "autoscaler-backoff"
    """The error for which the autoscaler has stopped growing a group."""

    AUTOSCALER_STATUS = "autoscaler-status"
    """Text that a tenant has put in place of the autoscaler's status."""

    RENEW_KUBECONFIG = "renew-kubeconfig"
    """Each new value renews the kubeconfig Secret once."""

    POOL_MACHINES = "pool-machines"
    """Any value: the stand-in provider makes a Machine for each member of a pool."""

    NO_ADDONS_NEEDED = "no-addons-needed"
    """Any value: nodes become Ready without the CNI and cloud controller releases."""

    SELF_MANAGED = "self-managed"
    """On a Cluster, any value: it is the management cluster, so its resource sets land there."""

    @property
    def key(self) -> str:
        return PREFIX + self

    def narrowed(self, *subjects: str) -> str:
        return ".".join([self.key, *subjects])


def read(scope: Scope, knob: Knob, obj: Object, subjects: Iterable[str] = ()) -> str | None:
    lineage = [obj, *scope.ancestors(obj)]
    named = [*subjects, *_values(GROUP_NAME, lineage)]
    namespaces = [scope.namespace_object(name) for name in (scope.namespace, EVERYWHERE)]
    clusters = _values(CLUSTER_NAME, [*scope.all(kinds.CLUSTER), *filter(None, namespaces[:1])])
    keys = [
        *(knob.narrowed(cluster, subject) for cluster in clusters for subject in named),
        *(knob.narrowed(name) for name in [*named, *clusters]),
        knob.key,
    ]
    for carrier in filter(None, [*lineage, *namespaces]):
        for key in keys:
            if key in annotations(carrier):
                return annotations(carrier)[key]
    return None


def is_set(scope: Scope, knob: Knob, obj: Object) -> bool:
    return read(scope, knob, obj) is not None


def holds(scope: Scope, obj: Object, stage: str, subjects: Iterable[str] = ()) -> bool:
    return stage in (read(scope, Knob.HOLD, obj, subjects) or "").split(",")


def _values(annotation: str, objects: list[Object]) -> list[str]:
    return [annotations(obj)[annotation] for obj in objects if annotation in annotations(obj)]
