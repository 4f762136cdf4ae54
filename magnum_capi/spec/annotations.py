"""The annotations that the driver reads or writes, its own and upstream's."""

# A hash of the object as the driver last wrote it.
DIGEST = "magnum.openstack.org/digest"
# On a group's object: which version of the group's spec it carries.
REVISION = "magnum.openstack.org/revision"
# On a group's object or an add-on's release: the stamp of the last request that it carries out.
ASKED_AT = "magnum.openstack.org/asked-at"
# The same for a group's bounds.
BOUNDS_ASKED_AT = "magnum.openstack.org/bounds-asked-at"
# On a group's object: its share of the record, from which a lost record can be rebuilt.
RECORD_COPY = "magnum.openstack.org/record-copy"
# On the namespace: the Magnum that owns all that is in it, as <Keystone's URL> <region>.
OWNER = "magnum.openstack.org/owner"
# On a group's object: see ``objects/state.py``.
STATE = "magnum.openstack.org/state"
# On an add-on's release: the keys at which the operator's values replace the driver's.
OVERRIDDEN = "magnum.openstack.org/overridden-values"
# On the cloud Secret, as <credential ID>/<user ID>.
CREDENTIAL = "magnum.openstack.org/credential"
# On the pods of the add-ons that use the credential.
CREDENTIAL_ID = "magnum.openstack.org/credential-id"
# On those pods and on the cloud Secret: the stamp of the last refresh that changed the CA bundle.
BUNDLE_AT = "magnum.openstack.org/ca-bundle-at"
# On the OpenStackCluster, once a refresh has changed its allow-list: the operator's entries.
EGRESS_CIDRS = "magnum.openstack.org/egress-cidrs"
# On the record: the optional features that the cluster uses.
MACHINE_POOLS = "magnum.openstack.org/machine-pools"
MANAGEMENT_CLUSTER = "magnum.openstack.org/management-cluster"
# On the record and the namespace of an adopted cluster: where its objects are, as JSON.
LOCATION = "magnum.openstack.org/location"
# On an object outside its cluster's namespace: that namespace.
HOME = "magnum.openstack.org/cluster-namespace"
# When a resource set was last asked to apply its payload.
REQUESTED_AT = "magnum.openstack.org/requested-at"
KUBECONFIG_VERSION = "magnum.openstack.org/kubeconfig-version"
# On the same pod: a hash of what the nodes of the groups that have changed are now.
NODE_SHAPES = "magnum.openstack.org/node-shapes"
CLUSTER_NAME = "magnum.openstack.org/cluster-name"
GROUP_NAME = "magnum.openstack.org/nodegroup-name"
PROJECT = "magnum.openstack.org/project-id"

BOUNDS_PREFIX = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-"
MIN_SIZE = f"{BOUNDS_PREFIX}min-size"
MAX_SIZE = f"{BOUNDS_PREFIX}max-size"
CAPACITY_PREFIX = "capacity.cluster-autoscaler.kubernetes.io/"
OPTIONS_PREFIX = "cluster.x-k8s.io/autoscaling-options-"
HINT_PREFIXES = (CAPACITY_PREFIX, OPTIONS_PREFIX)
AUTOSCALER_PREFIXES = (BOUNDS_PREFIX, *HINT_PREFIXES)

MANAGED_BY = "cluster.x-k8s.io/replicas-managed-by"
MANAGED_BY_AUTOSCALER = "cluster.x-k8s.io/replicas-managed-by-autoscaler"
PAUSED = "cluster.x-k8s.io/paused"
SKIP_DRAIN = "machine.cluster.x-k8s.io/exclude-node-draining"
DELETE_MACHINE = "cluster.x-k8s.io/delete-machine"
