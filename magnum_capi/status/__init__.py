"""From typed objects to progress, health and their reasons. No I/O."""
