import os
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")
# Hypothesis also draws the numbers in whatever modules are loaded, which varies from run to run.
providers._get_local_constants = lambda: providers._local_constants

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",  # also torch and scikit-learn
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)


def pytest_configure(config):
    """Under xdist, give each library one thread. Workers inherit this before they import any."""
    if getattr(config.option, "numprocesses", None):
        for name in THREAD_VARIABLES:
            os.environ.setdefault(name, "1")


def skip_outside_ci(reason):
    """Skip a test whose prerequisite is missing. In CI, where it must be present, fail."""
    if os.environ.get("UNDERSIGHT_CI") or os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def real_data():
    """The directory of public sample files, which is beside the checkout and not part of it."""
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        skip_outside_ci("the directory of sample files (../shared/data) is absent")
    return directory
