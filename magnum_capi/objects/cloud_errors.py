"""The kinds of the cloud's errors. It gives them only as text, and only this file reads that."""

import enum
import re

from magnum_capi.errors import Code


class CloudError(enum.Enum):
    """The first that matches counts. A message may hold a server's name, and so a tenant's word."""

    QUOTA = (
        r"(?<![-\w])[Qq]uota(?![-\w])|OverQuota|AvailableQuota|VolumeLimitExceeded"
        r"|Maximum number of \w+ (allowed|exceeded)"
    )
    NO_HOST = r"No valid host"
    GONE = r"(?i)(flavor|image) \S+ could not be found|not find requested image"
    LOGIN = r"(?i)\b40[13]\b|authenticat|unauthori[sz]ed|credential"
    OTHER = ""

    @classmethod
    def of(cls, words: str | None) -> "CloudError":
        return next(each for each in cls if re.search(each.value, words)) if words else cls.OTHER

    @property
    def code(self) -> Code | None:
        """Only Keystone itself is believed about a credential."""
        return {CloudError.QUOTA: Code.QUOTA, CloudError.NO_HOST: Code.CAPACITY}.get(self)
