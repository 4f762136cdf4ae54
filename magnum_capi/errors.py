"""Errors with one text for the tenant and one for the operator."""


class DriverError(Exception):
    """Magnum copies ``str(error)`` into ``status_reason``, so that is the tenant's text."""

    def __init__(self, tenant_text: str, operator_text: str = "") -> None:
        super().__init__(tenant_text)
        self.tenant_text = tenant_text
        self.operator_text = operator_text or tenant_text


class InvalidInput(DriverError):
    """A label, field or request that cannot be honoured. The text names it and the cure."""


class Misconfigured(DriverError):
    """Only the operator can mend this: a bad option, a missing CRD or permission."""


class Unavailable(DriverError):
    """A service is down, slow or throttling. Trying again later may work."""


class Conflict(DriverError):
    """What was read has changed, appeared or gone since. Read again."""


class CredentialRejected(DriverError):
    """Keystone no longer accepts the cluster's application credential."""


class NewerRecord(DriverError):
    """A later release of the driver wrote the cluster's record."""


class DamagedRecord(DriverError):
    """The cluster's record is not what any release of the driver writes."""
