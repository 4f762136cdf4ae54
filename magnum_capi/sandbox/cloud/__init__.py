"""A simulated cloud: as much of Nova, Glance, Neutron, Cinder and Octavia as the driver meets."""

# What to register in Keystone's catalog: service type to path.
ENDPOINTS = {
    "compute": "/compute/v2.1",
    "image": "/image",
    "network": "/network",
    "block-storage": "/volume/v3",
    "load-balancer": "/load-balancer",
}
