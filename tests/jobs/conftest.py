import pytest

from tests.jobs.hotspots import HOTSPOT_JOB
from undersight.jobs.registry import register_job


@pytest.fixture(autouse=True)
def hotspot_job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with register_job(HOTSPOT_JOB):
        yield
