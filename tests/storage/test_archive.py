import zipfile
from dataclasses import replace

import numpy as np
import pytest

from undersight import FormatError, LimitError
from undersight.io.storage.archive import ArchiveFormat, read_archive, write_archive

FORMAT = ArchiveFormat("a test archive", "index.json", 2)


@pytest.fixture
def path(tmp_path):
    with write_archive(tmp_path / "a.zip", FORMAT, {"weights": np.eye(2)}) as writer:
        writer.write_bytes("notes", b"text")
    return tmp_path / "a.zip"


def test_write_archive_round_trips_and_is_plain_zip(path):
    with read_archive(path, FORMAT) as reader:
        np.testing.assert_array_equal(reader.read_index()["weights"], np.eye(2), strict=True)
    with zipfile.ZipFile(path) as archive:
        assert archive.read("notes") == b"text"


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"version": 1}, FormatError, "upgrade"),
        ({"index_name": "other.json"}, FormatError, "not a test archive"),
        ({"max_bytes": 10}, LimitError, "limit of 10 bytes"),
        ({}, FormatError, "damaged"),
    ],
)
def test_read_archive_rejects_invalid_file(path, change, error, message):
    with (
        pytest.raises(error, match=message),
        read_archive(path, replace(FORMAT, **change)) as reader,
    ):
        reader.read_bytes("notes", max_bytes=3)
