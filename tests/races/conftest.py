import pytest

from tests.support.rig import world
from tests.support.rig.autoscaler import Autoscaler
from tests.support.rig.operator import Operator


@pytest.fixture
def rig():
    with world.installed() as installed:
        yield installed


@pytest.fixture
def operator(rig, tmp_path):
    return Operator(rig, tmp_path)


@pytest.fixture
def autoscaler(rig, monkeypatch):
    return Autoscaler(rig, monkeypatch)
