"""magnum-capi render: every object of a finished cluster, offline."""

import argparse
import dataclasses
import json
import re
import sys
from collections.abc import Mapping, Sequence

import yaml

from magnum_capi import conf
from magnum_capi.cli import config, example, output
from magnum_capi.conf import Settings
from magnum_capi.errors import InvalidInput, Misconfigured
from magnum_capi.kinds import Object
from magnum_capi.manifests import addons, cluster, credential, finished
from magnum_capi.manifests import group as group_manifests
from magnum_capi.manifests.render import Renderer
from magnum_capi.spec import bounds, labels
from magnum_capi.spec.catalog import Credential, KeyPair
from magnum_capi.spec.cluster import resolve_create
from magnum_capi.spec.labels import reading
from magnum_capi.spec.record import CredentialRef, Record
from magnum_capi.status import outcome

MASK = "********"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    output.add_list(parser, "--labels", "K=V,...", "cluster labels, as for the OpenStack client")
    parser.add_argument(
        "--node-count", type=int, default=1, metavar="N", help="workers (default 1)"
    )
    config.add_argument(parser, unset="default: the options' defaults")
    parser.epilog = (
        "Cloud values are examples: any name resolves, and the image holds Kubernetes "
        f"{example.KUBE_VERSION} unless kube_tag says otherwise. Exit code 2 means bad input."
    )


def run(args: argparse.Namespace) -> int:
    if args.node_count < 0:
        raise InvalidInput(f"--node-count cannot be {args.node_count}. Use 0 or more.")
    try:
        settings = config.load(args.config_file)
        objects, warnings = preview(client_labels(args.labels), args.node_count, settings)
    except Misconfigured as error:
        raise InvalidInput(error.operator_text) from None
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)
    unshared = json.loads(json.dumps(objects))  # YAML would write what they share as an alias.
    yaml.safe_dump_all(unshared, sys.stdout, sort_keys=False, explicit_start=True)
    return 0


def preview(
    given: Mapping[str, str], node_count: int, settings: Settings, network_driver: str = "calico"
) -> tuple[list[Object], list[str]]:
    row, group_rows = example.rows(given, node_count)
    defaults = conf.magnum_label_defaults()
    catalog = _catalog({**dict(reading.site_defaults(settings, defaults)), **given}, settings)
    template = dataclasses.replace(example.TEMPLATE, network_driver=network_driver)
    plan = resolve_create(row, template, group_rows, catalog, settings, defaults)
    bounds.check_magnum_can_read(given)
    spec = dataclasses.replace(plan.cluster, client_ca=example.CLIENT_CA)
    renderer = Renderer(spec, settings.template_dir)
    groups = tuple(group_manifests.hashed(renderer, group) for group, _ in plan.groups)
    held = Credential("0" * 32, row.user_id, MASK, "https://keystone.example.org/v3")
    releases = addons.rendered(renderer, held.id)
    record = Record(spec, groups, CredentialRef(held.id, held.user_id), row.columns, releases)
    authorities = dict.fromkeys(("ca", "etcd", "proxy"), KeyPair(MASK, MASK))
    secrets = [credential.secret(renderer, held), *cluster.authorities(renderer, authorities)]
    masked = [{**secret, "data": dict.fromkeys(secret["data"], MASK)} for secret in secrets]
    rows = {each.uuid: each for _, each in plan.groups}
    namespace, *rest = finished.objects(record, rows, settings)
    return [namespace, *masked, *rest], outcome.notices(record, rows)


def client_labels(options: Sequence[str]) -> dict[str, str]:
    """The client splits a lone --labels that has several '=', and joins a repeated key's values."""
    if len(options) == 1 and options[0].count("=") > 1:
        options = re.split("[,;]", options[0])
    found: dict[str, str] = {}
    for option in options:
        key, equals, value = option.partition("=")
        if not equals:
            raise InvalidInput(
                f"--labels: {reading.shown(option)} is not KEY=VALUE. For a list, repeat its key."
            )
        found[key] = f"{found[key]},{value}" if key in found else value
    return found


def _catalog(raw: Mapping[str, str], settings: Settings) -> example.ExampleCatalog:
    """A cloud that has the version, the zones and the providers that the labels ask for."""
    given = reading.read(raw, settings)

    def named(kind: object) -> list[str]:
        return [text for label, text in given.given.items() if label.value is kind]

    lists = (given.get(labels.ZONES), given.get(labels.CONTROL_PLANE_ZONES))
    zones = (*named(labels.ZONE), *(zone for each in lists for zone in each or ())) or ("nova",)
    providers = ("amphora", *(name.lower() for name in named(labels.PROVIDER)))
    version, tag = example.KUBE_VERSION, given.get(labels.KUBE_TAG)
    if tag and not (tag.patch is None and version.startswith(f"{tag}.")):
        version = str(tag._replace(patch=tag.patch or 0))
    return example.ExampleCatalog(version, tuple(dict.fromkeys(zones)), None, providers)
