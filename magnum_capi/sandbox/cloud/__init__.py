"""A simulated cloud: as much of Nova, Glance, Neutron, Cinder, Octavia and Swift as is met here."""

# What to register in Keystone's catalog: service type to path.
ENDPOINTS = {
    "compute": "/compute/v2.1",
    "image": "/image",
    "network": "/network",
    "block-storage": "/volume/v3",
    "load-balancer": "/load-balancer",
    "object-store": "/object-store/v1/AUTH_$(project_id)s",
}
