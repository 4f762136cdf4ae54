"""Nothing that changes or destroys goes round the guard."""

import re
from pathlib import Path

import magnum_capi

ROOT = Path(magnum_capi.__file__).parent
DESTRUCTIVE = re.compile(
    r"\b(management\(\)\.(delete|patch|replace)|rows\.(destroy|save|insert\w*)"
    r"|credentials\.(revoke|sweep)|\w*\)?\.sweep\w*"
    r"|certificates\.(delete|stored)|cloud_calls\.apply)\((?!.*dry_run=True)"
)


def test_only_the_applier_makes_a_destructive_call():
    # The package cloud holds the calls themselves.
    sources = (
        p for p in ROOT.rglob("*.py") if not {"sandbox", "cloud"} & {*p.relative_to(ROOT).parts}
    )
    callers = {str(p.relative_to(ROOT)) for p in sources if DESTRUCTIVE.search(p.read_text())}
    # The fleet commands' Lease belongs to no cluster.
    assert callers == {"engine/apply.py", "engine/cloud_calls.py", "fleet/lease.py"}
