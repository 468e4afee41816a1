"""Scales, no-data values, axes, times and cell notations that a file states."""

import subprocess
import sys
from fractions import Fraction

import av
import h5py
import matplotlib
import numpy as np
import openpyxl
import pytest
import scipy.io
import tifffile
import xarray
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from tests.io.samples import format_rows, make_cooling, save_lines
from undersight import FormatError, InputError, convert, read
from undersight.io import read_colour

COUNTS = np.random.default_rng(0).integers(7400, 7500, (5, 6, 8)).astype(np.uint16)
CELSIUS = COUNTS * 0.04 - 273.15
TIMES = np.arange(5) * 0.04


def write_stack(path, frames=COUNTS, **options):
    tifffile.imwrite(path := path / "a.tif", frames, **options)
    return path


def test_hdf5_applies_cf_packing_and_invalid_values(tmp_path):
    stored = COUNTS.astype("i2")
    stored[0, 0, :3] = -1, -2, 9000
    with h5py.File(tmp_path / "a.nc", "w") as file:
        attributes = file.create_dataset("temperature", data=stored).attrs
        attributes.update(scale_factor=0.04, add_offset=1.0, units="degK", valid_max=8000)
        attributes.update(_FillValue=-1, missing_value=[-2])
    recording = read(tmp_path / "a.nc")
    assert_allclose(recording.frames, np.where(stored == COUNTS, CELSIUS + 1, np.nan), atol=1e-4)
    assert recording.unit == "°C"


@pytest.mark.parametrize("order", ["tyx", "yxt", "xty"])
def test_netcdf_follows_dimensions_written_by_xarray(tmp_path, order):
    moments = np.datetime64("2024-03-01") + np.arange(5) * np.timedelta64(40, "ms")
    coordinates = {"t": moments, "x": ("x", np.arange(8) / 2, {"units": "mm"})}
    array = xarray.DataArray(CELSIUS, coordinates, tuple("tyx"), "T", {"units": "degree_Celsius"})
    encoding = {"T": {"dtype": "i2", "scale_factor": 0.01, "add_offset": 20, "_FillValue": -999}}
    array.transpose(*order).to_netcdf(tmp_path / "a.nc", engine="scipy", encoding=encoding)
    recording = read(tmp_path / "a.nc")
    assert_allclose(recording.frames, CELSIUS, atol=1e-4)
    assert_allclose(recording.times, TIMES)
    assert (recording.unit, recording.pixel_size) == ("°C", 0.5)


@pytest.mark.parametrize(
    ("name", "values", "unit"),
    [
        ("timestamps", 1_700_000_000 * 10**9 + np.arange(5) * 40_000_000, None),
        ("timestamps", 1_700_000_000_000 + np.arange(5) * 40, None),
        ("time_us", np.arange(5) * 40_000, None),
        ("time", TIMES / 60, "minutes since 2024-03-01"),
        ("time", [f"2024-03-01T10:00:00.{40 * k:03}" for k in range(5)], None),
    ],
)
def test_hdf5_reads_time_units(tmp_path, name, values, unit):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["frames"], file[name] = COUNTS, values
        file[name].attrs.update({"units": unit} if unit else {})
    assert_allclose(read(tmp_path / "a.h5").times, TIMES, atol=1e-6)


@pytest.mark.parametrize("layout", ["pythermondt", "dimension scale", "axes attribute"])
def test_hdf5_stated_axes_override_inference(tmp_path, layout):
    frames = COUNTS[:, :5]  # as many rows as frames
    with h5py.File(tmp_path / "a.h5", "w") as file:
        name = "Data/Tdata" if layout == "pythermondt" else "data"
        dataset = file.create_dataset(name, data=np.moveaxis(frames, 0, 2))
        file["MetaData/LookUpTable"], file["MetaData/DomainValues"] = np.empty(0), TIMES
        if layout == "dimension scale":
            file["MetaData/DomainValues"].make_scale()
            dataset.dims[2].attach_scale(file["MetaData/DomainValues"])
        elif layout == "axes attribute":
            dataset.attrs["axes"] = "YXT"
    assert_array_equal(read(tmp_path / "a.h5").frames, frames)


@pytest.mark.parametrize("other", [{"T": 20.0 + np.arange(5)}, {"t0": 3.0}])
def test_matlab_time_vector_is_not_shadowed(tmp_path, other):
    scipy.io.savemat(tmp_path / "a.mat", {"data": np.moveaxis(CELSIUS, 0, 2), "t": TIMES} | other)
    assert_allclose(read(tmp_path / "a.mat").times, TIMES)


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_imagej_calibration_time_unit_and_channels(tmp_path, compression):
    metadata = {"axes": "TCYX", "finterval": 40, "tunit": "ms"}
    metadata |= {"cf": 0, "c0": -273.15, "c1": 0.04, "vunit": "\\u00B0C"}
    channels = np.stack([COUNTS, COUNTS + 25], 1)
    path = write_stack(tmp_path, channels, imagej=True, metadata=metadata, compression=compression)
    recording = read(path)
    assert_allclose(recording.frames, CELSIUS, atol=1e-4)
    assert_allclose(recording.times, TIMES)
    assert recording.unit == "°C" and "2 channels" in recording.warnings[0]
    assert_allclose(read(path, variable="channel2").frames, CELSIUS + 1, atol=1e-4)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize(
    "timing",
    [
        {"TimeIncrement": 40, "TimeIncrementUnit": "ms"},
        {"Plane": {"DeltaT": [*TIMES, *TIMES]}},
    ],
)
def test_ome_axes_times_and_pixel_size(tmp_path, timing, compression):
    metadata = {"axes": "CTYX", "Channel": {"Name": ["visible", "ir"]}, **timing}
    metadata |= {"PhysicalSizeX": 250}
    channels = np.stack([COUNTS * 0, COUNTS])
    path = write_stack(tmp_path, channels, ome=True, metadata=metadata, compression=compression)
    recording = read(path, variable="ir")
    assert_array_equal(recording.frames, COUNTS)
    assert_allclose(recording.times, TIMES)
    assert recording.pixel_size == 0.25


def test_tiff_display_settings_keep_the_data(tmp_path):
    assert_array_equal(read(write_stack(tmp_path, photometric="miniswhite")).frames, COUNTS)
    levels, inverted = (
        COUNTS.astype("u1"),
        np.tile(np.arange(255, -1, -1, dtype="u2") * 257, (3, 1)),
    )
    (tmp_path / "b").mkdir()
    assert_array_equal(read(write_stack(tmp_path / "b", levels, colormap=inverted)).frames, levels)


def test_gdal_no_data_scale_and_unit(tmp_path):
    items = {"scale": 0.04, "offset": -273.15, "unittype": "degC"}
    xml = "".join(f'<Item name="x" sample="0" role="{k}">{v}</Item>' for k, v in items.items())
    tags = [(42112, "s", 0, f"<GDALMetadata>{xml}</GDALMetadata>"), (42113, "s", 0, "0")]
    stored = np.where(np.eye(6, 8), 0, COUNTS[0])
    recording = read(write_stack(tmp_path, stored, extratags=tags))
    assert_allclose(recording.frames[0], np.where(stored, CELSIUS[0], np.nan), atol=1e-4)
    assert recording.unit == "°C"


def test_tiff_directory_reads_exif_times(tmp_path):
    for index, frame in enumerate(COUNTS):
        tags = {34665: {36867: f"2026:03:01 10:00:0{2 * index}"}}
        Image.fromarray(frame).save(tmp_path / f"shot{index}.tif", tiffinfo=tags)
    assert_allclose(read(tmp_path).times, [0, 2, 4, 6, 8])


def test_animated_png_gives_every_frame(tmp_path):
    first, *others = map(Image.fromarray, COUNTS.astype("u1"))
    first.save(tmp_path / "a.png", save_all=True, append_images=others, duration=40)
    recording = read(tmp_path / "a.png")
    assert_array_equal(recording.frames, COUNTS.astype("u1"))
    assert_allclose(recording.times, TIMES)


def test_pgm_keeps_stored_counts(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5\n# x\n8 6\n16383\n" + COUNTS[0].astype(">u2").tobytes())
    assert_array_equal(read(tmp_path / "a.pgm").frames[0], COUNTS[0])
    assert read_colour(tmp_path / "a.pgm").pixels.shape == (6, 8, 3)


def write_video(path, codec, pixel_format, frames, first_timestamp=0):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, width=8, height=6, pix_fmt=pixel_format)
        for index, values in enumerate(frames, first_timestamp):
            frame = av.VideoFrame(8, 6, pixel_format)
            for number, plane in enumerate(frame.planes):
                rows = np.full(
                    (plane.height, plane.line_size // values.itemsize), 128, values.dtype
                )
                rows *= 4 if values.itemsize == 2 else 1  # neutral chroma
                if number == 0:
                    rows[:, :8] = values
                plane.update(rows.tobytes())
            frame.pts, frame.time_base = index, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format"),
    [("a.mkv", "ffv1", "gray12le"), ("a.mov", "png", "gray16be"), ("a.mkv", "ffv1", "yuv420p10le")],
)
def test_video_keeps_native_bit_depth(tmp_path, name, codec, pixel_format):
    levels = (COUNTS - 7000).astype(">u2" if pixel_format.endswith("be") else "<u2")
    assert_array_equal(
        read(write_video(tmp_path / name, codec, pixel_format, levels)).frames, levels
    )


def test_video_honours_edit_list(tmp_path):
    levels = np.arange(20, 220, 5, dtype="u1")[:, None, None] * np.ones((6, 8), "u1")
    recording = read(write_video(tmp_path / "a.mp4", "libx264", "yuv420p", levels, -10))
    assert_allclose(recording.times, np.arange(30) / 25)
    assert_allclose(recording.frames, (levels[10:] - 16) / 219 * 255, atol=3)
    assert not any("lost" in warning for warning in recording.warnings)


@pytest.mark.parametrize(("suffix", "expected"), [("℃", 1), (" °C", 1), ("°F", 1 / 1.8)])
def test_cells_with_unit_suffix(tmp_path, suffix, expected):
    frame, workbook = make_cooling(1)[0], openpyxl.Workbook()
    rows = format_rows(frame, ";", form="{:.2f}" + suffix)
    for row in rows:
        workbook.active.append(row.split(";"))
    workbook.save(tmp_path / "a.xlsx")
    for path in (tmp_path / "a.xlsx", save_lines(tmp_path / "a.csv", rows)):
        recording = read(path)
        assert_allclose(
            recording.frames[0], frame if expected == 1 else (frame - 32) / 1.8, atol=1e-4
        )
        assert recording.unit == "°C"


@pytest.mark.parametrize(
    ("lines", "options", "expected"),
    [
        ([">150.0,>150.0", "21.3,<-20"], {}, [[150, 150], [21.3, -20]]),
        (['"8,500","912"', '"9,440","999"'], {}, [[8500, 912], [9440, 999]]),
        (["8,500\t912", "9,440\t999"], {}, [[8500, 912], [9440, 999]]),
        (['"1,020.5",998.5', "997.1,999"], {}, [[1020.5, 998.5], [997.1, 999]]),
        (["1.020,5;998,5", "997,1;1.001"], {}, [[1020.5, 998.5], [997.1, 1001]]),
        (["21,512;21", "22,125;150"], {}, [[21.512, 21], [22.125, 150]]),
        (['"8,500","8,296"'] * 2, {"commas": "thousands"}, [[8500, 8296]] * 2),
        (['"8,500","8,296"'] * 2, {"commas": "decimal"}, [[8.5, 8.296]] * 2),
        (["21,5,22,0", "21,7,-2,1"], {"commas": "decimal"}, [[21.5, 22], [21.7, -2.1]]),
        (["21,5,22,0"] * 2, {"commas": "separator"}, [[21, 5, 22, 0]] * 2),
    ],
)
def test_text_reads_cell_notations(tmp_path, lines, options, expected):
    assert_allclose(
        read(save_lines(tmp_path / "a.csv", lines), **options).frames[0], expected, 1e-6
    )


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (['"8,500","8,296"'] * 2, "ambiguous commas.*--commas"),
        (["8.500;912", "9.440;999"], "ambiguous points"),
        ([f"00:00:0{k}.000,20.1,20.2,20.3" for k in range(5)], "time series|no matrix"),
    ],
)
def test_text_rejects_ambiguous_cells(tmp_path, lines, message):
    with pytest.raises(FormatError, match=message):
        read(save_lines(tmp_path / "a.csv", lines))


@given(
    st.sampled_from([",", ";", "\t", " ", "|"]),
    st.sampled_from([".", ","]),
    st.sampled_from(["{:.2f}", "{:.3f}", '"{:.2f}"', "{:.7f}", "{:.9e}", "{!r}", "{:+.4f}"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([[], ["Panel 3", "Unit: °C", ""]]),
    st.sampled_from([0, -22, 80]),
)
def test_text_never_misreads(tmp_path_factory, separator, mark, form, encoding, header, offset):
    frame = (make_cooling(1, 6, 20)[0].astype(float) + offset).round(2)
    lines = header + format_rows(frame.tolist(), separator, mark, form)
    path = save_lines(tmp_path_factory.getbasetemp() / "a.csv", lines, encoding=encoding)
    if separator == mark and '"' not in form:
        with pytest.raises(FormatError):
            read(path)
    else:
        assert_allclose(read(path).frames[0], frame, atol=1e-5)


@pytest.mark.parametrize(
    "prefix", ["", "{index},", "{seconds:.2f},", "2024-03-01 10:00:0{seconds:.2f},"]
)
def test_text_reads_one_frame_per_line(tmp_path, prefix):
    rows, columns = np.mgrid[:24, :32]
    frames = make_cooling(5, 24, 32) + 5 * np.exp(-((rows - 9) ** 2 + (columns - 20) ** 2) / 50)
    lines = format_rows(frames.reshape(5, -1))
    lines = [prefix.format(index=k, seconds=TIMES[k]) + line for k, line in enumerate(lines)]
    recording = read(path := save_lines(tmp_path / "a.csv", lines))
    assert_allclose(recording.frames, frames, atol=0.006)
    if "seconds" in prefix:
        assert_allclose(recording.times, TIMES, atol=1e-6)
    if not prefix:
        assert read(path, frame_size="768x5").frames.shape == (1, 5, 768)


@pytest.mark.parametrize(
    ("numbers", "indices"),
    [
        ([9997, 9998, 9999, 0, 1], range(5)),
        ([9998, 9999, 1, 2, 3], range(5)),
        ([65534, 65535, 0, 1, 4], [0, 1, 2, 3, 6]),
        ([1, 2, 3, 50, 51], [0, 1, 2, 49, 50]),
        ([103658, 103659, 103700, 103701, 103702], range(5)),
    ],
)
def test_directory_follows_frame_counter(tmp_path, numbers, indices):
    for number, frame in zip(numbers, COUNTS, strict=True):
        np.save(tmp_path / f"IMG_{number:04}.npy", frame)
    recording = read(tmp_path, fps=1)
    assert_array_equal(recording.frames, COUNTS)
    assert_array_equal(recording.times, indices)


def test_thermal_scale_converts_counts(tmp_path):
    path = write_stack(tmp_path, COUNTS * 4)
    assert "--thermal-scale 0.01,-273.15" in read(path).warnings[0]
    recording = convert(path, tmp_path / "a.h5", thermal_scale="0.01,-273.15")
    assert_allclose(recording.frames, CELSIUS, atol=1e-4)
    assert (recording.unit, recording.warnings) == ("°C", [])
    for scale, message in (((1, 0), "°C already"), ("0.01", "a gain and an offset")):
        with pytest.raises(InputError, match=message):
            read(tmp_path / "a.h5", thermal_scale=scale)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": np.where(np.eye(6, 8), -9999, CELSIUS)}, "-9999 in 6 pixels"),
        ({"a": CELSIUS, "t": TIMES * 1e9 + 0.5}, "frame rate"),
        ({"a": CELSIUS, "t": np.arange(5) * 40}, "milliseconds"),
    ],
)
def test_read_warns_about_sentinels_and_rates(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    assert message in read(tmp_path / "a.npz").warnings[0]


@pytest.mark.parametrize("palette", ["cubehelix", "jet_r", "nipy_spectral"])
def test_colour_bar_defines_palette(tmp_path, palette):
    rows, columns = np.mgrid[:160, :200]
    levels = np.exp(-((rows - 80) ** 2 + (columns - 80) ** 2) / 2500)
    levels[20:140, 180:190] = np.linspace(1, 0, 120)[:, None]
    image = np.array(matplotlib.colormaps[palette](levels, bytes=True)[..., :3])
    image[19, 179:191] = image[140, 179:191] = image[19:141, 179] = image[19:141, 190] = 128
    Image.fromarray(image).save(tmp_path / "a.png")
    recording = read(tmp_path / "a.png")
    assert recording.metadata["palette"] == "colour bar"
    assert abs(recording.frames[0] - 255 * levels)[:, :160].mean() < 6


@pytest.mark.filterwarnings("error")
def test_read_colour_ignores_pillow_size_warning(tmp_path, monkeypatch):
    Image.new("L", (40, 30)).save(tmp_path / "a.png")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    assert read_colour(tmp_path / "a.png").shape == (30, 40)


@pytest.mark.skipif(sys.platform != "linux", reason="uses SIGBUS and RLIMIT_FSIZE")
def test_write_failure_and_truncation_give_plain_messages(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((8, 128, 128), "f4"))
    script = """
import os, resource, undersight
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
try:
    undersight.convert("a.npy", "b.h5")
except undersight.InputError as error:
    print(error, flush=True)
frames = undersight.read("a.npy").frames
os.truncate("a.npy", 200)
frames.sum()
"""
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.stdout == "b.h5 could not be written: File too large\n"
    assert (run.returncode, run.stderr.count("\n")) == (2, 1)
    assert "a.npy was truncated while it was being read" in run.stderr
