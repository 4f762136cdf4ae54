"""The sandbox's own error. The command line imports it even where the extra is not installed."""

from magnum_capi.errors import DriverError


class SandboxError(DriverError):
    """A part of the sandbox cannot start or stop."""
