---
upgrade:
  - |
    Every edit of a node group now fails with its reason while the management cluster is down, also
    one that only raises bounds. Repeat it afterwards. So bounds in a restored database are never
    taken for a request.
  - |
    The driver's notes on a group's objects, such as ``magnum.openstack.org/agreed-count`` and
    ``awaited``, move into the one annotation ``magnum.openstack.org/state`` as it next writes them.
  - |
    A Ready node's drain now waits for its pods' disruption budgets, where it used to end after 15
    minutes. This reaches every cluster that never set ``node_drain_timeout``, at its first poll, and
    replaces no node. An upgrade or a ``rollout`` stalls at a blocking budget, and names it. To keep
    the old behaviour for a group, run ``openstack coe nodegroup label set CLUSTER GROUP
    node_drain_timeout=15m``. For new clusters, add that label to ``default_labels``.
  - |
    Healing now stops while more than a quarter of a group, or most of a cluster's workers, look
    dead. This too reaches every cluster at its first poll. To heal regardless, copy
    ``machine-health-check.yaml.j2`` into ``template_dir``, and set
    ``spec.remediation.triggerIf.unhealthyLessThanOrEqualTo`` to ``100%`` there.
  - |
    The driver clears the annotation ``cluster.x-k8s.io/delete-machine: "yes"`` from a Machine that
    no shrink covers, since failed resizes have left such marks. To choose a node, use
    ``--nodes-to-remove``, or give the annotation another value.
fixes:
  - |
    A full zone no longer stalls an upgrade. The new nodes fail over to a fallback flavor, or to
    another zone if no pod has a volume in theirs.
  - |
    A resize removes the nodes that it names, also after a failed resize or just after a scale-up.
    It then takes dead nodes before sound ones.
  - |
    ``--max-batch-size`` holds for a whole group, and no longer for each of its zones.
  - |
    No poll adds the nodes of a resize that is being refused.
  - |
    The driver leaves another cluster's objects in a cluster's namespace alone, and does not delete
    a namespace that holds any.
