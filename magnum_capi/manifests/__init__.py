"""Specs to Kubernetes objects. No I/O."""
