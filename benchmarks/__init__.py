"""What the driver costs a conductor, beside two other drivers: ``tox -e bench``."""
