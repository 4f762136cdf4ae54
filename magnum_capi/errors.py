"""Errors with a code, one text for the tenant and one for the operator."""

import enum


class Code(enum.StrEnum):
    """The kind of a fault or a failure. Decisions read this, and never the sentence."""

    REQUEST = "request"
    QUOTA = "quota"
    CREDENTIAL = "credential"
    DRAIN = "drain"
    OPTIONAL_ADDON = "optional-addon"
    EXPIRY = "expiry"  # of certificates that cannot be renewed

    OPERATION = "operation"
    CAPACITY = "capacity"
    DISAGREEMENT = "disagreement"
    NODES = "nodes"
    API = "api"
    INFRASTRUCTURE = "infrastructure"
    ADDON = "addon"
    AUTOSCALER = "autoscaler"
    CERTIFICATES = "certificates"
    REVOCATION = "revocation"
    NAMESPACE = "namespace"
    SPARES = "spares"
    METADATA_BLOCK = "metadata-block"
    BACKUP = "backup"
    KEYS = "keys"


class DriverError(Exception):
    """Magnum copies ``str(error)`` into ``status_reason``, so that is the tenant's text."""

    code = Code.OPERATION

    def __init__(self, tenant_text: str, operator_text: str = "", code: Code | None = None) -> None:
        super().__init__(tenant_text)
        self.tenant_text = tenant_text
        self.operator_text = operator_text or tenant_text
        self.code = code or self.code


class InvalidInput(DriverError):
    """A label, field or request that cannot be honoured. The text names it and the cure."""

    code = Code.REQUEST


class Misconfigured(DriverError):
    """Only the operator can mend this: a bad option, a missing CRD or permission."""


class Unavailable(DriverError):
    """A service is down, slow or throttling. Trying again later may work."""


class Conflict(DriverError):
    """What was read has changed, appeared or gone since. Read again."""


class CredentialRejected(DriverError):
    """Keystone no longer accepts the cluster's application credential."""

    code = Code.CREDENTIAL


class NewerRecord(DriverError):
    """A later release of the driver wrote the cluster's record."""


class DamagedRecord(DriverError):
    """The cluster's record is not what any release of the driver writes."""

    code = Code.DISAGREEMENT
