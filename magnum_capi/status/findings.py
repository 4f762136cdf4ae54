"""The parts of a health verdict."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from magnum_capi.errors import Code, DriverError
from magnum_capi.status.reasons import decoded, fit_health, sentence

HEALTHY, UNHEALTHY, UNKNOWN = "HEALTHY", "UNHEALTHY", "UNKNOWN"
_TENANTS = {Code.REQUEST, Code.QUOTA, Code.CREDENTIAL, Code.DRAIN, Code.OPTIONAL_ADDON, Code.EXPIRY}
# In the metrics, only the owner tells these from their namesakes.
_CAUSES = {
    Code.OPTIONAL_ADDON: Code.ADDON,
    Code.EXPIRY: Code.CERTIFICATES,
    Code.REVOCATION: Code.CREDENTIAL,
}


@dataclass(frozen=True, slots=True)
class Subject:
    """A part of a cluster that can fail alone."""

    key: str  # of its entry in the health reasons
    code: Code = field(compare=False)  # of its faults, where no closer cause is known

    def __str__(self) -> str:
        return self.key


CLUSTER = Subject("cluster", Code.DISAGREEMENT)
API = Subject("api", Code.API)
INFRASTRUCTURE = Subject("infrastructure", Code.INFRASTRUCTURE)
CREDENTIAL = Subject("credential", Code.REVOCATION)
ADDONS = Subject("addons", Code.ADDON)
AUTOSCALER = Subject("autoscaler", Code.AUTOSCALER)
CERTIFICATES = Subject("certificates", Code.CERTIFICATES)
NAMESPACE = Subject("namespace", Code.NAMESPACE)
SPARES = Subject("spares", Code.SPARES)
METADATA_BLOCK = Subject("metadata-block", Code.METADATA_BLOCK)
BACKUP = Subject("backup", Code.BACKUP)
KEYS = Subject("keys", Code.KEYS)
MAINTENANCE = Subject("maintenance", Code.REQUEST)
HIBERNATION = Subject("hibernation", Code.REQUEST)
NOTICES = Subject("notices", Code.REQUEST)


def group_subject(name: str) -> Subject:
    return Subject(f"nodegroup/{name}", Code.NODES)


def addon_subject(name: str, *, optional: bool = False) -> Subject:
    """An optional one fails for want of room, or on what the tenant has installed."""
    return Subject(f"addon/{name}", Code.OPTIONAL_ADDON if optional else Code.ADDON)


@dataclass(frozen=True, slots=True)
class Fault:
    subject: Subject
    code: Code
    text: str

    @classmethod
    def of(cls, subject: Subject, error: DriverError) -> "Fault":
        """For an error in a pass, where no request or operation can be to blame."""
        vague = error.code in (Code.REQUEST, Code.OPERATION)
        return cls(subject, subject.code if vague else error.code, error.tenant_text)

    def __str__(self) -> str:
        return f"{self.subject}: {self.text}"


@dataclass(frozen=True, slots=True)
class Health:
    status: str
    reasons: dict[str, str]


@dataclass(slots=True)
class Findings:
    """Sentences by subject. One fault makes the cluster UNHEALTHY."""

    sentences: dict[Subject, list[str]] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)

    def note(
        self, subject: Subject, text: str, code: Code | None = None, *, fault: bool = False
    ) -> None:
        text = sentence(text)
        if text not in self.sentences.setdefault(subject, []):
            self.sentences[subject].append(text)
        if fault and (found := Fault(subject, code or subject.code, text)) not in self.faults:
            self.faults.append(found)

    def fault(self, subject: Subject, text: str, code: Code | None = None) -> None:
        self.note(subject, text, code, fault=True)

    def health(self) -> Health:
        reasons = {subject.key: " ".join(texts) for subject, texts in self.sentences.items()}
        faults: dict[str, dict[str, Code]] = {}
        for each in self.faults:
            faults.setdefault(each.subject.key, {})[each.text] = each.code
        return Health(UNHEALTHY if faults else HEALTHY, fit_health(reasons, faults))


def unknown(reason: str) -> Health:
    return Health(UNKNOWN, fit_health({CLUSTER.key: sentence(reason)}, {}))


def reported(reasons: Mapping[str, str]) -> Iterator[Fault]:
    """The faults of a verdict that Magnum has stored."""
    for key, entry in reasons.items():
        text, codes = decoded(entry)
        yield from (Fault(Subject(key, code), code, text) for code in codes)


@dataclass(frozen=True, slots=True, order=True)
class Trouble:
    """Whose a fault is, so that an alert can go to whoever is able to mend it."""

    owner: str
    cause: str

    @classmethod
    def of(cls, code: Code) -> "Trouble":
        return cls("tenant" if code in _TENANTS else "operator", _CAUSES.get(code, code).value)
