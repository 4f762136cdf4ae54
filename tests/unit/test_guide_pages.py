"""No command in the tenant's or the operator's guide is left out of the tests."""

import re

import pytest

from tests.support import guide

READ_BY_TESTS = {
    page
    for folder in ("functional", "adopt")
    for path in (guide.ROOT / "tests" / folder).glob("test_*.py")
    for page in re.findall(r'\.reading\("(.+?)"\)', path.read_text())
}


@pytest.mark.parametrize("page", guide.PAGES)
def test_a_page_with_commands_is_run_by_a_test(page):
    assert page in READ_BY_TESTS or guide.commands(page) == []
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
