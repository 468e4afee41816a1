from pathlib import Path

import pytest

from undersight import FormatError
from undersight.oddy.library.rating_tables import read_ratings, read_tests

PHOTOS = [Path(name) for name in ("in/1_GA.jpg", "in/1_Si.JPG", "in/2.png")]
FIRST, SECOND = {"Cu": "P", "Ag": "T", "Pb": "U"}, {"Cu": "U", "Ag": "P"}


def read_text_table(tmp_path, text, photos=PHOTOS, reader=read_ratings):
    (path := tmp_path / "sheet.csv").write_text(text, "utf-8")
    return reader(path, photos)


@pytest.mark.parametrize(
    "text",
    [
        "photo,Cu,Ag,Pb\n1_GA.jpg,P,T,U\n1_Si.JPG,P,T,U\n2.png,U,P,\n",
        "Oddy tests 2026\n\nImage;Copper;Silver;Lead\n1_ga;p;t;u\n;;;\n1_si.jpg;p;t;u\n2;u;p;n/a\n",
        "test\tPb\tAg\tCu\n1\tUnsuitable\tTemporary\tPermanent\n2\tT/U\tP\tU\n",
        "file,ResultsCu,ResultsAg,ResultsPb\nC:\\x\\1_GA.jpg,P,T,U\n1,P,T,U\n2,U,P,Tie: P + T\n",
    ],
)
def test_read_ratings_accepts_table_variants(tmp_path, text):
    assert read_text_table(tmp_path, text).ratings == dict(
        zip(PHOTOS, (FIRST, FIRST, SECOND), strict=True)
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("photo,Cu,Ag,Pb\n2,P,shiny,P\n", "Ag of 2 is 'shiny'"),
        ("photo,Cu\n1,P\n1_GA,U\n", "rated twice"),
        ("photo,Cu\n9.jpg,P\n", "names none of the photos"),
        ("photo,rating\n2,P\n", "no column named Cu"),
        ("photo,Cu\n", "no rows"),
        ("photo,Cu\n2,\n", "none of the photos a rating"),
        ("photo,test,Cu\n2,a,P\n2,b,P\n", "two tests"),
    ],
)
def test_read_ratings_rejects_invalid_table(tmp_path, text, message):
    with pytest.raises(FormatError, match=message):
        read_text_table(tmp_path, text)


def test_read_ratings_warns_of_skipped_rows(tmp_path):
    warnings = " ".join(read_text_table(tmp_path, "photo,Cu,Ag\n1,P,PT\n9.jpg,U,U\n").warnings)
    assert all(part in warnings for part in ("9.jpg", "1 Ag PT", "2.png"))


def test_read_ratings_needs_directory_for_duplicate_names(tmp_path):
    photos = [Path("a/1.jpg"), Path("b/1.jpg")]
    with pytest.raises(FormatError, match="several photos"):
        read_text_table(tmp_path, "photo,Cu\n1.jpg,P\n", photos)
    assert read_text_table(tmp_path, "photo,Cu\nb/1.jpg,U\n", photos).ratings == {
        photos[1]: {"Cu": "U"}
    }


def test_read_tests_uses_test_column(tmp_path):
    tests = read_text_table(tmp_path, "Test,Photo\nfoam,1_GA\nfoam,2\n", reader=read_tests)
    assert tests == {PHOTOS[0]: "foam", PHOTOS[2]: "foam"}
