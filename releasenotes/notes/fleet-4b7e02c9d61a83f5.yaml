---
features:
  - |
    ``magnum-capi refresh`` gives running clusters the operator's current add-on versions, values,
    templates and CA bundle, and replaces no node. ``magnum-capi rollout`` upgrades all clusters of
    one template to another through Magnum's API. Both print their plan unless ``--yes`` is given,
    begin with a canary, stop at the first failure, and go on where they stopped.
  - |
    ``magnum-capi status`` shows each cluster's template, images and add-on versions, and what is
    behind the current settings. It has filters, ``--wide``, colour on a terminal and more gauges.
    ``diff --all`` sums up the fleet, and ``--version`` prints the version.
  - |
    ``clusterctl move`` carries a cluster to another management cluster, or to a backup and back.
  - |
    ``magnum-capi alerts`` prints Prometheus rules that tell a tenant's trouble from the operator's.
  - |
    ``magnum-capi manifests`` and ``magnum-capi kubeconfig`` prepare a management cluster without a
    checkout.
upgrade:
  - |
    The driver needs the right to update namespaces, with which it restores their labels after a
    move. Run ``magnum-capi manifests | kubectl apply -f -``.
  - |
    The table of ``magnum-capi status`` has the new columns ``TEMPLATE`` and ``BEHIND`` before
    ``REASON``.
