import openpyxl
import pytest

import undersight
from undersight.io import read_sheet

REQUIRED_COLUMNS = [("photo", "file"), ("cu",)]
ROWS = [{"photo": "1316", "cu": "P", "note": "é, bent"}, {"photo": "b", "cu": "", "note": ""}]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        'photo,cu,note\n1316,P,"é, bent"\nb,,\n',
        "Tests, May\r\n\r\nFile; Cu ;NOTE;\r\n1316;P;é, bent;\r\n;;;\r\nb\r\n",
        "Photo\tCu\tNote\r1316\tP\té, bent\rPhoto\tCu\tNote\rb\t\t\r",
    ],
)
def test_read_sheet_accepts_variants(tmp_path, text, encoding):
    (tmp_path / "s.csv").write_bytes(text.encode(encoding))
    assert read_sheet(tmp_path / "s.csv", required_columns=REQUIRED_COLUMNS) == ROWS


def test_read_sheet_searches_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet()
    for row in (["Tests"], [], ["Photo", "Cu", "Note"], [1316, "P", "é, bent"], ["b"]):
        sheet.append(row)
    book.save(tmp_path / "s.xlsx")
    assert read_sheet(tmp_path / "s.xlsx", required_columns=REQUIRED_COLUMNS) == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"photo,copper\na,P", "no column named cu; its header seems to be: photo, copper"),
        (b"photo,cu,Cu\na,P,U", "two columns are named cu"),
        (b"photo,cu\n\xe9,P", "not UTF-8"),
    ],
)
def test_read_sheet_names_the_cause(tmp_path, content, message):
    (tmp_path / "s.csv").write_bytes(content)
    with pytest.raises(undersight.FormatError, match=message):
        read_sheet(tmp_path / "s.csv", required_columns=REQUIRED_COLUMNS)
