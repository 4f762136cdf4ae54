"""The driver's options, and those of Magnum that it relies on."""

import re
from collections.abc import Iterator, Mapping, Sequence
from importlib import resources
from pathlib import Path

from oslo_config import cfg

from magnum_capi import conf, kinds
from magnum_capi.addons.table import SWITCHES
from magnum_capi.cli.checks.finding import Finding, failure, fine, warning
from magnum_capi.cli.commands import render
from magnum_capi.cloud import credentials
from magnum_capi.conf import Settings
from magnum_capi.errors import InvalidInput, Misconfigured
from magnum_capi.kinds import Kind
from magnum_capi.spec import addons, endpoint, labels
from magnum_capi.spec.causes import nearest

MEND = "Correct it in Magnum's config on every host, and restart Magnum."
# Labels under which a cluster needs as many of the templates and options as it can.
_EVERYTHING = {
    labels.SPARES.name: "1",
    labels.AUTO_SCALING.name: "true",
    labels.PRIORITY.name: "1",
    labels.AUDIT_LOG.name: "true",
    labels.CINDER_CSI.name: "true",
}


def check(settings: Settings, files: Sequence[str]) -> Iterator[Finding]:
    findings = [
        *_unknown_options(files),
        *_values(settings),
        *_template_dir(settings.template_dir),
        *_example_clusters(settings),
        *_polling(),
    ]
    yield from dict.fromkeys(findings) or [fine(f"{', '.join(files)}: an example cluster renders.")]


def network_drivers() -> list[str]:
    """Those that Magnum lets a template have."""
    allowed = conf.CONF.cluster_template.kubernetes_allowed_network_drivers
    return [name for name in addons.NETWORK_DRIVERS if name in allowed or "all" in allowed]


def pool_provider(settings: Settings) -> Kind | None:
    """The kind that machine_pool_template gives, if there is one and it renders."""
    if not settings.machine_pool_template:
        return None
    try:
        objects, _ = render.preview({labels.MACHINE_POOL.name: "true"}, 1, settings)
    except (InvalidInput, Misconfigured):
        return None
    [pool] = [obj for obj in objects if Kind.of(obj) == kinds.MACHINE_POOL]
    name = pool["spec"]["template"]["spec"]["infrastructureRef"]["kind"]
    return next(Kind.of(obj) for obj in objects if obj["kind"] == name)


def _unknown_options(files: Sequence[str]) -> Iterator[Finding]:
    """oslo.config passes over them in silence."""
    known = [option.dest for option in conf.OPTIONS]
    for path in files:
        sections: dict[str, dict[str, list[str]]] = {}
        cfg.ConfigParser(path, sections).parse()
        for section, values in sections.items():
            if section.lower() == conf.GROUP:
                yield from (_unknown(name, known) for name in values if name not in known)
            elif section.lower().replace("-", "_") == conf.GROUP:
                yield warning(f"Section [{section}] is ignored.", f"Name it [{conf.GROUP}].")


def _unknown(name: str, known: Sequence[str]) -> Finding:
    cure = f"Did you mean {near}?" if (near := nearest(name, known)) else "Remove it."
    return warning(f"[{conf.GROUP}] {name} is not an option, and is ignored.", cure)


def _values(settings: Settings) -> Iterator[Finding]:
    try:
        credentials.ca_bundle()
    except Misconfigured as error:
        yield failure(error.operator_text, "Name a PEM file that Magnum's user may read.")
    if not {role.lower() for role in settings.credential_roles} - {"admin", "reader"}:
        yield failure(
            f"[{conf.GROUP}] credential_roles has no role that a cluster may hold.",
            "List the role that lets a project's members make servers, such as member.",
        )
    try:
        endpoint.egress_cidrs(settings)
    except Misconfigured as error:
        yield failure(error.operator_text, "List IPv4 networks, such as 192.0.2.0/24.")
    if not re.fullmatch(r"[a-z_][-\w.]{0,31}", settings.ssh_user or "", re.A):
        yield failure(f"[{conf.GROUP}] ssh_user: {settings.ssh_user!r} can name no account.", MEND)
    if settings.management_cluster and settings.autoscaler_delivery == "helm_release":
        yield warning(
            f"[{conf.GROUP}] management_cluster is set, and has no effect.",
            "Remove it, or set autoscaler_delivery = resource_set.",
        )


def _template_dir(folder: str | None) -> Iterator[Finding]:
    if not folder:
        return
    if not Path(folder).is_dir():
        yield failure(f"[{conf.GROUP}] template_dir: {folder} is not a folder.", MEND)
        return
    own = Path(str(resources.files("magnum_capi.templates")))
    for path in sorted(Path(folder).rglob("*")):
        name = path.relative_to(folder)
        hidden = any(part.startswith(".") for part in name.parts)
        if path.is_file() and not hidden and not (own / name).is_file():
            yield warning(
                f"[{conf.GROUP}] template_dir: {name} replaces no template.",
                f"Give it the name of a file in {own}, unless another template includes it.",
            )


def _example_clusters(settings: Settings) -> Iterator[Finding]:
    """Most options are parsed only when a cluster needs them, so plan some and render them."""
    cases: list[tuple[Mapping[str, str], str]] = [
        (given, driver) for driver in network_drivers() for given in ({}, _EVERYTHING)
    ]
    if not cases:
        yield failure(
            "[cluster_template] kubernetes_allowed_network_drivers allows none of this driver's.",
            f"List any of {', '.join(addons.NETWORK_DRIVERS)}.",
        )
    elif settings.machine_pool_template:
        cases.append(({**_EVERYTHING, labels.MACHINE_POOL.name: "true"}, cases[0][1]))
    cases += [({s.label: s.word or "true"}, cni) for s in SWITCHES for _, cni in cases[:1]]
    for given, driver in cases:
        try:
            render.preview(given, 1, settings, driver)
        except Misconfigured as error:
            yield failure(error.operator_text, MEND)
        except InvalidInput as error:
            if not given:
                yield warning(
                    f"A cluster with no labels of its own may be refused: {error.operator_text}",
                    f"Change [{conf.GROUP}] default_labels, or the limit that it runs into.",
                )


def _polling() -> Iterator[Finding]:
    if not conf.CONF.periodic_enable:
        yield failure(
            "[DEFAULT] periodic_enable is off, so no operation would ever complete.",
            "Turn it on for at least one conductor.",
        )
    if conf.CONF.kubernetes.health_polling_interval < 0:
        yield failure(
            "[kubernetes] health_polling_interval is negative, so Magnum would never learn the "
            "autoscaler's node counts, and no drift would be repaired.",
            "Remove the option, or set it to a number of seconds.",
        )
