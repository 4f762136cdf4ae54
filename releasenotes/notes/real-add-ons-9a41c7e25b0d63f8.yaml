---
features:
  - |
    The label ``manila_csi_cephfs_share_types`` gives those share types a storage class for native
    CephFS. Operators can set it in ``default_labels``.
  - |
    A cluster's upgrade brings CoreDNS to the version of its Kubernetes minor.
upgrade:
  - |
    Apply ``etc/management.yaml`` again, for the new HelmRepository ``ceph-csi``. If you mirror
    charts and images, run ``magnum-capi images`` again before you create, upgrade or refresh a
    cluster: Kubernetes 1.31 to 1.33 now use the Cinder and Manila charts 2.34.
  - |
    From a cluster's next upgrade on, its API server uses the template's proxy. If the proxy cannot
    reach an OIDC issuer or a webhook's URL, add that host to the template's ``no_proxy`` first.
  - |
    When CoreDNS is upgraded, its ConfigMap keeps only the Corefile. Move any other key to a
    ConfigMap of its own first.
  - |
    A PCI alias counts as a GPU only if it names one, its maker or its model. For any other alias of
    a GPU, set the label ``gpu_count`` on the group before the cluster's next upgrade. AMD's GPUs
    now count as ``amd.com/gpu`` unless ``gpu_type`` is set.
security:
  - |
    A Cilium policy with HTTP rules no longer opens the metadata service to its pods. This reaches
    a cluster at its next upgrade.
fixes:
  - |
    Clusters of Kubernetes 1.31 to 1.33 complete on a cloud whose catalog lists Cinder only as
    ``block-storage``.
  - |
    Where one Cinder zone serves all nodes, new volumes are tied to no node's zone. Existing
    PersistentVolumes keep their node affinity.
  - |
    Calico's Typha runs on tainted nodes, so it no longer needs a worker of its own or holds up an
    upgrade.
  - |
    The autoscaler no longer judges an empty group by a node from before its last change.
  - |
    Nodes with MIG slices, shared GPUs, a fallback flavor without GPUs or a Debian image no longer
    count as unready for the autoscaler.
  - |
    NVIDIA's driver can be built behind a proxy, and Grafana and Prometheus get the proxy too.
  - |
    ``container_infra_prefix`` also covers containerd's pause image, and an upgrade that drops the
    prefix returns the control plane to ``registry.k8s.io``.
