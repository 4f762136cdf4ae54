"""The kinds of the cloud's errors. It gives them only as text, and only this file reads that."""

import enum
import re

from magnum_capi.errors import Code


class CloudError(enum.StrEnum):
    QUOTA = "quota"
    NO_HOST = "no-host"
    GONE = "gone"  # a flavor or an image
    LOGIN = "login"
    OTHER = "other"

    @classmethod
    def of(cls, words: str | None) -> "CloudError":
        return next((k for k, v in _PATTERNS.items() if words and re.search(v, words)), cls.OTHER)

    @property
    def code(self) -> Code | None:
        """Only Keystone itself is believed about a credential."""
        return {CloudError.QUOTA: Code.QUOTA, CloudError.NO_HOST: Code.CAPACITY}.get(self)


# The first that matches counts. A message may hold a server's name, and so a tenant's word.
_PATTERNS = {
    CloudError.QUOTA: r"(?<![-\w])[Qq]uota(?![-\w])|OverQuota|AvailableQuota|VolumeLimitExceeded"
    r"|Maximum number of \w+ (allowed|exceeded)",
    CloudError.NO_HOST: r"No valid host",
    CloudError.GONE: r"(?i)(flavor|image) \S+ could not be found|not find requested image",
    CloudError.LOGIN: r"(?i)\b40[13]\b|authenticat|unauthori[sz]ed|credential",
}
