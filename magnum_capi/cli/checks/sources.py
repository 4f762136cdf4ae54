"""Whether Flux can reach each chart source that a cluster may need."""

from collections.abc import Iterator

from magnum_capi import kinds
from magnum_capi.cli import shipped
from magnum_capi.cli.checks import options
from magnum_capi.cli.checks.finding import Finding, failure, fine
from magnum_capi.cli.commands import images
from magnum_capi.conf import Settings
from magnum_capi.engine.runtime import management
from magnum_capi.kinds import Object
from magnum_capi.spec import names, versions


def check(settings: Settings) -> Iterator[Finding]:
    needed = {
        (chart.source_namespace, chart.source)
        for minor in versions.SUPPORTED_MINORS
        for chart in images.charts(minor, options.network_drivers(), settings)
    }
    own = {obj["metadata"]["name"] for obj in shipped.objects(kinds.HELM_REPOSITORY.name)}
    for namespace, name in sorted(needed):
        title = f"HelmRepository {namespace}/{name}"
        if source := management().get(kinds.HELM_REPOSITORY, namespace, name):
            yield _state(title, source)
        elif namespace == names.SYSTEM_NAMESPACE and name in own:
            yield failure(f"{title} is missing.", f"Run kubectl apply -f {shipped.path()}.")
        else:
            yield failure(
                f"{title} is missing.",
                "Create it, or correct source_namespace, autoscaler_chart_source or addons_file.",
            )


def _state(title: str, source: Object) -> Finding:
    spec, conditions = source["spec"], source.get("status", {}).get("conditions", ())
    ready: Object = next((each for each in conditions if each["type"] == "Ready"), {})
    if spec.get("type") == "oci":
        return fine(f"{title} is a registry, which Flux first contacts for a chart.")
    if ready.get("status") == "True":
        return fine(f"{title} is ready: {ready.get('message')}")
    if spec.get("suspend"):
        return failure(f"{title} is suspended, and has no index.", "Remove its spec.suspend.")
    return failure(
        f"{title} is not ready: {ready.get('message') or 'Flux has not looked at it.'}",
        "Let Flux's source-controller reach its spec.url, or point that at a mirror.",
    )
