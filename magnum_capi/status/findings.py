"""The parts of a health verdict."""

from dataclasses import dataclass, field

from magnum_capi.status.reasons import fit_health, sentence

HEALTHY, UNHEALTHY, UNKNOWN = "HEALTHY", "UNHEALTHY", "UNKNOWN"


@dataclass(frozen=True, slots=True)
class Health:
    status: str
    reasons: dict[str, str]


@dataclass(frozen=True, slots=True)
class Fault:
    subject: str
    text: str


@dataclass(slots=True)
class Findings:
    """Sentences by subject. One fault makes the cluster UNHEALTHY."""

    sentences: dict[str, list[str]] = field(default_factory=dict)
    faults: dict[str, list[str]] = field(default_factory=dict)

    def note(self, subject: str, text: str, *, fault: bool = False) -> None:
        if sentence(text) not in self.sentences.setdefault(subject, []):
            self.sentences[subject].append(sentence(text))
        if fault and sentence(text) not in self.faults.setdefault(subject, []):
            self.faults[subject].append(sentence(text))

    def fault(self, subject: str, text: str) -> None:
        self.note(subject, text, fault=True)

    def health(self) -> Health:
        reasons, faults = (
            {subject: " ".join(texts) for subject, texts in each.items()}
            for each in (self.sentences, self.faults)
        )
        return Health(UNHEALTHY if faults else HEALTHY, fit_health(reasons, faults))


def unknown(reason: str) -> Health:
    return Health(UNKNOWN, fit_health({"cluster": reason}, {}))


def group_subject(name: str) -> str:
    return f"nodegroup/{name}"
