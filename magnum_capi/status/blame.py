"""Whose trouble a fault is, so that an alert can go to whoever is able to mend it."""

from dataclasses import dataclass

from magnum_capi.errors import Code

_TENANTS = {Code.REQUEST, Code.QUOTA, Code.CREDENTIAL, Code.DRAIN, Code.OPTIONAL_ADDON, Code.EXPIRY}
# In the metrics, only the owner tells these from their namesakes.
_CAUSES = {
    Code.OPTIONAL_ADDON: Code.ADDON,
    Code.EXPIRY: Code.CERTIFICATES,
    Code.REVOCATION: Code.CREDENTIAL,
}


@dataclass(frozen=True, slots=True, order=True)
class Trouble:
    owner: str
    cause: str

    @classmethod
    def of(cls, code: Code) -> "Trouble":
        return cls("tenant" if code in _TENANTS else "operator", _CAUSES.get(code, code).value)
