"""Marks for the tests that only some releases of Magnum can run."""

import pytest
from magnum import objects

needs_node_labels = pytest.mark.skipif(
    "node_labels" not in objects.NodeGroup.fields, reason="needs Magnum 23"
)
