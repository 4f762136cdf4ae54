# What magnum-capi adopt needs beyond management.yaml. Apply it for the move, and delete it
# afterwards: an adopted cluster runs without it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: magnum-capi-adoption
rules:
  # No such resource exists. Whoever has this right passes the policy magnum-capi-own-objects.
  - apiGroups: [magnum.openstack.org]
    resources: [adoptions]
    verbs: [create]
  # These get the driver's labels.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [patch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [patch]
  - apiGroups: [bootstrap.cluster.x-k8s.io]
    resources: [kubeadmconfigtemplates]
    verbs: [patch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [openstackmachinetemplates]
    verbs: [patch]
  # The other driver's autoscaler is stopped, and its objects get an owner that takes them along.
  - apiGroups: [""]
    resources: [configmaps, secrets, serviceaccounts, services]
    verbs: [list, patch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, patch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings, clusterroles, clusterrolebindings]
    verbs: [list, patch]
  - apiGroups: [addons.cluster.x-k8s.io]
    resources: [clusterresourcesets]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: magnum-capi-adoption
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: magnum-capi-adoption
subjects:
  - kind: ServiceAccount
    name: magnum-capi
    namespace: magnum-capi-system
