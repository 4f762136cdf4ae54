"""State to action, one file per concern."""
