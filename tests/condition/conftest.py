import pytest

from benchmarks.condition_devices import STATES, SyntheticDevice
from undersight import condition
from undersight.io.labels.types import Shape


@pytest.fixture(scope="session")
def device():
    """Its components 0 and 1 are identical."""
    device = SyntheticDevice.from_seed(
        0, shape=(48, 64), noise=0.05, load=0.02, standby=0.3, plate=0
    )
    for values in (device.powers, device.time_constants, device.sizes, device.exponents):
        values[1] = values[0]
    return device


@pytest.fixture(scope="session")
def dataset(device):
    return {
        state: [device.simulate_recording(state, number) for number in range(8)] for state in STATES
    }


@pytest.fixture(scope="session")
def shapes(device):
    """The first four components, as a user would draw them."""
    centres, sizes = device.centres * 48 + (32, 24), device.sizes * 48
    return [
        Shape(name, (*(centre - size), *(centre + size)))
        for name, centre, size in zip(
            ("fuse 1", "fuse 2", "relay", "coil"), centres, sizes, strict=False
        )
    ]


@pytest.fixture(scope="session")
def fit_result(dataset, tmp_path_factory):
    path = tmp_path_factory.mktemp("condition") / "device.model"
    return condition.fit(dataset, path, classifiers="quadratic,linear,knn")


@pytest.fixture(scope="session")
def model(fit_result):
    return fit_result.settings["model"]


@pytest.fixture(scope="session")
def named_model(dataset, shapes, tmp_path_factory):
    path = tmp_path_factory.mktemp("condition") / "named.model"
    condition.fit(dataset, path, regions=shapes, classifiers="quadratic")
    return path


@pytest.fixture(scope="session")
def healthy_model(device, shapes, tmp_path_factory):
    path = tmp_path_factory.mktemp("condition") / "healthy.model"
    recordings = [device.simulate_recording("normal", number) for number in range(12)]
    condition.fit({"normal": recordings}, path, regions=shapes)
    return path
