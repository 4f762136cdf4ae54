"""Whether a tenant could make a cluster from each of the driver's public templates."""

import dataclasses
from collections.abc import Iterator

from magnum_capi import conf, rows
from magnum_capi.cli import example
from magnum_capi.cli.checks.finding import Finding, failure, fine
from magnum_capi.cloud.catalog import CloudCatalog
from magnum_capi.cloud.logins import MagnumLogin
from magnum_capi.conf import Settings
from magnum_capi.errors import DriverError, InvalidInput
from magnum_capi.fleet import inventory
from magnum_capi.manifests import user_data
from magnum_capi.manifests.render import Renderer
from magnum_capi.spec import bounds
from magnum_capi.spec.catalog import Catalog
from magnum_capi.spec.cluster import resolve_create
from magnum_capi.spec.fields import TemplateRow
from magnum_capi.spec.labels.reading import shown


def check(settings: Settings) -> Iterator[Finding]:
    catalog = CloudCatalog(MagnumLogin())
    try:
        offered = [each for each in inventory.own_templates() if each.public and not each.hidden]
        catalog.has_volumes()
    except DriverError:
        return  # The database and Keystone have checks of their own.
    for each in offered:
        title = f"Template {shown(each.name or each.uuid)}"
        try:
            notices = _try(rows.template(each.uuid), each.master_lb_enabled, catalog, settings)
        except InvalidInput as error:
            # On Magnum 23, hiding it would break the clusters that it has.
            cure = "Publish a corrected template, and delete this one once no cluster uses it."
            yield failure(f"{title} gives no cluster. {error.operator_text}", cure)
        else:
            yield fine(" ".join([f"{title} can be used.", *notices]))


def _try(
    template: TemplateRow, load_balancer: bool, catalog: Catalog, settings: Settings
) -> tuple[str, ...]:
    """As ``openstack coe cluster create`` with no option but a flavor that the template lacks."""
    row, groups = example.rows(template.labels, 1, template)
    row = dataclasses.replace(row, master_lb_enabled=bool(load_balancer))
    flavored = [group for group in groups if group.flavor_id]
    planned = resolve_create(
        row, template, flavored, catalog, settings, conf.magnum_label_defaults()
    )
    cluster = dataclasses.replace(planned.cluster, client_ca=example.CLIENT_CA)
    renderer = Renderer(cluster, settings.template_dir)
    for group, _ in planned.groups:
        user_data.check(renderer, group, conf.authority_key_bits())
    bounds.check_magnum_can_read(template.labels)
    return tuple(each.text for each in planned.cluster.notices)
