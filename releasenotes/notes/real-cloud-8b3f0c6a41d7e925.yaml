---
features:
  - |
    ``magnum-capi sandbox up --cloud real`` runs Nova, Placement, Glance, Neutron, Cinder, Octavia
    and Barbican on their fake back ends. With ``--controllers``, CAPO makes its servers there, and
    ``--charts`` has the real Helm install the add-ons. ``./run cloud`` tests the driver on it.
  - |
    ``magnum-capi sandbox restart`` restarts the sandbox's Magnum with other options.
  - |
    The sandbox has the new knobs ``server-fault``, ``port-error`` and ``hold=install``.
upgrade:
  - |
    The simulated CAPO no longer retries a server that the knob ``server-error`` refused, and
    reports it only on the OpenStackServer. The simulated Flux has four workers, as the real one.
fixes:
  - |
    ``openstack coe cluster template list`` no longer hangs the sandbox's Magnum.
  - |
    A sandbox knob that is narrowed to a node group, such as ``demand.gpu``, now takes effect.
