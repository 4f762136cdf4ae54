# All that magnum-capi needs on the management cluster: kubectl apply -f management.yaml
# Two optional features need more: see machine-pools.yaml and resource-set.yaml.
apiVersion: v1
kind: Namespace
metadata:
  name: magnum-capi-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: magnum-capi
  namespace: magnum-capi-system
---
# Cluster-wide, because each cluster has its own namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: magnum-capi
rules:
  # After clusterctl move, a namespace needs its labels back.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [configmaps, secrets, serviceaccounts]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinedeployments, machinehealthchecks]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinesets, machinepools]
    verbs: [get, list, watch]
  # The driver deletes only a Machine whose server the cloud has refused, to have it tried again.
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines]
    verbs: [get, list, watch, update, patch, delete]
  # The driver may grant the autoscaler only what it holds itself.
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinedeployments/scale]
    verbs: [get, update, patch]
  - apiGroups: [controlplane.cluster.x-k8s.io]
    resources: [kubeadmcontrolplanes]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [bootstrap.cluster.x-k8s.io]
    resources: [kubeadmconfigtemplates]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [openstackclusters, openstackmachinetemplates]
    verbs: [get, list, watch, create, delete]
  # These two say why a server is not made.
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [openstackservers]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [addons.cluster.x-k8s.io]
    resources: [clusterresourcesets]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [get, list, watch, create, update, delete]
  # Only magnum-capi check reads these: the chart sources, and the controllers' signs of life.
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [helmrepositories]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames:
      - controller-leader-election-capi
      - controller-leader-election-capo
      - helm-controller-leader-election
      - kubeadm-bootstrap-manager-leader-election-capi
      - kubeadm-control-plane-manager-leader-election-capi
      - source-controller-leader-election
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: magnum-capi
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: magnum-capi
subjects:
  - kind: ServiceAccount
    name: magnum-capi
    namespace: magnum-capi-system
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  name: cluster-autoscaler
  namespace: magnum-capi-system
spec:
  interval: 1h
  url: https://kubernetes.github.io/autoscaler
# ./run generate writes the rest from magnum_capi/addons.
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  name: calico
  namespace: magnum-capi-system
spec:
  interval: 1h
  url: https://docs.tigera.io/calico/charts
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  name: cilium
  namespace: magnum-capi-system
spec:
  interval: 1h
  url: https://helm.cilium.io
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  name: flannel
  namespace: magnum-capi-system
spec:
  interval: 1h
  url: https://flannel-io.github.io/flannel
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  name: cloud-provider-openstack
  namespace: magnum-capi-system
spec:
  interval: 1h
  url: https://kubernetes.github.io/cloud-provider-openstack
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  name: dysnix
  namespace: magnum-capi-system
spec:
  interval: 1h
  url: https://dysnix.github.io/charts
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  name: csi-driver-nfs
  namespace: magnum-capi-system
spec:
  interval: 1h
  url: https://raw.githubusercontent.com/kubernetes-csi/csi-driver-nfs/master/charts
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  name: metrics-server
  namespace: magnum-capi-system
spec:
  interval: 1h
  url: https://kubernetes-sigs.github.io/metrics-server
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  name: nvidia
  namespace: magnum-capi-system
spec:
  interval: 1h
  url: https://helm.ngc.nvidia.com/nvidia
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  name: traefik
  namespace: magnum-capi-system
spec:
  interval: 1h
  url: https://traefik.github.io/charts
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  name: prometheus-community
  namespace: magnum-capi-system
spec:
  interval: 1h
  url: https://prometheus-community.github.io/helm-charts
