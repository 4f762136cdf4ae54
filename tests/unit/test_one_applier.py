"""Nothing that changes or destroys goes round the guard."""

import re
from pathlib import Path

import magnum_capi

ROOT = Path(magnum_capi.__file__).parent
DESTRUCTIVE = re.compile(
    r"\b(management\(\)\.(delete|patch|replace)|rows\.(destroy|save|insert)"
    r"|credentials\.(revoke|sweep)|(server_groups|load_balancers)\.sweep\w*"
    r"|certificates\.delete\w*|cloud_calls\.apply)\((?!.*dry_run=True)"
)


def test_only_the_applier_makes_a_destructive_call():
    sources = (each for each in ROOT.rglob("*.py") if "sandbox" not in each.relative_to(ROOT).parts)
    callers = {str(p.relative_to(ROOT)) for p in sources if DESTRUCTIVE.search(p.read_text())}
    assert callers == {"engine/apply.py", "engine/cloud_calls.py"}
