"""Real services and labelled simulators, for the demo and the tests."""
