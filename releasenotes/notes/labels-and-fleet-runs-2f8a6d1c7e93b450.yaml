---
security:
  - |
    ``--labels`` without ``--merge-labels`` no longer drops what a template restricts or secures,
    such as ``api_master_lb_allowed_cidrs``, audit logs and OIDC. To go without such a label, give
    it an empty value. The status reason names the other labels that a cluster goes without.
  - |
    ``magnum-capi refresh`` keeps pods from the metadata service on an older control plane that has
    no load balancer, and so cannot be replaced. Run it once for all clusters.
features:
  - |
    ``magnum-capi refresh`` delivers a changed ``management_egress_cidrs`` to restricted APIs.
upgrade:
  - |
    Apply ``magnum-capi manifests`` again, since the driver now patches OpenStackClusters, and
    holds a Lease so that only one ``refresh`` or ``rollout`` runs at a time.
  - |
    A cluster that lost such labels at its creation gets them at its next upgrade, which may replace
    its nodes. Its API stays as public as it is, and the status reason then says so.
  - |
    A label that a tenant gave a cluster or a group no longer follows the template once the two have
    had the same value. To have a group follow again, remove the label from the group.
fixes:
  - |
    A group keeps its own zones, fallback flavors, schedule and spare nodes when an edit or an
    upgrade makes them equal to the cluster's.
  - |
    A failed canary stops every later ``refresh`` and ``rollout`` until it is healthy or ``--skip``
    names it, even if it is paused or the run is for other clusters. A project's full quota, or its
    own request during a refresh, skips that cluster and no longer fails the run.
  - |
    The driver writes its name into each template of its clusters that names no driver, so that a
    driver that is installed later cannot take them over.
  - |
    A new ``namespace`` or ``chart`` in ``addons_file`` no longer makes Flux uninstall a delivered
    release. It is for new clusters only.
  - |
    ``diff --template`` and the plan of ``rollout`` count the nodes of every zone and flavor, and
    name each node setting that changes.
