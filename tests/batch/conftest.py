from pathlib import Path

import pytest


@pytest.fixture
def log(tmp_path, monkeypatch):
    """The directory in which jobs log their calls. Also makes the jobs importable by workers."""
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    (tmp_path / "log").mkdir()
    return tmp_path / "log"
