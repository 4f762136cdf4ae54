"""Observes a cluster, has it planned, and applies the plan, until nothing is left to do."""
