---
prelude: >
  The first release of a Magnum driver, ``k8s_magnum_capi_v1``, that builds Kubernetes clusters
  with Cluster API and gives each autoscaled cluster a cluster-autoscaler of its own.
features:
  - |
    Clusters and node groups can be created, resized, upgraded and deleted, and a cluster's
    credential can be rotated.
  - |
    Node groups autoscale between their bounds, also from zero. Magnum's node counts follow the
    autoscaler, and the health reason says what it is doing.
  - |
    The command ``magnum-capi`` has ``check``, ``status``, ``diff``, ``orphans``, ``labels``,
    ``images`` and ``render`` for operators, and ``sandbox`` and ``demo`` to try the driver without
    a cloud.
issues:
  - |
    The driver has not run on a real OpenStack cloud.
  - |
    It does not adopt the clusters of other drivers, and cannot rotate a cluster's CA.
