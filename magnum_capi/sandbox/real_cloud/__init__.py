"""OpenStack's own services on their fake back ends, in place of the simulated cloud."""
