"""Servers that really boot: a QEMU guest for each Machine."""
