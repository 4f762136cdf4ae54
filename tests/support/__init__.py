"""Helpers for the tests. The fixtures in tests/functional/conftest.py hand them out."""
