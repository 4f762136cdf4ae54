"""Modules for the services' own environment. They are copied there, and import nothing of ours."""
