"""A small recording, and ways to save it as other programs do."""

import h5py
import numpy as np
import scipy.io
import tifffile
from PIL import Image

import undersight


def make_cooling(count=12, height=6, width=8):
    """°C with two decimals: two cold frames, a flash, and a fixed pattern."""
    since = np.arange(count) - 1.0
    rise = np.where(since > 0, 9 / np.sqrt(abs(since) + 1e-9), 0)
    noise = np.random.default_rng(1).normal(0, 0.1, (count, height, width))
    pattern = np.random.default_rng(2).normal(0, 0.3, (height, width))
    return (21 + rise[:, None, None] + pattern + noise).round(2).astype(np.float32)


def format_rows(frame, separator=",", point=".", form="{:.2f}"):
    return [separator.join(form.format(v).replace(".", point) for v in row) for row in frame]


def save_lines(path, lines, end="\n", encoding="utf-8"):
    path.write_bytes((end.join(lines) + end).encode(encoding))
    return path


def save_matlab_73(path, variables):
    """Reverse the axes, store cells as references and structs as groups, add the user block."""

    def store_value(group, name, value):
        if isinstance(value, dict):
            item, kind = group.create_group(name), "struct"
            for field, child in value.items():
                store_value(item, field, child)
        elif isinstance(value, list):
            store = group.file.require_group("#refs#")

            def store_references(values):
                return [[store_value(store, f"r{len(store)}", child).ref] for child in values]

            if isinstance(value[0], dict):
                item, kind = group.create_group(name), "struct"
                for field in value[0]:
                    column = store_references([member[field] for member in value])
                    item.create_dataset(field, data=column, dtype=h5py.ref_dtype)
            else:
                item = group.create_dataset(
                    name, data=store_references(value), dtype=h5py.ref_dtype
                )
                kind = "cell"
        elif isinstance(value, str):
            codes = np.frombuffer(value.encode("utf-16-le"), "<u2")[:, None]
            item, kind = group.create_dataset(name, data=codes), "char"
        else:
            item, kind = group.create_dataset(name, data=np.atleast_2d(value).T), "double"
        item.attrs["MATLAB_class"] = np.bytes_(kind)
        return item

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            store_value(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def save_matlab_5(path, variables, compressed=False):
    def convert_value(value):
        if isinstance(value, dict):
            return {name: convert_value(child) for name, child in value.items()}
        if not isinstance(value, list):
            return value
        is_struct = isinstance(value[0], dict)
        array = np.empty(len(value), [(f, object) for f in value[0]] if is_struct else object)
        for index, child in enumerate(value):
            array[index] = tuple(child.values()) if is_struct else child
        return array

    scipy.io.savemat(path, convert_value(variables), do_compression=compressed)


def _save_hdf5(path, frames):
    with h5py.File(path, "w") as file:
        file.create_dataset("run/data", data=frames, compression="gzip", chunks=(5, 3, 4))


def _save_text(path, frames):
    save_lines(path, [line for frame in frames for line in ["Frame", *format_rows(frame)]])


def _save_workbook(path, frames):
    import openpyxl

    book = openpyxl.Workbook()
    for index, frame in enumerate(frames):
        sheet = book.create_sheet(f"Frame {index + 1}")
        for row in frame.tolist():
            sheet.append(row)
    book.save(path)


def _save_video(path, frames):
    import cv2

    size = frames.shape[:0:-1]
    video = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*"FFV1"), 10, size, isColor=False)
    for frame in frames:
        video.write(frame.astype(np.uint8))
    video.release()


def _save_png(path, frames):
    Image.fromarray(frames[0].astype(np.uint16)).save(path)


def _save_native(path, frames):
    undersight.convert(undersight.Recording(frames, np.arange(len(frames)) / 10), path)


# File name to a function that saves whole numbers below 256 as (frames, rows, columns).
SAVERS = {
    "plain.npy": np.save,
    "stored.npz": np.savez,
    "packed.npz": np.savez_compressed,
    "foreign.h5": _save_hdf5,
    "five.mat": lambda path, frames: save_matlab_5(path, {"T": np.moveaxis(frames, 0, 2)}),
    "seven.mat": lambda path, frames: save_matlab_5(path, {"T": list(frames)}, True),
    "hdf5.mat": lambda path, frames: save_matlab_73(path, {"T": np.moveaxis(frames, 0, 2)}),
    "plain.tif": tifffile.imwrite,
    "packed.tif": lambda path, frames: tifffile.imwrite(path, frames, compression="lzw"),
    "blocks.csv": _save_text,
    "sheets.xlsx": _save_workbook,
    "lossless.avi": _save_video,
    "still.png": _save_png,
    "own.h5": _save_native,
    "own.tif": _save_native,
    "own.csv": _save_native,
}
