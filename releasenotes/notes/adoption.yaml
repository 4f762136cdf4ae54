---
features:
  - |
    ``magnum-capi adopt`` takes over the running clusters of magnum-capi-helm and
    magnum-cluster-api without replacing a node, and ``adopt --undo`` gives them back.
upgrade:
  - |
    Before you adopt a cluster, apply the output of ``magnum-capi manifests`` again. Its admission
    policies have changed.
