---
features:
  - |
    ``magnum-capi orphans --delete`` removes a cluster that Magnum does not know, with its servers,
    load balancers, networks, server groups and credentials, also if its credential is dead.
    ``orphans`` now shows each cluster's name, project and number of nodes.
upgrade:
  - |
    Run ``magnum-capi manifests | kubectl apply -f -`` again. It adds two admission policies, which
    need Kubernetes 1.30 on the management cluster. One refuses to delete a namespace that still
    holds a cluster, and the other confines the driver's writes to its clusters' namespaces. It also
    grants what ``orphans --delete`` needs.
fixes:
  - |
    A delete released the floating IPs that are marked ``keep-floatingip`` if it could not read the
    cluster's Services at once. It now reads them just before the servers go, and keeps every
    address if they cannot be read.
  - |
    The delete of a node group is no longer lost if another request for the group follows it while
    the management cluster is down or the cluster is paused.
  - |
    ``magnum-capi forget`` refuses a cluster whose delete is making progress, and one whose dead
    credential a member of its project can replace.
