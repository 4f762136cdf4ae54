# Prometheus rules for the gauges of: magnum-capi status --format prometheus
# The label "owner" says who can mend the trouble, so route on it.
groups:
  - name: magnum-capi-operator
    rules:
      - alert: MagnumCapiMetricsMissing
        expr: >-
          time() - max(magnum_capi_status_timestamp_seconds) > 900
          or absent(magnum_capi_status_timestamp_seconds)
        for: 10m
        labels: {owner: operator, severity: warning}
        annotations:
          summary: The driver's gauges are missing or old, so its other alerts cannot be trusted.
          description: Run magnum-capi status on the host that writes them, and read its error.
      - alert: MagnumCapiManagementDown
        expr: magnum_capi_management_up == 0
        for: 5m
        labels: {owner: operator, severity: critical}
        annotations:
          summary: The management cluster does not answer. No cluster scales or heals.
          description: Run magnum-capi check.
      - alert: MagnumCapiClusterUnreadable
        expr: magnum_capi_cluster_readable == 0 unless on () magnum_capi_management_up == 0
        for: 15m
        labels: {owner: operator, severity: critical}
        annotations:
          summary: The record or the objects of cluster {{ $labels.cluster }} cannot be read.
          description: Run magnum-capi status {{ $labels.cluster_uuid }}
      - alert: MagnumCapiClusterFault
        expr: magnum_capi_cluster_trouble{owner="operator"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Cluster {{ $labels.cluster }} needs the operator. Cause: {{ $labels.cause }}."
          description: Run magnum-capi status {{ $labels.cluster_uuid }}
      - alert: MagnumCapiManyClustersFaulty
        expr: >-
          count by (cause) (
            max by (cause, cluster_uuid) (magnum_capi_cluster_trouble{owner="operator"})
          ) >= 3
          > on () group_left () max(magnum_capi_clusters) / 10
        for: 10m
        labels: {owner: operator, severity: critical}
        annotations:
          summary: "{{ $value }} clusters have the same kind of fault: {{ $labels.cause }}."
          description: Run magnum-capi check, and magnum-capi status --attention.
      - alert: MagnumCapiZoneFull
        # The range bridges the gap between the end of a hold and the next refusal.
        expr: >-
          count by (zone, flavor, cause) (
            max by (zone, flavor, cause, cluster_uuid) (
              max_over_time(magnum_capi_nodegroup_held{cause!="quota"}[30m])
            )
          )
        labels: {owner: operator, severity: warning}
        annotations:
          summary: "Nova refuses {{ $labels.flavor }} in zone {{ $labels.zone }}. Clusters: {{ $value }}."
          description: Run magnum-capi status --attention.
      - alert: MagnumCapiDriftLasts
        expr: >-
          magnum_capi_cluster_drift > 0
          unless on (cluster_uuid) magnum_capi_cluster_trouble{cause="disagreement"}
        for: 30m
        labels: {owner: operator, severity: warning}
        annotations:
          summary: No conductor puts the objects of cluster {{ $labels.cluster }} right.
          description: Run magnum-capi diff {{ $labels.cluster_uuid }}, and read the conductors' logs.
      - alert: MagnumCapiClusterLeftPaused
        expr: magnum_capi_cluster_paused == 1
        for: 1h
        labels: {owner: operator, severity: warning}
        annotations:
          summary: Cluster {{ $labels.cluster }} is paused, so it neither scales nor heals.
          description: A backup or a move may have stopped halfway.
      - alert: MagnumCapiChangeUnfinished
        expr: magnum_capi_cluster_on_trial == 1
        for: 12h
        labels: {owner: operator, severity: warning}
        annotations:
          summary: A {{ $labels.command }} has stopped at cluster {{ $labels.cluster }}.
          description: Run the same magnum-capi {{ $labels.command }} again.
      - alert: MagnumCapiFleetBehind
        expr: count by (addon) (max by (addon, cluster_uuid) (magnum_capi_addon_behind))
        for: 3d
        labels: {owner: operator, severity: info}
        annotations:
          summary: "Clusters that lack the current {{ $labels.addon }}: {{ $value }}."
          description: Run magnum-capi refresh --all to see the plan.
  - name: magnum-capi-tenant
    rules:
      - alert: MagnumCapiTenantTrouble
        expr: magnum_capi_cluster_trouble{owner="tenant"} == 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "Cluster {{ $labels.cluster }} needs its owner. Cause: {{ $labels.cause }}."
          description: Run openstack coe cluster show {{ $labels.cluster_uuid }}
      - alert: MagnumCapiGroupAtMaximum
        expr: >-
          magnum_capi_nodegroup_desired_nodes >= magnum_capi_nodegroup_max_nodes
          and magnum_capi_nodegroup_max_nodes > magnum_capi_nodegroup_min_nodes
          and magnum_capi_nodegroup_autoscaled == 1
        for: 1h
        labels: {owner: tenant, severity: info}
        annotations:
          summary: Group {{ $labels.nodegroup }} of cluster {{ $labels.cluster }} cannot grow further.
          description: If pods are pending, raise its max_node_count.
