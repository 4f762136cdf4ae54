"""A simulated cloud: as much of Nova, Glance, Neutron, Cinder and Octavia as the driver meets."""
