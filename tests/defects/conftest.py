import pytest

from tests.defects.plates import simulate_plate


@pytest.fixture(scope="session")
def make():
    return simulate_plate


@pytest.fixture(scope="session")
def flash():
    return simulate_plate(dead_pixels=6, fixed_pattern=0.03)


@pytest.fixture(scope="session")
def halogen():
    return simulate_plate(heating={"kind": "pulse", "duration": 10})


@pytest.fixture(scope="session")
def sound():
    return simulate_plate(defects=[], column_noise=0.01, dead_pixels=5)
