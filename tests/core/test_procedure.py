from pathlib import Path

import pytest

from undersight.core.errors import InputError
from undersight.core.procedure import Procedure, format_procedure, load_procedure


def write_procedure(directory, text, encoding="utf-8"):
    (directory / "procedure.toml").write_text(text, encoding)
    return directory / "procedure.toml"


def test_format_procedure_round_trips(tmp_path):
    procedure = Procedure(
        name='FT-7 "主翼" \\ 🛠\n',
        diffusivity=0.42,
        roi=(1, 2, 30, 40),
        equipment={"camera": "Ж-1"},
        correction={"depth_scale": 1.1},
        acceptance={"max_length_mm": 15, "min_spacing_mm": 1e-5},
    )
    path = write_procedure(tmp_path, format_procedure(procedure), "utf-8-sig")
    assert load_procedure(path).model_dump() == procedure.model_dump()


def test_load_procedure_resolves_paths_from_its_directory(tmp_path):
    procedure = load_procedure(write_procedure(tmp_path, 'roi = "a.png"\nreference = "b/c.h5"'))
    assert procedure.files == [tmp_path / "a.png", tmp_path / "b/c.h5"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("thicknes_mm = 2", "unknown key 'thicknes_mm'; did you mean 'thickness_mm'"),
        ("[acceptance]\nmax_lenght_mm = 2", "did you mean 'acceptance.max_length_mm'"),
        ("max_length_mm = 2", "did you mean 'acceptance.max_length_mm'"),
        ("[aceptance]\nmax_length_mm = 2", "unknown key 'aceptance'"),
        ("[acceptance]\nmax_length_mm = nan", "max_length_mm"),
        ("[acceptance]\nmax_length_mm = true", "max_length_mm"),
        ("[acceptance]\nmax_area_fraction = 5", "max_area_fraction"),
        ("[acceptance]\nmin_spacing_mm = 5", "sets no limit"),
        ("thickness_mm = 1,8", "invalid TOML.*line 1"),
        ("thickness_mm = -1", "thickness_mm.*-1"),
        ('material = "cheese"', "'cheese' is not one of"),
        ('equipment = "camera"', r"expected a table, \[equipment\]"),
        ("roi = [1, 2, 3]", "roi: expected four integers"),
        ("format = 2", "upgrade"),
    ],
)
def test_load_procedure_names_invalid_key(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load_procedure(write_procedure(tmp_path, text))


def test_load_procedure_opens_stored_format_1():
    procedure = load_procedure(Path(__file__).parents[1] / "stored" / "procedure.toml")
    assert (procedure.diffusivity, procedure.acceptance.max_length_mm) == (0.4131, 15)
    assert procedure.correction.compute_depth_factor(1, 100) == pytest.approx(1.05 * 16**-0.02)
