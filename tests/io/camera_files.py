"""Writers of small camera files, made from the formats' descriptions and not from our readers."""

import math
import struct
from io import BytesIO
from itertools import groupby

import imagecodecs
import numpy as np
from PIL import Image

import undersight

PLANCK = {"r1": 15000.0, "b": 1400.0, "f": 1.0, "o": -6000, "r2": 0.0125}
ATMOSPHERE = (0.006569, 0.01262, -0.002276, -0.00667, 1.9)
EPOCH = 1_700_000_000  # 2023-11-14 22:13:20 UTC


def make_counts(seed=0, shape=(12, 16)):
    """A gentle slope with sensor noise."""
    noise = np.random.default_rng(seed).integers(0, 30, shape)
    return (16000 + 100 * seed + 9 * np.arange(shape[1]) + noise).astype(np.uint16)


def compute_black_body_counts(celsius):
    p = PLANCK
    return p["r1"] / (p["r2"] * (math.exp(p["b"] / (celsius + 273.15)) - p["f"])) - p["o"]


def compute_black_body_celsius(values, **changes):
    p = PLANCK | changes
    return p["b"] / np.log(p["r1"] / (p["r2"] * (values + float(p["o"]))) + p["f"]) - 273.15


def encode_image(image, kind):
    buffer = BytesIO()
    Image.fromarray(image).save(buffer, kind)
    return buffer.getvalue()


def build_camera_record(
    order="<", *, milliseconds=0, seconds=EPOCH, rate=30, name=b"Test 1", emissivity=1.0,
    distance=0.0, reflected=20.0, air=20.0, humidity=0.5, window=1.0, window_celsius=20.0,
    count_range=(0, 65535), transmission=0.0, **planck,
):  # fmt: skip
    p, record = PLANCK | planck, bytearray(2476)
    kelvins = (reflected + 273.15, air + 273.15, window_celsius + 273.15)
    for layout, offset, *values in [
        ("3H", 0, 2, 999, 999),  # a size that is not the raw record's
        ("8f", 0x20, emissivity, distance, *kelvins, window, transmission, humidity),
        ("3f", 0x58, p["r1"], p["b"], p["f"]),
        ("5f", 0x70, *ATMOSPHERE),
        ("32s", 0xD4, name),
        ("if2H", 0x308, p["o"], p["r2"], *count_range),
        ("2Ih", 0x384, seconds + milliseconds // 1000, milliseconds % 1000, -60),
        ("H", 0x464, rate),
    ]:
        struct.pack_into(order + layout, record, offset, *values)
    return 0x20, 1, bytes(record)


def build_raw_record(values, encoding="<", order="<"):
    subtype, data = {
        ">": lambda: (1, values.astype(">u2").tobytes()),
        "<": lambda: (2, values.astype("<u2").tobytes()),
        "png": lambda: (3, encode_image(values, "PNG")),
        "swapped png": lambda: (3, encode_image(values.byteswap(), "PNG")),
        "jpeg-ls": lambda: (4, imagecodecs.jpegls_encode(values)),
    }[encoding]()
    return 1, subtype, struct.pack(f"{order}3H26x", 2, *values.shape[::-1]) + data


def build_photo_records(photo, zoom=1.0, right=0, down=0, kind="JPEG"):
    header = struct.pack("<3H26x", 3, photo.shape[1], photo.shape[0])
    alignment = struct.pack("<f2h88x", zoom, right, down)
    return [(0x0E, 5, header + encode_image(photo, kind)), (0x2A, 1, alignment)]


def build_fff(records, order="<", gap=0):
    start = 64 + 32 * (len(records) + 1)
    directory, body = b"", b""
    for number, (kind, subtype, data) in enumerate(records):
        body += b"\x55" * gap
        offset = (start + len(body), len(data))
        directory += struct.pack(f"{order}2H4I12x", kind, subtype, 100, number, *offset)
        body += data
    header = struct.pack(f"{order}4s16s3I32x", b"FFF", b"test", 100, 64, len(records) + 1)
    return header + directory + bytes(32) + body


def build_flir_frame(values, encoding="<", **camera):
    return build_fff([build_camera_record(**camera), build_raw_record(values, encoding)])


def build_flir_frames(count=3, encoding="<"):
    return [build_flir_frame(make_counts(k), encoding, milliseconds=40 * k) for k in range(count)]


def build_segment(marker, data):
    return struct.pack(">2BH", 0xFF, marker, len(data) + 2) + data


def build_flir_segments(block, size=1500, format_indexed_rows=True):
    parts = [block[start : start + size] for start in range(0, len(block), size)]
    return [
        build_segment(
            0xE1,
            b"FLIR\0\1"
            + bytes([k * format_indexed_rows, (len(parts) - 1) * format_indexed_rows])
            + part,
        )
        for k, part in enumerate(parts)
    ]


def build_jpeg(segments):
    image = encode_image(np.full((40, 56, 3), 90, np.uint8), "JPEG")
    return image[:2] + b"".join(segments) + image[2:]


def build_flir_jpeg(values, *records, **camera):
    records = [build_raw_record(values, "swapped png"), build_camera_record(**camera), *records]
    return build_jpeg(build_flir_segments(build_fff(records, ">")))


def build_ptw(frames, seconds=None, period=0.02, stated=None):
    count, rows, columns = frames.shape
    header = bytearray(3476)
    sizes = (3476, 1016, rows * columns + 508, rows * columns, count if stated is None else stated)
    struct.pack_into("<5s6s5I4xH2B5x20s", header, 0, b"CED", b"5.60", *sizes, 2021, 9, 3, b"Jade")
    struct.pack_into("<2H22xf", header, 377, columns, rows, period)
    for index, frame in enumerate(frames):
        frame_header = bytearray(1016)
        if seconds is not None:
            whole, micro = divmod(round(seconds[index] * 1e6), 10**6)
            frame_header[80:84] = whole // 60 % 60, whole // 3600 % 24, micro // 10_000, whole % 60
            struct.pack_into("<BH", frame_header, 160, micro // 1000 % 10, micro % 1000)
        header += frame_header + frame.astype("<u2").tobytes()
    return bytes(header)


def build_fpf(frame, content=0, order="<"):
    header, code = bytearray(892), frame.dtype.str[1:]
    fields = (2, 892, content, ["i2", "i4", "f4", "f8"].index(code), *frame.shape[::-1])
    struct.pack_into(f"{order}32s2I4H", header, 0, b"FPF Public Image Format", *fields)
    struct.pack_into("32s", header, 0x78, b"FLIR A320")
    struct.pack_into(f"{order}7i", header, 0x248, 2020, 2, 29, 13, 5, 59, 250)
    return bytes(header) + frame.astype(order + code).tobytes()


def build_sfmov(frames, **tags):
    count, rows, columns = frames.shape
    kind = "Flt32" if frames.dtype.kind == "f" else "Int16"
    tags = {"HdSize": "auto", "KeyWrd": "IMG", "xPixls": columns, "yPixls": rows} | tags
    tags = {**tags, "NumDPs": tags.get("NumDPs", count), "DaType": tags.get("DaType", kind)}
    lines = [*(f"{name} {value}" for name, value in tags.items()), "saf_padding    ", "DATA", ""]
    return "\r\n".join(lines).encode() + frames.tobytes()


def build_irb_frame(values, compression=0, kelvin=None, days=45000.5, milliseconds=0.0):
    """With the default table, a count is a hundredth of a kelvin."""
    header = bytearray(1728)
    struct.pack_into("<4H16x2f", header, 0, 2, compression, *values.shape[::-1], 1.0, 2.0)
    struct.pack_into("<257f", header, 60, *(2.56 * np.arange(257) if kelvin is None else kelvin))
    struct.pack_into("12s", header, 1226, b"VARIOCAM_HD")
    struct.pack_into("<df", header, 1624, days, milliseconds)
    flat = values.ravel().tolist()
    if compression == 0:
        return bytes(header) + values.astype("<u2").tobytes()
    if compression == 1:
        header += bytes(value & 255 for value in flat)
        for high, run in groupby(value >> 8 for value in flat):
            full, rest = divmod(len(list(run)), 255)
            header += bytes([255, high] * full + [rest, high] * bool(rest))
        return bytes(header)
    codes = [2 * abs(step) + (step < 0) for step in np.diff(flat).tolist()]
    bits = "".join(f"{code:08b}" if code < 192 else f"{code + 192 * 2047:019b}" for code in codes)
    words = [int(bits[at : at + 16].ljust(16, "0"), 2) for at in range(0, len(bits), 16)]
    return bytes(header) + struct.pack(f"<{len(words) + 1}H", flat[0], *words)


def build_irb_entry(kind, offset, length, version=101):
    return struct.pack("<5I12x", kind, version, 0, offset, length)


def build_irb(frames, chained=False):
    """One directory for all frames, as IRBIS writes, or one before each, as cameras stream."""
    data = struct.pack(
        "<5s16s3I31x", b"\xffIRB", b"IRBIS 3", 100, 64, 2 if chained else len(frames)
    )
    if not chained:
        offsets = 64 + 32 * len(frames) + np.cumsum([0, *map(len, frames)])
        entries = (build_irb_entry(1, offsets[k], len(frame)) for k, frame in enumerate(frames))
        return data + b"".join(entries) + b"".join(frames)
    for frame in [*frames, b""]:
        start = len(data) + 64
        data += (
            build_irb_entry(1, start, len(frame) or 999)
            + build_irb_entry(4, start + len(frame), 64)
            + frame
        )
    return data


def read_content(directory, data, name="recording.seq", **options):
    """Write the bytes and read them as a user would."""
    (directory / name).write_bytes(data)
    return undersight.read(directory / name, **options)
