"""Observed objects to a named state and a reason. No I/O."""
