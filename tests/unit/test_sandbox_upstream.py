"""What ``sandbox up --controllers`` says of folders that lack something."""

import pytest

from magnum_capi.errors import InvalidInput
from magnum_capi.sandbox.real.upstream import AUTOSCALER, MANAGERS, TOOLS, Upstream

FILES = [
    *(f"bin/{program}" for program in (*MANAGERS, AUTOSCALER, *TOOLS)),
    *(f"webhooks/{file}" for file in MANAGERS.values()),
    "chart/Chart.yaml",
]


@pytest.fixture
def check(tmp_path, monkeypatch):
    for file in FILES:
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).touch(mode=0o700)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return lambda: Upstream.check(tmp_path / "bin", tmp_path / "chart", None, tmp_path / "crds")


def test_the_webhooks_are_looked_for_beside_the_crds(check, tmp_path):
    assert check().webhooks == tmp_path / "webhooks"


@pytest.mark.parametrize(
    "file", ["bin/cluster-autoscaler", "bin/helm", "webhooks/core.yaml", "chart/Chart.yaml"]
)
def test_a_missing_file_is_named(check, tmp_path, file):
    (tmp_path / file).unlink()
    with pytest.raises(InvalidInput, match=file.partition("/")[2]):
        check()


def test_the_options_go_together(tmp_path):
    assert Upstream.check(None, None, None, tmp_path) is None
    with pytest.raises(InvalidInput, match="--chart and --crds"):
        Upstream.check(tmp_path, None, None, None)
