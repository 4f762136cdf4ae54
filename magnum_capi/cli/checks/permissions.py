"""Whether the driver holds what the RBAC files in etc/ grant. The API server is the judge."""

from collections.abc import Iterator
from typing import NamedTuple

from magnum_capi import conf
from magnum_capi.cli import shipped
from magnum_capi.cli.checks import options
from magnum_capi.cli.checks.finding import Finding, failure, fine, warning
from magnum_capi.conf import Settings
from magnum_capi.engine.runtime import management
from magnum_capi.kinds import Kind

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


class Right(NamedTuple):
    verb: str
    group: str
    resource: str
    name: str = ""

    @property
    def subject(self) -> str:
        return f"{self.resource}.{self.group}".rstrip(".")


def check(settings: Settings) -> Iterator[Finding]:
    provider = options.pool_provider(settings)
    for file in shipped.needed(settings):
        rights = list(_granted_by(file, provider))
        lacking: dict[str, dict[str, None]] = {}
        for right in rights:
            if not _holds(right):
                lacking.setdefault(right.subject, {})[right.verb] = None
        if lacking:
            listed = "; ".join(f"{', '.join(verbs)} {what}" for what, verbs in lacking.items())
            edit = ", with your provider's pool in its last rule" if "pools" in file else ""
            yield failure(
                f"The driver may not {listed}.",
                f"Run kubectl apply -f {shipped.path(file)}{edit}. [{conf.GROUP}] kubeconfig must "
                "log in as the ServiceAccount magnum-capi.",
            )
        else:
            yield fine(f"The driver holds all {len(rights)} rights of {file}.")
    if _holds(Right("*", "*", "*")):
        yield warning(
            "The driver is an admin of the management cluster, which it need not be.",
            f"Give [{conf.GROUP}] kubeconfig a token of the ServiceAccount magnum-capi.",
        )


def _granted_by(file: str, provider: Kind | None) -> Iterator[Right]:
    rules = [rule for role in shipped.objects("ClusterRole", file=file) for rule in role["rules"]]
    for rule in rules:
        targets = [(group, each) for group in rule["apiGroups"] for each in rule["resources"]]
        if shipped.POOL_PLACEHOLDER in rule["resources"]:
            targets = [(provider.group, provider.plural)] if provider else []
        for group, resource in targets:
            for name in rule.get("resourceNames", [""]):
                yield from (Right(verb, group, resource, name) for verb in rule["verbs"])


def _holds(right: Right) -> bool:
    """In every namespace. A review is a POST, but a question: the server stores nothing."""
    resource, _, subresource = right.resource.partition("/")
    asked = {**right._asdict(), "resource": resource, "subresource": subresource}
    review = management().request("POST", _REVIEWS, {"spec": {"resourceAttributes": asked}})
    return bool(review and review["status"]["allowed"])
