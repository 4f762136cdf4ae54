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
