import runpy
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_none_is_stale():
    wanted = runpy.run_path(str(ROOT / "docs" / "generate.py"))["files"]()
    stale = [path.name for path, text in wanted.items() if path.read_text("utf-8") != text]
    assert len(wanted) == 5
    assert stale == [], "Run: ./run generate"
