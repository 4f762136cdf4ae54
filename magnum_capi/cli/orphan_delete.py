"""magnum-capi orphans --delete: prints what each orphan has, and with --yes deletes it."""

import sys
import time
from collections.abc import Mapping, Sequence

from magnum.common.context import make_admin_context

from magnum_capi import conf
from magnum_capi.cli import output
from magnum_capi.cloud import credential_search
from magnum_capi.errors import DriverError, InvalidInput
from magnum_capi.operations import operator
from magnum_capi.plan.view import Orphan
from magnum_capi.text import printable

INTERVAL = 2


def run(
    found: Sequence[Orphan], credentials: Sequence[credential_search.Found], yes: bool, table: bool
) -> int:
    """One orphan that fails holds up no other."""
    plans, errors = {}, {}
    for orphan in found:
        held = (f"credential {c.id} {c.name}" for c in credentials if c.cluster_uuid == orphan.uuid)
        try:
            plans[orphan] = [*operator.describe_orphan(orphan), *held]
        except DriverError as error:
            errors[orphan] = error.operator_text
    if table:
        _print(plans, yes)
    if yes:
        errors |= _delete(list(plans), table)
    for orphan, text in errors.items():
        print(printable(f"magnum-capi: {orphan.uuid} is not deleted. {text}"), file=sys.stderr)
    if not table:
        listed = [
            {"cluster_uuid": o.uuid, "deletes": plans.get(o, []), "error": errors.get(o)}
            for o in found
        ]
        output.as_json({"written": yes and bool(plans), "orphans": listed})
    return 1 if errors else 0


def _print(plans: Mapping[Orphan, list[str]], yes: bool) -> None:
    for orphan, texts in plans.items():
        title = " ".join(filter(None, ("Cluster", orphan.name, f"({orphan.uuid})")))
        output.paragraph(f"{title} of project {orphan.project_id}:")
        for text in texts:
            output.paragraph(text, "  - ")
        print()
    if not (plans and yes):
        print(output.DRY_RUN if plans else "There is no orphan to delete.")


def _delete(found: Sequence[Orphan], verbose: bool) -> dict[Orphan, str]:
    """Takes them in turns. Gives why each is left."""
    context, patience = make_admin_context(all_tenants=True), conf.settings().progress_timeout
    waiting: dict[Orphan, tuple[str | None, float]] = dict.fromkeys(found, ("", 0))
    errors = {}
    while waiting:
        for orphan, (before, since) in list(waiting.items()):
            try:
                now = operator.delete_orphan(context, orphan)
                if now == before and time.monotonic() > since + patience:
                    raise InvalidInput(f"It has made no progress for {patience} seconds. {now}")
            except DriverError as error:
                errors[orphan], now = error.operator_text, None
            if now != before and verbose and orphan not in errors:
                print(printable(f"{orphan.uuid}: {now or 'Deleted.'}"), flush=True)
            if not now:
                del waiting[orphan]
            elif now != before:
                waiting[orphan] = (now, time.monotonic())
        time.sleep(INTERVAL if waiting else 0)
    return errors
