---
security:
  - |
    Pods can no longer reach the metadata service, from which those on the control plane could read
    the cluster's CA keys. Pods on the host's network still can. An existing cluster is protected
    from its next upgrade on, and an upgrade to its own template is enough. Without an API load
    balancer its control plane's node cannot be replaced and stays open, as its status reason then
    says. The label ``block_metadata_service=false`` leaves the service open.
upgrade:
  - |
    The first upgrade of an existing cluster replaces its nodes, even at the same Kubernetes
    version. It is therefore refused while a MachinePool has nodes.
  - |
    Flux must be 2.7.5, or 2.8.8 or later.
  - |
    From a cluster's next upgrade on, Flux undoes edits to the add-ons' objects in the workload
    cluster, and restores deleted ones. Move such edits into ``addons_file``.
  - |
    Calico's Typha no longer tolerates the taints of node groups.
fixes:
  - |
    The nodes of a new cluster accept all traffic from each other, so pods on the host's network
    can be reached. With a keypair, they accept SSH from their subnet.
  - |
    Calico's operator and Typha no longer return to a node that is being drained.
  - |
    CoreDNS, the CNIs' operators and Cinder's controller no longer keep the autoscaler from removing
    an idle worker.
  - |
    Flannel tunnels over the cluster's subnet on nodes that have extra networks.
