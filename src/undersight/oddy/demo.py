"""A demo without input files: build a library from rendered photos, and grade a new test."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from undersight.core.errors import InputError
from undersight.core.files.atomic import write_atomically
from undersight.core.result import Result
from undersight.io.images import encode_image
from undersight.io.storage.serialization import encode_csv
from undersight.oddy.coupons import METALS, StrPath
from undersight.oddy.library.builder import teach
from undersight.oddy.library.storage import Library
from undersight.oddy.pipeline import grade
from undersight.oddy.synthetic import backdrops, layouts
from undersight.oddy.synthetic.museum import LIGHTINGS, Museum

# The ratings of copper, silver and lead, in each reference test and in each new test.
_REFERENCE_RATINGS = (
    *("PPP", "TPT", "UTP", "PTU", "TUT", "PPT", "UPU", "TTP"),
    *("PUT", "TPP", "UTT", "PPU", "TUU", "PTP", "UUT", "PPP"),
)
_NEW_RATINGS = {1316: "TPU", 1317: "PPP", 1318: "PPT", 1319: "PPP"}
_CONTROL_NUMBER = 999


@cache
def get_demo_museum() -> Museum:
    """Return the simulated museum of the demo."""
    return Museum(
        3,
        backdrops.render_holder,
        lambda rng: layouts.arrange_in_rows(rng, 6, 3.0, 0.0, 0.06),
        width=70,
        shape=(448, 672),
    )


def render_demo_photo(ratings: str, number: int = 0, lighting: str = "Si") -> np.ndarray:
    """Return a rendered test as uint8 RGB. ``ratings`` are three letters, for Cu, Ag and Pb."""
    museum = get_demo_museum()
    return museum.render_photo(museum.sample_test(number, ratings), lighting)[0]


def write_inputs(directory: StrPath) -> None:
    """Write rated/ with ratings.csv, new/ with four tests in two lightings, and control.jpg.

    Raises
    ------
    InputError : ``directory`` exists and is not empty.
    """
    root = Path(directory).expanduser()
    if root.exists() and (not root.is_dir() or any(root.iterdir())):
        raise InputError(f"directory: {root} is not empty; choose a new name")
    _write_rated_photos(root / "rated")
    for number, ratings in _NEW_RATINGS.items():
        for lighting in LIGHTINGS:
            photo = render_demo_photo(ratings, number, lighting)
            _write_bytes(root / "new" / f"{number}_{lighting}.jpg", encode_image(photo)[1])
    _write_bytes(root / "control.jpg", encode_image(render_demo_photo("PPP", _CONTROL_NUMBER))[1])


def _write_rated_photos(directory: Path) -> None:
    rows = []
    for number, ratings in enumerate(_REFERENCE_RATINGS, 1201):
        lighting = LIGHTINGS[number % 2]
        name, photo = f"{number}_{lighting}.jpg", render_demo_photo(ratings, number, lighting)
        _write_bytes(directory / name, encode_image(photo)[1])
        rows.append({"photo": name, **dict(zip(METALS, ratings, strict=True))})
    _write_bytes(directory / "ratings.csv", encode_csv(rows))


def _write_bytes(path: Path, content: bytes) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


@cache
def build_demo_library() -> Library:
    """Return a library of the demo's reference tests."""
    with tempfile.TemporaryDirectory() as directory:
        _write_rated_photos(Path(directory))
        return teach(directory, Path(directory, "demo.library"))


def run_demo() -> Result:
    """Return the result of `grade` on a test that is not in the library, with the true ratings."""
    number, ratings = next(iter(_NEW_RATINGS.items()))
    control = render_demo_photo("PPP", _CONTROL_NUMBER)
    result = grade(render_demo_photo(ratings, number), build_demo_library(), control=control)
    result.source = "A rendered Oddy test"
    result.details["simulated"] = True
    result.tables["Simulated truth beside the ratings"] = [
        {"metal": metal, "true_rating": rating, "rated": result.details[metal]}
        for metal, rating in zip(METALS, ratings, strict=True)
    ]
    return result
