---
features:
  - |
    ``magnum-capi orphans`` also lists the servers of known clusters that have no Machine, as after
    a restore from an older backup.
upgrade:
  - |
    The first poll rewrites each cluster's record in format 3, which version 0.2 cannot read.
    Upgrade all conductors together. An upgrade that is under way goes on.
  - |
    ``autoscaler_schedule=9-5 min 3`` now ends at 17:00, from the group's next edit or upgrade on.
    To end a window the next morning, write ``9-05``.
  - |
    An upgrade that replaces no node, and whose add-ons do not become ready, now stalls as any other
    does. It used to complete at the next poll.
fixes:
  - |
    Setting the label ``min_node_count`` or ``max_node_count`` on a group now sets that bound.
  - |
    A cluster with large ``values`` in ``addons_file`` can be upgraded, and ``magnum-capi repair``
    recovers those values.
  - |
    The spare credential of a rotation that died is revoked with the next rotation.
