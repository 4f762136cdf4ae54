"""A Magnum driver for Cluster API."""
