import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_each_text_that_the_page_explains_is_one_that_the_driver_says():
    said = [
        node.value
        for file in (ROOT / "magnum_capi").glob("**/*.py")
        if not {"sandbox", "cli"} & set(file.relative_to(ROOT).parts)
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    ]
    page = (ROOT / "docs" / "tenants" / "troubleshooting.rst").read_text()
    terms = re.findall(r"^(``.*)\n  ", page, re.M)
    quoted = [
        part
        for term in terms
        for text in re.findall("``(.*?)``", term)
        for part in text.split("...")
    ]
    assert len(quoted) > 25
    assert [text for text in quoted if not any(text.strip() in each for each in said)] == []
