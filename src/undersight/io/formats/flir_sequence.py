"""FLIR SEQ, CSQ and FFF: concatenated FFF blocks, one per frame."""

from functools import partial
from pathlib import Path

from undersight.core.recording import Recording
from undersight.io.formats.binary import open_source
from undersight.io.formats.flir.recording import read_recording
from undersight.io.formats.flir.records import MAGIC
from undersight.io.recordings.reader import RADIOMETRIC_OPTIONS, ReadOptions

NAME = "FLIR SEQ, CSQ or FFF"
OPTIONS = RADIOMETRIC_OPTIONS


def recognises(path: Path, head: bytes) -> bool:
    return head.startswith(MAGIC)


def read(path: Path, options: ReadOptions) -> Recording:
    return read_recording(partial(open_source, path.absolute()), options)
