"""Whether Magnum finds this driver, and whether another one competes for its clusters."""

import contextlib
from collections.abc import Iterator
from importlib import metadata

from magnum_capi import conf
from magnum_capi.cli.checks.finding import Finding, failure, fine, warning
from magnum_capi.conf import Settings
from magnum_capi.driver import ENTRY_POINT, OWN_DISTRO, Driver
from magnum_capi.errors import DriverError
from magnum_capi.fleet import inventory

_TEMPLATES_NAMED = 5


def check(settings: Settings) -> Iterator[Finding]:
    installed = {each.name: each for each in metadata.entry_points(group="magnum.drivers")}
    disabled = conf.CONF.drivers.disabled_drivers
    own = _distros(Driver())
    if ENTRY_POINT not in installed:
        yield failure(
            f"Magnum cannot see the entry point {ENTRY_POINT}.",
            "Install magnum-capi with pip, into Magnum's own Python environment.",
        )
    elif ENTRY_POINT in disabled:
        yield failure(f"{ENTRY_POINT} is disabled.", "Take it out of [drivers] disabled_drivers.")
    elif not own:
        yield failure("This driver serves no os_distro.", f"Remove [{conf.GROUP}] os_distros.")
    else:
        yield fine(f"{ENTRY_POINT} serves os_distro {', '.join(sorted(own))}.")
    served = set(own)
    for name in sorted(installed.keys() - {ENTRY_POINT, *disabled}):
        try:
            theirs = _distros(installed[name].load()())
        except Exception as error:  # It is another project's code.
            yield failure(
                f"Driver {name} does not load, which stops Magnum from using any: {error!r}",
                "Mend or uninstall it, or add it to [drivers] disabled_drivers.",
            )
            continue
        served |= theirs
        if shared := ", ".join(sorted(own & theirs)):
            yield failure(
                f"Driver {name} also serves os_distro {shared}. Magnum picks either of the two "
                "where a template names none, for existing clusters too.",
                f"Take {shared} out of [{conf.GROUP}] os_distros.",
            )
        else:
            yield fine(f"Driver {name} is installed too, and shares no os_distro.")
    with contextlib.suppress(DriverError):  # The database has a check of its own.
        yield from _stranded_templates(served)


def _distros(driver: Driver) -> set[str]:
    return {
        each["os"]
        for each in driver.provides
        if (each["server_type"], each["coe"]) == ("vm", "kubernetes")
    }


def _stranded_templates(served: set[str]) -> Iterator[Finding]:
    """Cluster create goes by os_distro, whichever driver the template names."""
    stranded = [
        f"{template.uuid} ({template.cluster_distro})"
        for template in inventory.templates()
        if template.driver == ENTRY_POINT and template.cluster_distro not in served
    ]
    if stranded:
        yield warning(
            f"Magnum refuses new clusters from {len(stranded)} templates that name this driver, "
            f"since no driver serves their os_distro: {', '.join(stranded[:_TEMPLATES_NAMED])}.",
            f"Add it to [{conf.GROUP}] os_distros, or make them anew from an image with "
            f"os_distro={OWN_DISTRO}.",
        )
