"""A package, so that its servers end once a worker has run its last test here."""
