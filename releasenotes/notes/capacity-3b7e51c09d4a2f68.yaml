---
features:
  - |
    When the cloud refuses a server that the autoscaler asked for, the driver withdraws the machine
    and holds its group for 5 to 30 minutes, so that another zone, flavor or group grows instead.
  - |
    The labels ``availability_zones``, ``fallback_flavors``, ``autoscaler_schedule`` and
    ``spare_nodes`` spread a group over zones, give it other flavors to fall back on, raise its
    minimum at set times, and keep nodes ready. ``openstack coe nodegroup label set`` changes them on
    a running group, and replaces no node.
  - |
    ``magnum-capi status`` shows the last ten changes of each group's count, and the health reason
    shows the newest.
upgrade:
  - |
    Failover is on for existing groups too. A group whose server was refused now waits at least 5
    minutes before it grows again. To have the driver ask again within seconds, as before, set the
    group's label ``autoscaler_failover_enabled`` to ``false``.
  - |
    A create, resize, new group or upgrade that the project's quota cannot hold is now refused at
    once. Before, it was accepted and waited. Raise the quota first, and then send the request.
