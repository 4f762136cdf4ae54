# What magnum-capi needs, beyond management.yaml, for [magnum_capi] machine_pool_template.
# Put your provider's pool into the last rule, and then: kubectl apply -f machine-pools.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: magnum-capi-machine-pools
rules:
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinepools]
    verbs: [create, patch, delete]
  # The driver may grant the autoscaler only what it holds itself.
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinepools/scale]
    verbs: [get, update, patch]
  - apiGroups: [bootstrap.cluster.x-k8s.io]
    resources: [kubeadmconfigs]
    verbs: [get, create, delete]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [examplemachinepools]
    verbs: [get, list, watch, create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: magnum-capi-machine-pools
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: magnum-capi-machine-pools
subjects:
  - kind: ServiceAccount
    name: magnum-capi
    namespace: magnum-capi-system
