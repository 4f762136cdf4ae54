import configparser
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/contributors/architecture.rst").read_text()


def test_the_packages_stand_in_the_order_of_the_import_contract():
    contracts = configparser.ConfigParser()
    contracts.read(ROOT / ".importlinter")
    *packages, _ = contracts["importlinter:contract:layers"]["layers"].strip().splitlines()
    rows = re.findall(r"^(``\S+``(?:, ``\S+``)*) .* (?:yes|none)$", PAGE, re.M)
    assert re.findall(r"``(\w+)", " ".join(rows)) == re.findall(r"\w+", " ".join(packages))


def test_each_file_that_it_names_exists():
    named = set(re.findall(r"``([\w/]+(?:\.py|/))``", PAGE))
    assert len(named) > 20
    assert [
        n for n in named if not ((ROOT / n).exists() or (ROOT / "magnum_capi" / n).exists())
    ] == []
