"""Labels, fields and config to frozen, typed specs. No I/O."""
