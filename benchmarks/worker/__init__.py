"""Runs in each driver's own environment, so it may rely on Magnum alone."""
