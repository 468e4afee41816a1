"""Text decoding, decimal parsing and timestamp lists."""

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from undersight import FormatError
from undersight.io.text import decode_text, parse_decimal
from undersight.io.timestamp_lists import read_timestamps


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_decode_text_removes_byte_order_mark(encoding):
    assert decode_text("é;21 °C".encode(encoding)) == "é;21 °C"


def test_decode_text_is_strict_with_a_path(tmp_path):
    assert decode_text(b"\xe9") == "\ufffd"
    with pytest.raises(FormatError, match="not UTF-8"):
        decode_text(b"\xe9", tmp_path)


@given(st.integers(-(10**9), 10**9), st.sampled_from([",.", ".,", " ,", "'.", "\xa0,"]))
def test_parse_decimal_accepts_every_locale(hundredths, marks):
    text = f"{hundredths / 100:,.2f}".translate(str.maketrans(",.-", marks + "−"))
    assert parse_decimal(text) == hundredths / 100


@pytest.mark.parametrize("text", ["8,500", "1,2,3", "1_000", "", "12 34", "1.2.3"])
def test_parse_decimal_rejects_ambiguous_or_invalid_text(text):
    with pytest.raises(ValueError, match=r"thousands or decimals|not a number"):
        parse_decimal(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0,0\n1,33\n2,66\n3,100", [0, 0.033, 0.066, 0.1]),
        ("1\t0.5\n2\t0.6", [0, 0.1]),
        ("0,0\n1,0\n2,0", [0, 1, 2]),
        ("0,00\n0,04\n0,08", [0, 0.04, 0.08]),
        ("time\n0,00\n0,04\n0,08", [0, 0.04, 0.08]),
        ("Run 4\n\nframe;Time [ms]\n1;10\n2;50,5", [0, 0.0405]),
        ("Run 7\n\nFrame;Time (s);\n1;0,0;\n2;0,25;\n\n3;0,5;\n", [0, 0.25, 0.5]),
        ("# timestamp filename\n1305031102.25 a.png\n1305031102.5 b.png", [0, 0.25]),
        ("#timestamp [ns],name\n1700000000000000000,a\n1700000000040000000,b", [0, 0.04]),
        ("time\n45936.4418648189\n45936.4418659763", [0, 0.1]),
        ("45936.44\n45936.48", [0, 0.04]),
        ("10/6/2025 12:59:59.5 PM\n10/6/2025 1:00:00 PM", [0, 0.5]),
        ("time\n1/2/2025 23:59:59\n2/2/2025 00:00:01", [0, 2]),
        ("time\n1/2/2025 23:59:59\n1/3/2025 00:00:01", [0, 2]),
        ("2025-10-26T02:59:59+02:00\n2025-10-26T02:00:00+01:00", [0, 1]),
        ("2025:10:06 23:59:59\n2025:10:07 00:00:01", [0, 2]),
        ("23:59:59,9\n00:00:00,1", [0, 0.2]),
        ("time\n59:59.9\n00:00.1", [0, 0.2]),
        ("20251006_103617_250\n20251006_103618_000", [0, 0.75]),
    ],
)
def test_read_timestamps_accepts_common_layouts(tmp_path, text, expected, encoding):
    (path := tmp_path / "times.csv").write_text(text, encoding)
    times = read_timestamps(path)
    assert_allclose(times - times[0], expected, atol=2e-6)


def test_read_timestamps_puts_all_date_spellings_on_one_clock(tmp_path):
    book = openpyxl.Workbook()
    for row in (["time"], *([np.datetime64(1_700_000_000 + k, "s").item()] for k in range(2))):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    (tmp_path / "b.txt").write_text("2023-11-14T23:13:20+01:00\n2023-11-14T22:13:21Z")
    (tmp_path / "c.txt").write_text("45244.9259259259\n45244.9259375")
    for path in tmp_path.iterdir():
        assert_allclose(read_timestamps(path), [1_700_000_000, 1_700_000_001], rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,1\n1,2\n2,3", "ambiguous"),
        ("0\n40\n80", "not seconds"),
        ("0.2\n0.1", "must rise"),
        ("time\n0.1\nsoon", "neither a number nor a date"),
        ("name\na.png", "no column named time"),
    ],
)
def test_read_timestamps_names_the_cause(tmp_path, text, message):
    (path := tmp_path / "times.csv").write_text(text)
    with pytest.raises(FormatError, match=message):
        read_timestamps(path)
