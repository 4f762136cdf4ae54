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
# A run of magnum-capi refresh or rollout holds this.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: magnum-capi-fleet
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
  # magnum-capi refresh keeps management_egress_cidrs in the API's allow-list.
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [openstackclusters]
    verbs: [patch]
  # magnum-capi orphans --delete lets these go where CAPO has no credential that works.
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [openstackclusters, openstackmachines, openstackservers]
    verbs: [list, patch]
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
  # Their images tell which Kubernetes versions the controllers can build.
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames:
      - capi-controller-manager
      - capi-kubeadm-bootstrap-controller-manager
      - capi-kubeadm-control-plane-controller-manager
      - capo-controller-manager
      - helm-controller
    verbs: [list]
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
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [magnum-capi-fleet]
    verbs: [get, update]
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
# RBAC cannot name namespaces that do not exist yet, so this narrows the ClusterRole's writes.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: magnum-capi-own-objects
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: ["*"]
        apiVersions: ["*"]
        resources: ["*/*"]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: the-driver
      expression: request.userInfo.username == 'system:serviceaccount:magnum-capi-system:magnum-capi'
  variables:
    - name: own
      expression: "'^magnum-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}'"
    - name: name
      expression: "has(request.name) ? request.name : ''"
    - name: home
      expression: >-
        request.resource.resource == 'namespaces' ? variables.name
        : has(request.namespace) ? request.namespace : ''
    # These two lie beside the management cluster's own Cluster.
    - name: deliversAutoscaler
      expression: >-
        request.resource.resource in ['configmaps', 'clusterresourcesets']
        && variables.name.matches(variables.own + '-autoscaler$')
    # The key of a deleted cluster's snapshots. It can be neither changed nor removed.
    - name: keepsKey
      expression: >-
        request.resource.resource == 'secrets' && request.operation == 'CREATE'
        && variables.home == 'magnum-capi-system' && variables.name.matches(variables.own + '-etcd$')
        && object.type == 'Opaque'
    - name: isItsLease
      expression: request.resource.resource == 'leases' && variables.name == 'magnum-capi-fleet'
    # In another driver's namespace, only an object with the label of one of its own clusters.
    - name: isAdopted
      expression: >-
        namespaceObject != null && has(namespaceObject.metadata.labels)
        && 'magnum.openstack.org/adopted-clusters' in namespaceObject.metadata.labels
        && [object, oldObject].all(o, o == null || has(o.metadata.labels)
        && 'magnum.openstack.org/cluster-uuid' in o.metadata.labels)
  validations:
    - expression: >-
        variables.home.matches(variables.own + '$') || variables.deliversAutoscaler
        || variables.isItsLease || variables.keepsKey || variables.isAdopted
        || authorizer.group('magnum.openstack.org').resource('adoptions').check('create').allowed()
      reason: Forbidden
      message: magnum-capi writes only in the namespaces of its clusters.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: magnum-capi-own-objects
spec:
  policyName: magnum-capi-own-objects
  validationActions: [Deny]
---
# An adopted cluster's autoscaler shares a namespace, and RBAC cannot name its Machines.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: magnum-capi-own-machines
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [cluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [machines]
        operations: [UPDATE]
  matchConditions:
    - name: an-adopted-autoscaler
      expression: >-
        request.userInfo.username.matches(
        '^system:serviceaccount:[^:]+:[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}-autoscaler$')
  validations:
    - expression: >-
        has(oldObject.metadata.labels)
        && 'magnum.openstack.org/cluster-uuid' in oldObject.metadata.labels
        && request.userInfo.username.endsWith(
        ':' + oldObject.metadata.labels['magnum.openstack.org/cluster-uuid'] + '-autoscaler')
      reason: Forbidden
      message: An autoscaler changes only the Machines of its own cluster.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: magnum-capi-own-machines
spec:
  policyName: magnum-capi-own-machines
  validationActions: [Deny]
---
# The namespace would take the Cluster along, and also the credential that its delete needs.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: magnum-capi-keep-namespaces
spec:
  # With Fail, no namespace at all could be deleted once Cluster API's CRDs have been removed.
  failurePolicy: Ignore
  paramKind:
    apiVersion: cluster.x-k8s.io/v1beta2
    kind: Cluster
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [namespaces]
        operations: [DELETE]
  validations:
    # It is evaluated once for each Cluster that the binding finds.
    - expression: "false"
      reason: Forbidden
      message: >-
        A cluster of Magnum is in this namespace. Delete it with openstack coe cluster delete, or
        with magnum-capi orphans --delete if Magnum does not know it.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: magnum-capi-keep-namespaces
spec:
  policyName: magnum-capi-keep-namespaces
  validationActions: [Deny]
  # With no namespace named, it looks in the one that is being deleted.
  paramRef:
    selector:
      matchExpressions:
        - key: magnum.openstack.org/cluster-uuid
          operator: Exists
    parameterNotFoundAction: Allow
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
  name: ceph-csi
  namespace: magnum-capi-system
spec:
  interval: 1h
  url: https://ceph.github.io/csi-charts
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
