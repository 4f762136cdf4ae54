---
features:
  - |
    ``./run boot`` and ``magnum-capi sandbox up --guests`` boot a cluster's nodes as QEMU guests.
upgrade:
  - |
    Upgrade each cluster that has an etcd or a container volume, if only to the template that it
    has. Until then its health reason says ``If a volume is late at a reboot``. The troubleshooting
    page shows how to mend a control plane that has no load balancer, which no upgrade replaces.
fixes:
  - |
    After a reboot, etcd or containerd could start before its volume was mounted, and the API then
    served an empty cluster. New nodes wait for their volumes, however late those are.
  - |
    On an etcd volume, ``/var/lib/etcd`` has the mode 0700. Defragmenting etcd no longer needs
    ``crictl`` in the node image.
