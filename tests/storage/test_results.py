import csv
import json
import math
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import undersight
from tests.report.samples import sample_result
from undersight.io.storage.serialization import to_json, write_csv


def parse_strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def read_table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_load_round_trips_saved_result(tmp_path):
    result = sample_result(source="tablé 1.seq")
    result.truth = result.labels[::-1]
    result.tables = {"SNR by method": [{"map": "PCT 1", "defect 1": 2.5}], "SNR/by method": []}
    result.maps.images[0, 0, 0] = np.nan
    undersight.save(result, tmp_path / "résultat")
    loaded = undersight.load(tmp_path / "résultat")
    for name in ("source", "verdict", "findings", "best_map", "details", "tables", "settings"):
        assert getattr(loaded, name) == getattr(result, name)
    assert loaded.warnings == result.warnings
    np.testing.assert_array_equal(loaded.labels, result.labels, strict=True)
    np.testing.assert_array_equal(loaded.truth, result.truth)
    np.testing.assert_array_equal(loaded.maps.images, result.maps.images, strict=True)
    assert (loaded.maps.names, loaded.maps.units) == (result.maps.names, result.maps.units)
    assert len(list((tmp_path / "résultat").glob("table-*.csv"))) == 2


def test_save_writes_standard_formats(tmp_path):
    result = sample_result()
    result.labels[0, 0] = 65_535
    undersight.save(result, tmp_path)
    record = parse_strict_json((tmp_path / "findings.json").read_text("ascii"))
    assert (record["format"], record["verdict"], record["greatest_depth_mm"]) == (1, "defects", 2.5)
    assert record["findings"][1]["depth_low_mm"] == 0.7
    assert record["findings"][1]["box"] == list(result.findings[1].box)
    row = read_table(tmp_path / "findings.csv")[1]
    assert (row["id"], row["contrast"], int(row["x1"])) == ("2", "hot", result.findings[1].box[2])
    with Image.open(tmp_path / "labels.png") as image:
        assert image.mode == "I;16"
        np.testing.assert_array_equal(image, result.labels)


def test_save_handles_no_findings_and_no_maps(tmp_path):
    undersight.save(sample_result(0, maps=0), tmp_path)
    assert (tmp_path / "findings.csv").read_text().startswith("id,label,score,")
    assert not (tmp_path / "maps.h5").exists()
    assert undersight.load(tmp_path).maps is None


def test_save_writes_null_for_non_finite_number(tmp_path):
    result = sample_result(1)
    finding = result.findings[0]
    finding.snr, finding.depth_mm, finding.area_px = math.inf, np.float32("nan"), np.int64(7)
    finding.curves.lines["defect"][3] = math.nan
    undersight.save(result, tmp_path)
    entry = parse_strict_json((tmp_path / "findings.json").read_text())["findings"][0]
    assert (entry["snr"], entry["depth_mm"], entry["area_px"]) == (None, None, 7)
    assert read_table(tmp_path / "findings.csv")[0]["snr"] == ""
    assert math.isnan(undersight.load(tmp_path).findings[0].curves.lines["defect"][3])


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(-1e308, 1e308) | st.text(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
        max_leaves=12,
    )
)
def test_to_json_round_trips(value):
    assert parse_strict_json(to_json(value)) == value


@pytest.mark.parametrize("text", ["=1+1", "+SUM(A1)", "-2+3", "@x", "\t=1", " =1"])
def test_write_csv_escapes_formulas(tmp_path, text):
    write_csv(tmp_path / "a.csv", [{text: text, "n": -1.5, "quoted": 'é,"\n'}])
    assert read_table(tmp_path / "a.csv") == [
        {f"'{text}": f"'{text}", "n": "-1.5", "quoted": 'é,"\n'}
    ]


def test_load_rejects_newer_format(tmp_path):
    undersight.save(sample_result(), tmp_path)
    with h5py.File(tmp_path / "maps.h5", "r+") as file:
        file.attrs["format"] = 2
    with pytest.raises(undersight.FormatError, match=r"maps\.h5.*format 2.*upgrade"):
        undersight.load(tmp_path)
    (tmp_path / "findings.json").write_text('{"format": 2}')
    with pytest.raises(undersight.FormatError, match=r"findings\.json.*format 2.*upgrade"):
        undersight.load(tmp_path)


@pytest.mark.parametrize("name", ["findings.json", "labels.png", "maps.h5"])
@pytest.mark.parametrize("damage", ["cut", "gone", b"", b"[1]", b'{"format": 1}'])
def test_load_names_damaged_file(tmp_path, name, damage):
    undersight.save(sample_result(), tmp_path)
    path = tmp_path / name
    if damage == "gone":
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[:150] if damage == "cut" else damage)
    with pytest.raises(undersight.InputError, match=name):
        undersight.load(tmp_path)


def test_save_rejects_unrepresentable_result(tmp_path):
    result = sample_result()
    result.findings[0].details["score"] = 2
    with pytest.raises(undersight.InputError, match="'score'"):
        undersight.save(result, tmp_path)
    with pytest.raises(undersight.InputError, match="65,535"):
        undersight.save(undersight.Result("a", "defects", np.full((2, 2), 70_000)), tmp_path)


def test_load_restores_status_disposition_and_length(tmp_path):
    result = sample_result(2)
    result.status, result.disposition = "inconclusive", "review"
    result.findings[0].length_mm, result.findings[0].disposition = 12.5, "reject"
    result.findings[1].details |= {"length_px": 8, "length_mm": None}
    undersight.save(result, tmp_path)
    loaded = undersight.load(tmp_path)
    assert (loaded.status, loaded.disposition) == ("inconclusive", "review")
    assert loaded.findings == result.findings
    assert read_table(tmp_path / "findings.csv")[0]["disposition"] == "reject"


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"verdict": "defects"}, "flagged"),
        ({"verdict": "none found"}, "clear"),
        ({"verdict": "none found", "conclusive": False}, "inconclusive"),
        ({"verdict": "review"}, "inconclusive"),
        ({"verdict": "sound", "likeliest_state": "sound", "severity": 0.5}, "flagged"),
        ({"verdict": "idle", "likeliest_state": "idle", "severity": 0}, "clear"),
        ({"verdict": "enhanced"}, None),
    ],
)
def test_load_infers_missing_status(tmp_path, fields, status):
    shutil.copytree(Path(__file__).parents[1] / "stored" / "inspect-result", tmp_path / "result")
    path = tmp_path / "result" / "findings.json"
    record = json.loads(path.read_text())
    assert "status" not in record
    path.write_text(json.dumps(record | {"severity": None, "conclusive": True} | fields))
    assert undersight.load(path.parent).status == status
