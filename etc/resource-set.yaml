# What magnum-capi needs, beyond management.yaml, for autoscaler_delivery = resource_set:
# kubectl apply -f resource-set.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: magnum-capi-resource-set
rules:
  # Cluster API writes the Deployment. The driver checks it, and removes it.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: magnum-capi-resource-set
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: magnum-capi-resource-set
subjects:
  - kind: ServiceAccount
    name: magnum-capi
    namespace: magnum-capi-system
