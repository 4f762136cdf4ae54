"""Looks at many clusters, and takes a change through them."""
