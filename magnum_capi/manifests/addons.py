"""One HelmRelease for each of a cluster's add-ons."""

import dataclasses
import json
import re
from typing import Any

from magnum_capi.addons.declaration import mirrored, nearest
from magnum_capi.addons.table import declaration_of
from magnum_capi.kinds import Object
from magnum_capi.manifests.render import Renderer, annotated
from magnum_capi.objects.raw import dig
from magnum_capi.spec import annotations, names, versions
from magnum_capi.spec.addons import merged
from magnum_capi.spec.model import Addon, HostSpec, StorageSpec
from magnum_capi.spec.record import Manifest, Releases

COMPONENT = "addon"

# Never with the ending of a hashed name, so the two kinds of name cannot meet.
_USABLE_TYPE_NAME = re.compile(r"(?!(.*-)?[0-9a-f]{12}$)[a-z0-9]([-a-z0-9]{0,54}[a-z0-9])?")
# Helm deletes "<no value>" from what it renders, and YAML refuses or folds the others.
_UNSAFE_IN_CHART = re.compile("[<\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def releases(renderer: Renderer, credential_id: str) -> list[Object]:
    return [_release(renderer, addon, credential_id) for addon in renderer.cluster.addons]


def _release(renderer: Renderer, addon: Addon, credential_id: str) -> Object:
    own, given = _own_values(renderer, addon, credential_id), json.loads(addon.operator_values)
    declared = declaration_of(addon.name, addon.awaited)
    key, rewritten = (declared.secret_values, declared.rewritten) if declared else (None, ())
    obj = renderer.object(
        "helm-release",
        addon.name,
        component=COMPONENT,
        release=addon.name,
        chart=addon.chart,
        version=addon.version,
        source=addon.source,
        source_namespace=addon.source_namespace,
        workload_namespace=addon.namespace,
        drift_ignored=[{"paths": [each.path], "target": dict(each.target)} for each in rewritten],
        optional=not addon.awaited,
        values_from=[{"kind": "Secret", "name": names.CLOUD_SECRET, "valuesKey": key}]
        if key
        else [],
        values=merged(own, given),
    )
    keys = _overridden(own, given)
    return annotated(obj, {annotations.OVERRIDDEN: json.dumps(keys)}) if keys else obj


def as_it_runs(renderer: Renderer, live: Object) -> Addon:
    """With the operator's values: those that the driver does not set, and those noted as theirs."""
    name, spec, chart = live["metadata"]["name"], live["spec"], live["spec"]["chart"]["spec"]
    source = chart["sourceRef"]
    addon = next((each for each in renderer.cluster.addons if each.name == name), None) or Addon(
        name, chart["chart"], "", source["name"], source["namespace"], spec["targetNamespace"]
    )
    noted = json.loads(live["metadata"].get("annotations", {}).get(annotations.OVERRIDDEN, "{}"))
    theirs = merged(json.loads(addon.operator_values), noted)
    values = _operators(spec.get("values", {}), _own_values(renderer, addon, ""), theirs)
    return dataclasses.replace(
        addon, version=chart["version"], operator_values=json.dumps(values, sort_keys=True)
    )


def _overridden(own: Any, given: Any) -> Any:
    """The keys at which the operator's values replace the driver's, each with True."""
    if not (isinstance(own, dict) and isinstance(given, dict)):
        return True
    return {k: found for k in given if k in own and (found := _overridden(own[k], given[k]))}


def _operators(live: Object, own: Object, theirs: Any) -> Object:
    found = {}
    for key, value in live.items():
        if isinstance(value, dict) and isinstance(own.get(key), dict):
            if inner := _operators(value, own[key], dig(theirs, key)):
                found[key] = inner
        elif key not in (*own, annotations.BUNDLE_AT) or (
            isinstance(theirs, dict) and key in theirs
        ):
            found[key] = value
    return found


def frozen(obj: Object) -> Manifest:
    """A release, rendered or running, as the record keeps it."""
    metadata = obj["metadata"]
    own = (annotations.DIGEST, annotations.ASKED_AT)
    noted = {k: v for k, v in metadata.get("annotations", {}).items() if k not in own}
    kept = {key: metadata[key] for key in ("name", "namespace", "labels")}
    body = {key: obj[key] for key in ("apiVersion", "kind", "spec")}
    body["metadata"] = kept | ({"annotations": noted} if noted else {})
    return Manifest(metadata["name"], json.dumps(body, separators=(",", ":")))


def rendered(renderer: Renderer, credential_id: str) -> Releases:
    return Releases(tuple(map(frozen, releases(renderer, credential_id))))


def thawed(stored: Releases, credential_id: str, bundle_at: int = 0) -> list[Object]:
    """The releases as they were delivered. Only what restarts the credential's readers follows."""
    noted = {annotations.ASKED_AT: str(stored.asked_at)}

    def follow(mapping: Object) -> Object:
        if annotations.CREDENTIAL_ID in mapping:
            mapping[annotations.CREDENTIAL_ID] = credential_id
            mapping |= {annotations.BUNDLE_AT: str(bundle_at)} if bundle_at else {}
        return mapping

    return [annotated(json.loads(m.text, object_hook=follow), noted) for m in stored.manifests]


def target(manifest: Manifest) -> dict[str, Any]:
    """What Flux knows a release by. For a change, it uninstalls the release and installs anew."""
    spec = json.loads(manifest.text)["spec"]
    chart = spec.get("chart", {}).get("spec", {}).get("chart") or ""
    fields = ("releaseName", "targetNamespace", "storageNamespace", "kubeConfig", "chartRef")
    return {"chart": chart.rpartition("/")[2], **{name: spec.get(name) for name in fields}}


def storage_class_name(volume_type: str | None, prefix: str = "cinder") -> str:
    """Depends on this type alone, so a class keeps its name as other types come and go."""
    if volume_type is None:
        return prefix
    if _USABLE_TYPE_NAME.fullmatch(volume_type):
        return f"{prefix}-{volume_type}"
    slug = re.sub(r"[^a-z0-9]+", "-", volume_type.lower())[:40].strip("-")
    return "-".join(part for part in (prefix, slug, names.digest(volume_type)) if part)


def _own_values(renderer: Renderer, addon: Addon, credential_id: str) -> Any:
    if not (declared := declaration_of(addon.name, addon.awaited)):
        return {}
    host, storage = renderer.cluster.host, renderer.cluster.storage
    minor, mirror = versions.minor(renderer.cluster.version), host.image_registry
    open_ports = {rule.port for rule in renderer.cluster.network.firewall if rule.protocol == "tcp"}
    all_open = any(rule.protocol is None for rule in renderer.cluster.network.firewall)
    return renderer.data(
        f"addons/{addon.name}",
        namespace=addon.namespace,
        pods=renderer.data("addons/pods"),
        images={
            repository.rpartition("/")[2]: mirrored(f"{repository}:{nearest(tags, minor)}", mirror)
            for repository, tags in declared.images.items()
        },
        # A cluster's firewall is set at its creation.
        ports_open=all_open or open_ports.issuperset(declared.ports),
        class_name=storage_class_name,
        mirror=mirror,
        # A rotation changes this, and so restarts the pods that read the credential.
        pod_annotations={annotations.CREDENTIAL_ID: credential_id},
        proxy_environment=_proxy_environment(host),
        storage_classes=_storage_classes(renderer, storage) if storage else "",
    )


def _proxy_environment(host: HostSpec) -> list[dict[str, str]]:
    """Also as apt and curl read it: under lower-case names, and with a scheme."""
    found = []
    for name, value in host.proxy_environment:
        text = value if name == "NO_PROXY" or "://" in value else f"http://{value}"
        # The kubelet expands $(NAME) in a value, and reads $$ as $.
        found += [{"name": each, "value": text.replace("$", "$$")} for each in (name, name.lower())]
    return found


def _storage_classes(renderer: Renderer, storage: StorageSpec) -> str:
    """YAML documents, which the chart emits as they are. With no default type, Cinder picks."""
    classes = [
        renderer.data(
            "addons/storage-class",
            name=storage_class_name(volume_type),
            volume_type=volume_type,
            storage=storage,
        )
        for volume_type in dict.fromkeys((storage.default_type, *storage.volume_types))
    ]
    text = "".join(f"---\n{json.dumps(each, ensure_ascii=False)}\n" for each in classes)
    return _UNSAFE_IN_CHART.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
