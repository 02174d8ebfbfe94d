import pytest

from tests.faults.simulated.simulation import shared_database


@pytest.fixture(scope="module")
def database():
    with shared_database() as opened:
        yield opened
