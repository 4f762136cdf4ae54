"""No command in the tenant's or the operator's guide is left out of the tests."""

import ast
import re
from collections import Counter

import pytest

from tests.support import guide

READINGS = [
    (call.args[0].value, {word.arg: word.value.value for word in call.keywords})
    for path in (guide.ROOT / "tests").glob("*/test_*.py")
    if "terminal.reading" in (text := path.read_text())
    for call in ast.walk(ast.parse(text))
    if isinstance(call, ast.Call) and ast.unparse(call.func).endswith("terminal.reading")
]


@pytest.mark.parametrize("page", guide.PAGES)
def test_each_command_is_run_by_a_test(page):
    run = [each for name, part in READINGS if name == page for each in guide.commands(page, **part)]
    assert not Counter(guide.commands(page)) - Counter(run)
    # A script's lines have no prompt, so nothing would find them.
    assert not re.search(r"code(-block)?:: (bash|sh|shell)\n|[^.]::\n\n ", _prose(page))


def test_each_exception_is_still_needed():
    shown = [line for page in guide.PAGES for line in guide.every_command(page)]
    unused = [
        start for start in guide.OTHER_INSTALLERS if not any(s.startswith(start) for s in shown)
    ]
    assert unused == []


def _prose(page):
    """Without the directives that take no argument, which end as a literal block's opening does."""
    return re.sub(r"\.\. [\w-]+::\n", "", guide.text_of(page))
