"""Magnum's conductors and the driver in one process, stepped one read or write at a time.

Real: Magnum's handlers, periodic jobs and certificates, a SQLite database, and the driver from its
entry point down to its HTTP calls. In memory: the API server, Keystone and the cloud. Simulated:
the controllers, as in the sandbox. Time stands still until a test moves it.
"""
