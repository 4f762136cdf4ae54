"""Fills in a template. Every value is JSON-encoded, so text can never become structure."""

import functools
import json
import os
import pickle
import re
from collections.abc import Mapping
from importlib import resources
from typing import Any

import jinja2
import yaml

from magnum_capi.conf import misconfigured
from magnum_capi.kinds import Object
from magnum_capi.spec import annotations, names
from magnum_capi.spec.model import ClusterIdentity, ClusterSpec, GroupSpec

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_JSON = json.JSONEncoder(ensure_ascii=False)
# JSON leaves these as they are, and YAML would refuse them or take them for line breaks.
_NOT_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
# An empty Helm value means something: it overrides the chart's default.
_VERBATIM = "values"
# What each pass renders is shorter. Longer texts, such as a record, seldom come twice.
_LONGEST_KEPT = 4096
_WITHOUT_SPEC = {
    "authority-secret",
    "autoscaler-role",
    "cloud-secret",
    "config-map",
    "namespace",
    "role-binding",
    "service-account",
}


class BareRenderer:
    """Renders what needs no record. ``template_dir`` overrides single templates."""

    def __init__(self, cluster: ClusterIdentity, template_dir: str | None = None) -> None:
        self.cluster = cluster
        self.names = cluster.names
        self._environment = _environment(template_dir)

    def data(self, template: str, /, **values: Any) -> Any:
        """The parsed YAML of ``<template>.yaml.j2``, as it is."""
        return self._parsed(self._environment, "template_dir", f"{template}.yaml.j2", values)

    def mapping(self, template: str, /, *keys: str, **values: Any) -> Any:
        """The same for a template that must give these keys."""
        body = self.data(template, **values)
        if not isinstance(body, dict) or not all(body.get(key) for key in keys):
            raise misconfigured(
                f"template_dir: {template}.yaml.j2 must give a mapping with {', '.join(keys)}."
            )
        return body

    def operator_file(self, option: str, path: str, /, **values: Any) -> Any:
        """The same for the template whose path an option gives."""
        folder, file = os.path.split(os.path.abspath(path))
        return self._parsed(_environment(folder), option, file, values)

    def text(self, file: str) -> str:
        """A file that lies among the templates, as it is."""
        assert self._environment.loader
        return self._environment.loader.get_source(self._environment, file)[0]

    def object(
        self,
        template: str,
        name: str,
        /,
        *,
        component: str | None = None,
        group: GroupSpec | None = None,
        **values: Any,
    ) -> Object:
        """One object with its name, namespace and labels, and without unset values."""
        keys = ("apiVersion", "kind", *(() if template in _WITHOUT_SPEC else ("spec",)))
        body = self.mapping(template, *keys, group=group, **values)
        return self.placed(body, name, component=component, group=group)

    def placed(
        self, body: Any, name: str, *, component: str | None = None, group: GroupSpec | None = None
    ) -> Object:
        """The same for an object that has been rendered already."""
        obj: Object = without_unset(body)
        metadata = obj.pop("metadata", {})
        labels = {**metadata.get("labels", {}), **self.labels(group)}
        if component:
            labels[names.COMPONENT_LABEL] = component
        namespace = self.names.namespace_of(name)
        metadata = {"name": name, "namespace": namespace, **metadata, "labels": labels}
        if obj["kind"] == "Namespace":
            del metadata["namespace"]
        return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": metadata, **obj}

    def labels(self, group: GroupSpec | None = None) -> dict[str, str]:
        labels = {
            names.CLUSTER_UUID_LABEL: self.cluster.uuid,
            names.CLUSTER_NAME_LABEL: self.names.cluster,
        }
        return {**labels, names.GROUP_UUID_LABEL: group.uuid} if group else labels

    def _parsed(
        self, environment: jinja2.Environment, option: str, file: str, values: Mapping[str, Any]
    ) -> Any:
        try:
            template = environment.get_template(file)
            text = template.render(cluster=self.cluster, names=self.names, **values)
            kept = "secret" not in file and len(text) <= _LONGEST_KEPT
            return pickle.loads(_loaded(text)) if kept else yaml.load(text, _LOADER)
        # A TypeError comes of a value that JSON cannot hold.
        except (jinja2.TemplateError, yaml.YAMLError, OSError, UnicodeError, TypeError) as error:
            # YAML's own message quotes the rendered text, which may hold a secret.
            detail = getattr(error, "problem", None) or error
            raise misconfigured(f"{option}: {file} cannot be rendered: {detail}") from None


class Renderer(BareRenderer):
    """Renders the objects of one cluster."""

    cluster: ClusterSpec

    def delivered(
        self, name: str, component: str, data: Object, selector: Object | None = None
    ) -> list[Object]:
        """A payload, and the resource set that applies it. By default that is to this cluster."""
        selector = selector or {names.CLUSTER_UUID_LABEL: self.cluster.uuid}
        name = self.names.own(name)
        return [
            self.object("config-map", name, component=component, data=data),
            self.object("resource-set", name, component=component, selector=selector, payload=name),
        ]


def annotated(obj: Object, extra: Mapping[str, str | None]) -> Object:
    merged = {**obj["metadata"].get("annotations", {}), **extra}
    return {**obj, "metadata": {**obj["metadata"], "annotations": merged}}


def movable(obj: Object) -> Object:
    """An owner would do too, but would take the object along when the Cluster is deleted."""
    labels = {**obj["metadata"]["labels"], names.MOVE_LABEL: ""}
    return {**obj, "metadata": {**obj["metadata"], "labels": labels}}


def stamped(obj: Object) -> Object:
    """The object with a hash of itself, by which a poll sees that it is out of date."""
    return annotated(obj, {annotations.DIGEST: names.digest(obj)})


def without_unset(data: Any) -> Any:
    """Drops nulls and empty collections from mappings, since Cluster API refuses them."""
    if isinstance(data, list):
        return [without_unset(item) for item in data]
    if not isinstance(data, dict):
        return data
    pruned = {k: v if k == _VERBATIM else without_unset(v) for k, v in data.items()}
    return {key: value for key, value in pruned.items() if value not in (None, [], {})}


@functools.lru_cache(maxsize=2048)
def _loaded(text: str) -> bytes:
    """Each pass of a cluster renders the same texts, and unpickling is far faster than parsing."""
    return pickle.dumps(yaml.load(text, _LOADER))


def _encode(value: Any) -> str:
    if isinstance(value, jinja2.Undefined):
        return str(value)  # raises, and names what is undefined
    text = _JSON.encode(value).encode(errors="replace").decode()
    return _NOT_YAML.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


@functools.cache
def _environment(template_dir: str | None) -> jinja2.Environment:
    folders = [template_dir, str(resources.files("magnum_capi.templates"))]
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader([folder for folder in folders if folder]),
        undefined=jinja2.StrictUndefined,
        finalize=_encode,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
