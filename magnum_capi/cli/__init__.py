"""The magnum-capi command."""
