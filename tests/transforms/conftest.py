from dataclasses import replace

import pytest

from undersight.transforms import truncated_svd


@pytest.fixture
def force_lanczos(monkeypatch):
    """Use the iterative solver from 256 frames, however few pixels there are."""
    parameters = replace(truncated_svd.PARAMETERS, max_direct_frame_count=256)
    monkeypatch.setattr(truncated_svd, "PARAMETERS", parameters)
