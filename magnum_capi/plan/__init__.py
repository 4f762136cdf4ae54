"""From a view of one cluster to a plan of typed actions. Nothing here does I/O."""
