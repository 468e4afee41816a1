"""Exports are read back with libraries that did not write them."""

import hashlib
import json
from dataclasses import replace

import dxfgrabber
import gdcm
import numpy as np
import pypdf
import pytest
import shapely

import undersight
from tests.report.samples import sample_result
from tests.report.test_figures import build_photo_result
from undersight.core.procedure import Procedure
from undersight.jobs.export import export
from undersight.review.acceptance import record_procedure
from undersight.review.decisions import FindingChange, apply_change, list_decided_findings
from undersight.review.storage import read_review, write_review

PART_ID = "主翼パネル 날개 Крыло-7 #[*x*]"


@pytest.fixture(scope="module")
def result_directory(tmp_path_factory):
    """Findings 1 and 3 remain; a reviewer rejected finding 2."""
    directory = tmp_path_factory.mktemp("export")
    (directory / "panel.seq").write_bytes(b"frames")
    procedure = Procedure(name="FT-7", equipment={"camera": "X-9 <b>"})
    result = record_procedure(sample_result(3), procedure, PART_ID, "Łucja")
    result.settings["inputs"] = [str(directory / "panel.seq")]
    undersight.save(result, directory / "result")
    stored = undersight.load(directory / "result")
    review = read_review(directory / "result", stored)
    key = list_decided_findings(stored, review)[1][1].key
    apply_change(stored, review, key, FindingChange(status="rejected", note="tape residue"))
    write_review(directory / "result", review)
    return directory / "result"


def list_expected_regions():
    """The area and the centroid in mm of the remaining findings, from their pixels."""
    labels = sample_result(3).labels
    pixels = [np.argwhere(labels == finding_id)[:, ::-1] for finding_id in (1, 3)]
    return np.array([[len(xy) / 4, *(xy.mean(axis=0) + 0.5) / 2] for xy in pixels])


def measure_regions(regions):
    return np.array([[region.area, region.centroid.x, region.centroid.y] for region in regions])


def read_pdf_pages(path):
    return [page.extract_text() for page in pypdf.PdfReader(path).pages]


def read_dicom(path):
    reader = gdcm.ImageReader()
    reader.SetFileName(str(path))
    assert reader.Read()
    return reader


def get_dicom_text(dataset, group, element):
    return str(dataset.GetDataElement(gdcm.Tag(group, element)).GetValue()).strip()


def test_export_pdf_holds_record_and_review(result_directory, tmp_path, caplog):
    pages = read_pdf_pages(export(result_directory, tmp_path / "report.pdf"))
    text = " ".join(" ".join(pages).split())
    sha256 = hashlib.sha256(b"frames").hexdigest()
    for expected in (PART_ID, "Łucja", "FT-7", "X-9 <b>", sha256, "tape residue", "Signature"):
        assert expected in text
    assert f"Page {len(pages)} of {len(pages)}" in pages[-1]
    assert not caplog.records


def test_export_pdf_paginates_and_names_missing_glyphs(tmp_path, caplog):
    result = sample_result(90, (120, 120), source="a\udce9\x00\U00016a40")
    pages = read_pdf_pages(export(result, tmp_path / "report.pdf"))
    assert sum(page.count("0.70–0.95") for page in pages) == 90
    assert all("Confidence" in page for page in pages if "0.70–0.95" in page)
    assert ("[U+16A40]" in pages[0]) == ("code points" in caplog.text)


def test_export_geojson_is_in_mm_and_follows_review(result_directory, tmp_path):
    path = export(result_directory, tmp_path / "findings.GeoJSON")
    regions = shapely.from_geojson(path.read_text()).geoms
    assert measure_regions(regions) == pytest.approx(list_expected_regions(), rel=0.04)
    assert json.loads(path.read_text())["inspection"]["part_id"] == PART_ID


def test_export_dxf_is_in_mm_and_not_mirrored(result_directory, tmp_path):
    drawing = dxfgrabber.readfile(export(result_directory, tmp_path / "findings.dxf"))
    polylines = [entity for entity in drawing.entities if entity.layer == "SUBSURFACE"]
    assert drawing.header["$INSUNITS"] == 4 and all(line.is_closed for line in polylines)
    expected = list_expected_regions() * (1, 1, -1) + (0, 0, 30)
    regions = [shapely.Polygon(line.points) for line in polylines]
    assert measure_regions(regions) == pytest.approx(expected, rel=0.04)
    assert any(PART_ID in getattr(entity, "text", "") for entity in drawing.entities)


def test_export_diconde_holds_map_and_indications(result_directory, tmp_path):
    reader = read_dicom(export(result_directory, tmp_path / "findings.dcm"))
    image, dataset = reader.GetImage(), reader.GetFile().GetDataSet()
    levels = np.frombuffer(image.GetBuffer().encode("utf-8", "surrogateescape"), np.uint16)
    values = levels.reshape(60, 80) * image.GetSlope() + image.GetIntercept()
    np.testing.assert_allclose(values, sample_result(3).maps["PCT 2"], atol=2e-4)
    assert get_dicom_text(dataset, 0x0028, 0x0030) == "0.5\\0.5"
    evaluators = dataset.GetDataElement(gdcm.Tag(0x0014, 0x2002)).GetValueAsSQ()
    evaluator = evaluators.GetItem(1).GetNestedDataSet()
    indications = evaluator.GetDataElement(gdcm.Tag(0x0014, 0x2012)).GetValueAsSQ()
    numbers = [
        get_dicom_text(indications.GetItem(index + 1).GetNestedDataSet(), 0x0014, 0x2014)
        for index in range(indications.GetNumberOfItems())
    ]
    assert numbers == ["1", "3"]
    assert PART_ID.encode() in (tmp_path / "findings.dcm").read_bytes()


@pytest.mark.parametrize("suffix", ["pdf", "geojson", "dxf", "dcm"])
def test_export_writes_photo_result_and_replaces_only_exports(tmp_path, suffix):
    result, path = (
        replace(build_photo_result(), settings={"pixel_size": 1}),
        tmp_path / f"a.{suffix}",
    )
    assert export(result, path) == export(replace(result, findings=[]), path)
    path.write_text("notes")
    with pytest.raises(undersight.InputError, match="exists"):
        export(result, path)
    assert path.read_text() == "notes"


def test_export_rejects_unknown_suffix_missing_scale_and_signed_file(tmp_path):
    with pytest.raises(undersight.InputError, match=r"must end in one of \.pdf"):
        export(sample_result(), tmp_path / "a.docx")
    with pytest.raises(undersight.InputError, match="--pixel-size"):
        export(build_photo_result(), tmp_path / "a.dxf")
    assert not list(tmp_path.iterdir())
    (tmp_path / "a.pdf").write_text("%PDF Undersight /ByteRange")
    with pytest.raises(undersight.InputError, match="digitally signed"):
        export(sample_result(), tmp_path / "a.pdf")


def test_export_corrects_perspective_and_marks_width_bounds(tmp_path):
    homography = np.array([[0.5, 0, -3], [0, 0.7, 2], [0.002, 0, 1]])
    result = sample_result(1)
    result.details["homography_mm"] = homography.tolist()
    result.findings[0].details |= {"max_width_mm": 0.8, "width_is_upper_bound": True}
    x, y, w = homography @ np.vstack(
        [np.argwhere(result.labels).T[::-1], np.ones(result.findings[0].area_px)]
    )
    expected = np.array([np.sum(np.linalg.det(homography) / w**3), np.mean(x / w), np.mean(y / w)])
    regions = shapely.from_geojson(export(result, tmp_path / "a.geojson").read_text()).geoms
    assert measure_regions(regions)[0] == pytest.approx(expected, rel=0.03)
    entities = dxfgrabber.readfile(export(result, tmp_path / "a.dxf")).entities
    regions = [shapely.Polygon(item.points) for item in entities if item.layer == "SUBSURFACE"]
    assert measure_regions(regions)[0] == pytest.approx(expected * (1, 1, -1), rel=0.03)
    assert "< 0.8" in "".join(read_pdf_pages(export(result, tmp_path / "a.pdf")))
