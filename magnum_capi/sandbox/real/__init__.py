"""Runs upstream's own controllers, which the user supplies, in place of their simulators."""
