import base64
import io
import re

import numpy as np
import pytest
from PIL import Image

from undersight import Finding, Maps, Recording, Result
from undersight.core.frames import LazyFrames

MAPS = Maps(np.zeros((30, 4, 6)) + np.arange(6), [f"PCT {number}" for number in range(30)])


def decode_images(html):
    encoded = re.findall('base64,([^"]+)', html)
    return [np.asarray(Image.open(io.BytesIO(base64.b64decode(text)))) for text in encoded]


def test_result_display_is_short_and_escapes_text():
    findings = [Finding(n, "<b>", 0.5, (0, 0, 1, 1), 1, outline=[(0, 0)] * 99) for n in range(500)]
    result = Result("<i>.h5", "defects", np.zeros((4, 6), "u2"), findings, MAPS, warnings=["<u>"])
    assert repr(result) == (
        "<Result of defects on '<i>.h5': verdict='defects', 500 findings, 30 maps, 1 warning>"
    )
    html = result._repr_html_()
    assert html.count("&lt;b&gt;") == 10
    assert "The first 10 of 500" in html
    assert "<i>" not in html and "<u>" not in html


def test_maps_display_shows_first_maps_from_dark_to_bright():
    assert repr(MAPS).startswith("<Maps: 30 maps of 6×4 px: PCT 0, ") and len(repr(MAPS)) < 100
    images = decode_images(MAPS._repr_html_())
    assert len(images) == 8
    assert images[0][:, :20].mean() < 10 and images[0][:, -20:].mean() > 200


@pytest.mark.parametrize("value", [0, np.nan])
def test_recording_display_reads_one_frame(value):
    reads = []
    frames = LazyFrames(
        (51, 4, 6), float, lambda *span: reads.append(span) or np.full((1, 4, 6), value)
    )
    recording = Recording(frames, np.arange(51) / 25, "°C", 0.5, source="a.seq")
    assert repr(recording) == (
        "<Recording 'a.seq': 51 frames of 6×4 px, unit °C, 2 s at 25 Hz, 0.5 mm/px>"
    )
    assert len(decode_images(recording._repr_html_())) == 1
    assert reads == [(0, 1)]
