---
upgrade:
  - |
    The status reason of a failed operation, and each health reason that is a fault, now end in a
    code such as ``[quota]``. The gauge ``magnum_capi_cluster_trouble`` follows that code. A cluster
    that failed before this upgrade has none, and counts as the operator's, with the cause
    ``operation``, until it is deleted or its next request ends.
fixes:
  - |
    Alerts no longer depend on the words in a label or a name. A typo in ``gpu_operator_enabled``
    paged the operator, and a dead node in a group named ``quota-test`` went to the tenant.
  - |
    A cluster is UNHEALTHY while its cloud controller, Cinder CSI or network plug-in has no ready
    pod, and as soon as a request finds its credential dead. A canary with such a fault stops a
    ``refresh`` or a ``rollout``.
  - |
    ``magnum-capi status --attention`` gives the cause for each cluster. It also lists those that
    the cloud refuses servers in some zone. Load the alert rules again to get
    ``MagnumCapiZoneFull``, which follows the new gauge ``magnum_capi_nodegroup_held``.
  - |
    A notice leaves the status reason once its cause is mended, and none is given for a setting
    that only the operator made. A refused request leaves no traceback in the conductor's log.
  - |
    An empty node group whose bounds are 0 and 0 refuses a resize, if it has autoscaling enabled.
  - |
    The plans of ``rollout`` and ``diff --template`` name a changed proxy, registry or API server
    setting as a reason why nodes are replaced. A tenant's refused request no longer fails a
    ``rollout``.
