---
features:
  - |
    Labels install metrics-server (``metrics_server_enabled``, on for new clusters), NVIDIA's GPU
    operator (``gpu_operator_enabled``), Keystone login (``keystone_auth_enabled``), Manila CSI
    (``manila_csi_enabled``), Traefik (``ingress_controller=traefik``) and kube-prometheus-stack
    (``monitoring_enabled``). An upgrade turns each on or off, and so does an edit of the labels of
    ``default-master`` through Magnum's API, for those that replace no node.
  - |
    A release with ``optional: true`` in ``addons_file`` goes to the clusters that name it in the
    label ``addons``.
  - |
    The option ``registry_mirrors`` gives containerd a mirror for each registry.
  - |
    Control plane nodes defragment their etcd member daily, once half of its file is free.
  - |
    The driver also serves images with the ``os_distro`` ``debian-magnum-capi`` or
    ``rockylinux-magnum-capi``.
  - |
    ``magnum-capi images`` lists the add-ons' images with their tags and their places in a mirror,
    and with ``--kubeadm`` the control plane's.
upgrade:
  - |
    Before you upgrade the conductors, apply the new ``etc/management.yaml``, which has six more
    chart sources. With a ``source_namespace`` of your own, add them there, and mirror what
    ``magnum-capi images`` lists. Put ``<release>: {enabled: false}`` into ``addons_file`` for each
    add-on that you do not offer. Then run ``magnum-capi check``.
  - |
    New clusters get metrics-server. ``default_labels = metrics_server_enabled=false`` prevents that.
    A release of your own with the name ``metrics-server`` stays as it is, and takes its place.
  - |
    Existing clusters get no new add-on, even if they have one of these labels already. Their owners
    turn such a label off and then on.
  - |
    These labels had no effect, and now count for new clusters and for templates that newly set
    them. Check your templates: ``keystone_auth_enabled=true`` is refused unless you set
    ``allow_keystone_auth``, and ``manila_csi_enabled=true`` is refused without Manila.
security:
  - |
    With Keystone login, a Keystone group named ``system:masters`` administers the cluster. Set
    ``allow_keystone_auth`` only if you control the names of all groups.
