---
features:
  - |
    ``openstack coe cluster label set`` and ``unset`` change the labels of a running cluster. They
    and the two commands for a node group's labels take ``--wait``.
  - |
    The labels ``maintenance_window`` and ``maintenance_exclusions`` say when ``magnum-capi refresh``
    and ``rollout`` may start on a cluster. Both commands take ``--ignore-windows`` and
    ``--max-failures``. ``magnum-capi maintain`` upgrades the clusters with ``auto_upgrade=patch`` to
    the templates that the option ``template_successors`` names.
