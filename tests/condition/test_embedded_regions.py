"""Recordings that embed named regions."""

from dataclasses import replace

import pytest

from undersight import condition, convert
from undersight.condition.demo import get_board_regions
from undersight.condition.regions.named_regions import build_region_metadata
from undersight.simulate.board import COMPONENTS, board_recording

SHAPE = (72, 96)


@pytest.mark.parametrize(("regions", "is_named"), [(None, True), ("found", False)])
def test_fit_uses_embedded_regions_unless_overridden(tmp_path, regions, is_named):
    metadata = build_region_metadata(
        {shape.label: shape.mask(SHAPE) for shape in get_board_regions(SHAPE)}, SHAPE
    )
    for state in ("normal", "fuse 1"):
        for seed in range(5):
            recording = replace(board_recording(state, seed, SHAPE, 35), metadata=metadata)
            convert(recording, tmp_path / "board" / state / f"{seed}.h5")
    condition.fit(tmp_path / "board", tmp_path / "model", regions=regions, classifiers="linear")
    assert (
        set(condition.load_model(tmp_path / "model").region_names) == set(COMPONENTS)
    ) == is_named
