import pytest

from undersight import oddy
from undersight.oddy.demo import write_inputs


@pytest.fixture(scope="session")
def museum_directory(tmp_path_factory):
    """The demo's photos, with museum.library taught from them. Tests must not change it."""
    directory = tmp_path_factory.mktemp("museum")
    write_inputs(directory)
    oddy.teach(directory / "rated", directory / "museum.library")
    return directory
