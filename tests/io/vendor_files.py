"""Small files of further vendors, written from the formats' public descriptions."""

import io
import struct
import tarfile
import zipfile
from typing import NamedTuple

import numpy as np
import pydicom

from tests.io.camera_files import build_jpeg, build_segment, encode_image, make_counts

COUNTS = np.stack([make_counts(seed) for seed in range(3)])
TIMES = [0, 0.02, 0.04]


class VendorSample(NamedTuple):
    data: bytes
    frames: np.ndarray
    unit: str
    times: list[float] | None = None


def build_edevis(data_type=2):
    buffer, table = io.BytesIO(), np.arange(65536, dtype="<f4") / 500
    with tarfile.open(fileobj=buffer, mode="w") as archive:

        def add_member(name, data):
            offset, member = archive.offset, tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
            return offset

        frames = ""
        for index, frame in enumerate(COUNTS):
            offset = add_member(f"sequence0/f{index}.bin", bytes(28) + frame.tobytes())
            frames += f'<Frame TarFileHeaderDataOffset="{offset}">'
            frames += f"<FrameTime>{TIMES[index]}s</FrameTime></Frame>"
        offset = add_member("sequence0/calibration.bin", table.tobytes())
        xml = (
            f'<C><Sequence id="0"><SequenceInfo TarFileHeaderCalibrationOffset="{offset}">'
            f"<Window>0,0,16,12</Window><DataType> {data_type} </DataType><BitDepth>16</BitDepth>"
            f"</SequenceInfo><FrameInfo>{frames}</FrameInfo></Sequence></C>"
        )
        add_member("content.xml", xml.encode())
    return VendorSample(buffer.getvalue(), COUNTS / 500, "°C", TIMES)


def build_ats():
    presets, calibration, scene, pixels = (bytearray(size) for size in (600, 589, 122, 589))
    struct.pack_into("<B9xf6xd", presets, 60, 1, 50, 283.15)
    struct.pack_into("<52sB36x3d", calibration, 0, b"NicevilleFactoryCal", 0, 1e-5, 1e-8, 1e-14)
    struct.pack_into("<3d40xf", calibration, 229, 5, 3100, 1, 10)
    struct.pack_into("<86s9f", scene, 0, b"ObjectParameters", 1, 0, 293, 293, 293, 1, 0, 1, 0.5)
    struct.pack_into("<107s2H", pixels, 0, b"Pixels", 16, 12)
    data = b"FLIR ATS-US File\0" + presets + calibration + scene + pixels
    for index, frame in enumerate(COUNTS):
        data += struct.pack("<B19xI8x", 20, 700 + index) + frame.tobytes()
    radiance = 1e-5 + 1e-8 * COUNTS + 1e-14 * COUNTS.astype(float) ** 2
    return VendorSample(data, 3100 / np.log(5 / radiance + 1) - 273.15, "°C", TIMES)


def encode_protobuf(fields):
    def encode_varint(value):
        return (
            bytes([value])
            if value < 128
            else bytes([value % 128 + 128]) + encode_varint(value >> 7)
        )

    data = b""
    for number, value in fields.items():
        if isinstance(value, float):
            data += encode_varint(8 * number + 5) + struct.pack("<f", value)
        elif isinstance(value, int):
            data += encode_varint(8 * number) + encode_varint(value)
        else:
            message = encode_protobuf(value)
            data += encode_varint(8 * number + 2) + encode_varint(len(message)) + message
    return data


def build_is2():
    buffer, curve = io.BytesIO(), {1: -20.0, 2: 100.0, 3: 14000.0, 4: 80.0, 5: 0.25}
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("CameraInfo.gpbenc", encode_protobuf({10: 2 * 16, 11: 2 * 12}))
        archive.writestr("CalibrationData.gpbenc", encode_protobuf({3: {9: curve}}))
        archive.writestr("Images/Main/IRImageInfo.gpbenc", encode_protobuf({10: 0.5, 11: 20.0}))
        archive.writestr("Images/Main/IR.data", bytes(32) + COUNTS[0].tobytes())
    emitted = 2.0 * COUNTS[:1] - (14000 + 80 * 20 + 0.25 * 20**2)
    return VendorSample(buffer.getvalue(), 2 * (np.sqrt(6400 + emitted - 14000) - 80), "°C")


def build_irg():
    counts = COUNTS[:1] // 10 * 3
    header = struct.pack("<2sHI3H16xI92x2s", b"\xca\xac", 128, 192, 12, 16, 0, 9500, b"\xac\xca")
    return VendorSample(header + bytes(192) + counts.tobytes(), counts / 16 - 273.15, "°C")


def build_infiray_jpeg():
    counts = COUNTS[:1] + 3000
    header = struct.pack("<4x6s22xQ8xQ2x2HB17x", b"IJPEG", 384, 384, 16, 24, 8)
    data = bytes(384) + counts.tobytes()
    segments = [(0xE2, header), (0xE3, data[:500]), (0xE3, data[500:])]
    jpeg = build_jpeg([build_segment(*segment) for segment in segments])
    return VendorSample(jpeg, counts / 64 - 273.15, "°C")


def build_uni_t():
    levels = np.linspace(0, 254, 192).astype(np.uint8).reshape(1, 12, 16)
    centre = round(200 + 2540 * int(levels[0, 6, 8]) / 254)
    footer = struct.pack("<B2h2xhB12x2H", 0, 2740, 200, centre, 95, 8, 6)
    bitmap = encode_image(np.zeros((12, 16, 3), np.uint8), "BMP")
    return VendorSample(bitmap + levels.tobytes() + bytes(512) + footer, 20.0 + levels, "°C")


def build_hikmicro():
    block = struct.pack("<4s8x3I20x", b"HDRI", 16, 12, 384 + 1024) + COUNTS[0].tobytes()
    return VendorSample(build_jpeg([]) + block + b"PK", COUNTS[:1], "counts")


def build_optris():
    counts = COUNTS[:1] + 16000
    header = struct.pack("<8s2HI2H244xH24x", b"Optris\0\1", 120, 1010, 16110026, 16, 12, 26)
    return VendorSample(header + counts.tobytes(), counts, "counts")


def build_ravi():
    def build_chunk(code, data):
        return code + struct.pack("<I", len(data)) + data

    energy = COUNTS.astype("<i2") - 16100
    metadata = struct.pack("<2HI2H20x", 128, 1013, 25074068, 16, 12)
    headers = build_chunk(b"avih", struct.pack("<32x2I16x", 16, 13))
    headers += build_chunk(b"strh", struct.pack("<4s16x2I4xI20x", b"vids", 1, 50, 3))
    movie = b"".join(build_chunk(b"00db", metadata + frame.tobytes()) for frame in energy)
    lists = build_chunk(b"LIST", b"hdrl" + headers) + build_chunk(b"LIST", b"movi" + movie)
    return VendorSample(build_chunk(b"RIFF", b"AVI " + lists), energy, "counts", TIMES)


def build_hcc():
    data = b""
    for index, frame in enumerate(COUNTS):
        header = bytearray(256)
        struct.pack_into("<2s2xH6xfb11xB3x2H", header, 0, b"TC", 256, 233.15 + index, -8, 2, 16, 12)
        struct.pack_into("<2I", header, 100, 1_700_000_000, index * 200_000)
        data += header + frame.tobytes()
    return VendorSample(data, COUNTS / 256 - 40 + np.arange(3)[:, None, None], "°C", TIMES)


def build_diconde(bits_stored=16):
    dataset, buffer = pydicom.Dataset(), io.BytesIO()
    dataset.SOPClassUID, dataset.SOPInstanceUID = "1.2.840.10008.5.1.4.1.1.7.3", "1.2.3"
    dataset.set_pixel_data(COUNTS, "MONOCHROME1", bits_stored, generate_instance_uid=False)
    dataset.RescaleSlope, dataset.RescaleIntercept, dataset.RescaleType = 0.01, 135, "K"
    dataset.FrameTime = 20
    dataset.save_as(buffer, enforce_file_format=True)
    return VendorSample(buffer.getvalue(), COUNTS / 100 - 138.15, "°C", TIMES)


SAMPLES = {
    "a.OTvis": build_edevis(),
    "a.ats": build_ats(),
    "a.is2": build_is2(),
    "a.irg": build_irg(),
    "infiray.jpg": build_infiray_jpeg(),
    "uni-t.bmp": build_uni_t(),
    "hikmicro.jpg": build_hikmicro(),
    "a.optris": build_optris(),
    "a.ravi": build_ravi(),
    "a.hcc": build_hcc(),
    "a.dcm": build_diconde(),
    "15-bit.dcm": build_diconde(15),
}
