---
features:
  - |
    ``magnum-capi images`` lists the add-ons' images with their tags and their places in a mirror,
    and with ``--kubeadm`` the control plane's.
