"""Simulators of the controllers of Cluster API, CAPO, Flux and the autoscaler.

``simulator`` runs them, and ``knobs`` says how to make things go wrong.
"""
