"""The checks of ``magnum-capi check``. Each takes the settings and yields findings."""
