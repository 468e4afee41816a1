"""Text exports and workbooks."""

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tests.io.samples import format_rows, make_cooling, save_lines
from undersight import FormatError, InputError, read
from undersight.io.formats.text.numbers import parse_matrix


@pytest.fixture(params=[8, 40], ids=["short lines", "long lines"])
def frames(request):
    return make_cooling(3, 6, request.param)


@pytest.fixture
def read_content(tmp_path):
    return lambda lines, **how: read(save_lines(tmp_path / "export.csv", lines, **how))


def format_indexed_rows(frame, corner, first=0):
    columns = ",".join(str(first + x) for x in range(frame.shape[1]))
    return [corner + columns, *(f"{first + y},{row}" for y, row in enumerate(format_rows(frame)))]


LAYOUT_VARIANTS = {
    "decimal comma": lambda f: format_rows(f, ";", ","),
    "decimal comma and tabs": lambda f: format_rows(f, "\t", ","),
    "decimal comma and spaces": lambda f: format_rows(f, " ", ","),
    "quoted decimal comma": lambda f: format_rows(f, ",", ",", '"{:.2f}"'),
    "aligned with spaces": lambda f: format_rows(f, " ", form="{:9.2f}"),
    "space after commas": lambda f: format_rows(f, ", "),
    "exponents": lambda f: format_rows(f, form="{:.6e}"),
    "trimmed zeros": lambda f: format_rows(f, form="{:.4g}"),
    "trailing separator": lambda f: [row + ";" for row in format_rows(f, ";", ",")],
    "some trailing separators": lambda f: [r + "," * (y % 3) for y, r in enumerate(format_rows(f))],
    "title above": lambda f: ["Panel 3, front", "", "2024-03-01 10:00", *format_rows(f)],
    "size above": lambda f: [f"{f.shape[1]},{len(f)}", *format_rows(f)],
    "header padded by Excel": lambda f: ["Emissivity,0.95" + "," * 50, "," * 51, *format_rows(f)],
    "footer": lambda f: [*format_rows(f), "", "Exported by the lab"],
    "empty rows": lambda f: ["", *(line for row in format_rows(f) for line in (row, ""))],
    "one stray empty row": lambda f: [*format_rows(f)[:2], "", *format_rows(f)[2:]],
    "pandas index": lambda f: format_indexed_rows(f, ","),
    "index from one": lambda f: format_indexed_rows(f, "Y/X,", 1),
    "index without a corner": lambda f: format_indexed_rows(f, ""),
    "column numbers alone": lambda f: [format_indexed_rows(f, "")[0], *format_rows(f)],
    "named rows and columns": lambda f: [
        ",".join(f"X{x}" for x in range(f.shape[1] + 1)),
        *(f"Y{y},{row}" for y, row in enumerate(format_rows(f))),
    ],
}


@pytest.mark.parametrize("variant", LAYOUT_VARIANTS)
def test_text_accepts_layout_variants(read_content, frames, variant):
    assert_array_equal(read_content(LAYOUT_VARIANTS[variant](frames[0])).frames, frames[:1])


@pytest.mark.parametrize("end", ["\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_text_accepts_encodings_and_line_endings(read_content, frames, end, encoding):
    assert_array_equal(
        read_content(format_rows(frames[0]), end=end, encoding=encoding).frames, frames[:1]
    )


def test_text_reads_decimal_comma(read_content):
    for lines in (["21,5;22,0", "21,7;22,1"], ["21.5,22.0", "21.7,22.1"]):
        assert_allclose(read_content(lines).frames, [[[21.5, 22], [21.7, 22.1]]])


def test_text_rejects_ambiguous_commas(read_content, frames):
    for lines in (["21,5,22,0", "21,7,22,1"], format_rows(frames[0], ",", ",")):
        with pytest.raises(FormatError, match="ambiguous commas"):
            read_content(lines)


def test_text_keeps_integer_matrix(read_content, frames):
    rng = np.random.default_rng(0)
    for counts in (frames[0] * 300, np.arange(24).reshape(4, 6), rng.integers(256, size=(9, 8))):
        assert_array_equal(
            read_content(format_rows(counts, form="{:.0f}")).frames[0], counts.round()
        )


def test_text_reads_researchir_export(read_content, frames):
    lines = []
    for index, frame in enumerate(frames):
        lines += ["Filename = run 1.ats", "Units = Temperature (C)"]
        lines += [f"Time = 123:14:59:59.{975_000 + 8000 * index}", f"FrameNumber = {index + 1}"]
        lines += ["Preset = 0", "", *format_rows(frame, form="{:.6e}")]
    recording = read_content(lines, end="\r\n")
    assert_array_equal(recording.frames, frames)
    assert_allclose(recording.times, [0, 0.008, 0.016])
    assert recording.unit == "°C"


@pytest.mark.parametrize("gap", [[], [""]])
def test_text_reads_flir_tools_export(read_content, frames, gap):
    lines = ["File:,C:\\FLIR0001.seq", "", "Parameters:,Emissivity:,0.95", ",Refl. temp.:,20.0 °C"]
    for index, frame in enumerate(frames):
        first, *others = ("," + row for row in format_rows(frame))
        lines += [*gap, f"Frame {index + 1}{first}", *others]
    assert_array_equal(read_content(lines, encoding="utf-8-sig").frames, frames)


@pytest.mark.parametrize(
    ("unit", "scale", "zero"), [("°C", 1, 0), ("K", 1, 273.15), ("°F", 1.8, 32)]
)
def test_text_reads_irbis_export(read_content, frames, unit, scale, zero):
    lines = ["[Settings]", "ImageHeight=6", "ShotRange=290,000;310,000", f"TempUnit={unit}", ""]
    rows = [row + "\t" for row in format_rows(frames[0] * scale + zero, "\t", ",", "{:.3f}")]
    recording = read_content([*lines, "[Data]", *rows], encoding="latin-1")
    assert_allclose(recording.frames, frames[:1], atol=1e-4)
    assert recording.unit == "°C"
    with pytest.raises(FormatError, match="4 of 6 rows"):
        read_content([*lines, *rows[:4]])


def test_text_keeps_amplitude_unshifted(read_content, frames):
    recording = read_content(["Content=Amplitude", "TempUnit=K", *format_rows(frames[0])])
    assert_array_equal(recording.frames, frames[:1])


def test_text_reads_optris_export(read_content, frames):
    lines = []
    for index, frame in enumerate(frames):
        lines += [f"Time;{index * 0.5:.1f}".replace(".", ",")]
        lines += [row + ";" for row in format_rows(frame, ";", ",")]
    recording = read_content(lines)
    assert_array_equal(recording.frames, frames)
    assert recording.fps == 2


def test_text_reads_avio_export(read_content, frames):
    lines = ["機種,R500", "Model,R500EX", "Unit,degC", "Frame rate,30"]
    for frame in frames:
        lines += format_indexed_rows(frame, "Y/X,")
    recording = read_content(lines, encoding="shift-jis")
    assert_array_equal(recording.frames, frames)
    assert (recording.unit, recording.metadata["camera"]) == ("°C", "R500EX")
    assert recording.fps == pytest.approx(30)


def test_text_drops_truncated_last_frame(tmp_path, frames):
    text = "\n\n".join("\n".join(format_rows(frame)) for frame in frames)
    for lost in (9, 100, len(format_rows(frames[0])[0]) + 1):
        (tmp_path / "cut.txt").write_text(text[:-lost])
        recording = read(tmp_path / "cut.txt")
        assert_array_equal(recording.frames, frames[:2])
        assert "1 frame was lost" in recording.warnings[0]


def test_text_ignores_empty_row_inside_frame(read_content, frames):
    lines = [line for frame in frames for line in ["Frame", *format_rows(frame)]]
    assert_array_equal(read_content([*lines[:3], " ", *lines[3:]]).frames, frames)


def test_text_rejects_corrupt_first_cell(read_content, frames):
    first, *others = format_rows(frames[0])
    with pytest.raises(FormatError, match="line 1"):
        read_content(["x" + first[5:], *others])


@pytest.mark.parametrize("mark", ["", "NaN", "#N/A", "#DIV/0!"])
def test_text_reads_missing_values_as_nan(read_content, frames, mark):
    frames[0, [2, 3], [4, -1]] = frames[0, 0, :-2] = np.nan
    lines = [row.replace("nan", mark) for row in format_rows(frames[0])]
    assert_array_equal(read_content(lines).frames, frames[:1])


@pytest.mark.parametrize(
    ("corrupt_row", "message"),
    [
        (lambda row: row[:12] + "oops" + row[17:], "line 3: 'oops' is not a number"),
        (lambda row: "oops" + row[5:], "line 3: 'oops' is not a number"),
        (lambda row: row[:-6], r"line 3 has \d+ values"),
        (lambda row: row[:17], r"line 3 has 3 values"),
        (lambda row: row + ";1.00", r"line 3 has \d+ values"),
        (lambda row: "1.021,50" + row[5:], "thousands"),
    ],
)
def test_text_names_corrupt_row(read_content, frames, corrupt_row, message):
    lines = format_rows(frames[0], ";")
    lines[2] = corrupt_row(lines[2])
    with pytest.raises(FormatError, match=message):
        read_content(lines)


@given(st.lists(st.text("0123456789" * 2 + "..--+e/ ", max_size=9), min_size=2, max_size=2))
def test_parse_matrix_agrees_with_python_or_declines(cells):
    values = parse_matrix(",".join(cells).encode() + b"\n", b",", (1, 2))
    if values is not None:
        assert_array_equal(values[0], np.float32([float(cell or "nan") for cell in cells]))


@pytest.mark.parametrize("form", ["%.0f", "%.3f", "%.5g", "%.4e", "%.6f", "%.18e"])
@pytest.mark.parametrize("spread", [1, 300])
def test_text_agrees_with_loadtxt(tmp_path, form, spread):
    values = np.random.default_rng(0).normal(25, spread, (100, 120))
    np.savetxt(path := tmp_path / "a.txt", values, form, "\t")
    assert_array_equal(read(path).frames[0], np.loadtxt(path, np.float32))


def test_text_real_exports_agree_with_loadtxt(real_data):
    tools = real_data / "cameras/flir-jpeg/05.csv"
    assert_array_equal(read(tools).frames[0], np.loadtxt(tools, np.float32))
    irbis = real_data / "cameras/infratec/lockin-amplitude.txt"
    expected = np.loadtxt(irbis, "f4", None, ";", None, 36, range(1280), encoding="latin-1")
    assert_array_equal(read(irbis).frames[0], expected)


def test_spreadsheet_selects_sheet(tmp_path, frames):
    book = openpyxl.Workbook()
    book.active.append(["Measured on Monday"])
    for name, frame in zip(("front", "back"), frames, strict=False):
        sheet = book.create_sheet(name)
        for row in [["Temperature [°C]"], [], *([None, *row] for row in frame.tolist())]:
            sheet.append(row)
    book.save(path := tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="front, back"):
        read(path)
    recording = read(path, variable="back")
    assert_array_equal(recording.frames, frames[1:2])
    assert recording.unit == "°C"


@pytest.mark.parametrize("label", ["Total", "Mean:"])
def test_text_drops_summary_row(tmp_path, label):
    frame = np.random.default_rng(0).uniform(20, 25, (9, 12)).round(2)
    rows = [*frame, [label, *frame.sum(axis=0)[1:].round(2)]]
    (tmp_path / "a.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    assert_allclose(read(tmp_path / "a.csv").frames[0], frame, rtol=1e-6)
