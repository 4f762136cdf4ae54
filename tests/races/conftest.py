import pytest

from tests.support.rig import world


@pytest.fixture
def rig():
    with world.installed() as installed:
        yield installed
