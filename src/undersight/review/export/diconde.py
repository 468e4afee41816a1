"""A DICOM secondary capture image with the DICONDE (ASTM E2339) component and indication tags."""

from datetime import date
from pathlib import Path

import numpy as np
import shapely
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.valuerep import format_number_as_ds

from undersight.core.result import Finding, Result
from undersight.core.version import VERSION
from undersight.review.acceptance import get_procedure
from undersight.review.export.record import (
    SOFTWARE_NAME,
    InspectionRecord,
    build_properties,
    to_printable_text,
    trace_simplified,
)
from undersight.review.measurement import get_main_map, get_uniform_scale

_DISPOSITIONS = {"accept": "ACCEPT", "reject": "REJECT", "review": "HOLD", None: ""}
_MATERIAL_NAME_TAG = 0x0010_2160
_SHORT_STRING, _LONG_STRING, _SHORT_TEXT, _LONG_TEXT = 16, 64, 1024, 10240  # maximum bytes
_MAX_LEVEL = 65535  # level 0 marks a pixel without a value
_MAX_RING_POINTS = 8000  # the coordinates must fit a 16-bit length field
_PROPERTIES = {  # field: label, UCUM unit
    "length_mm": ("Length", "mm"),
    "width_mm": ("Width", "mm"),
    "max_width_mm": ("Width", "mm"),
    "area_mm2": ("Area", "mm2"),
    "depth_mm": ("Depth", "mm"),
    "remaining_wall_mm": ("Remaining wall", "mm"),
}
_EMPTY_REQUIRED_KEYWORDS = (
    *("PatientBirthDate", "PatientSex", "ReferringPhysicianName", "StudyID", "StudyTime"),
    *("AccessionNumber", "PatientOrientation", "Laterality"),
)


def write_diconde(record: InspectionRecord, path: Path) -> None:
    """Write the photo or the main map, with each finding as an indication."""
    result, procedure = record.result, get_procedure(record.result)
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.SpecificCharacterSet = "ISO_IR 192"
    dataset.SOPClassUID = uid.SecondaryCaptureImageStorage
    for keyword in ("SOPInstanceUID", "StudyInstanceUID", "SeriesInstanceUID"):
        setattr(dataset, keyword, uid.generate_uid(prefix=None))
    for keyword in _EMPTY_REQUIRED_KEYWORDS:
        setattr(dataset, keyword, "")
    dataset.SoftwareVersions = ["DICONDE21", f"{SOFTWARE_NAME} {VERSION}"]
    dataset.Manufacturer = SOFTWARE_NAME
    dataset.ConversionType, dataset.ImageType = "WSD", ["DERIVED", "SECONDARY"]
    dataset.SeriesNumber = dataset.InstanceNumber = 1
    # DICONDE stores the component's name and ID in the patient's tags.
    part = result.details.get("part_id") or result.source
    dataset.PatientName = dataset.PatientID = _format_string(part, _LONG_STRING)
    dataset.add_new(_MATERIAL_NAME_TAG, "SH", _format_string(procedure.material, _SHORT_STRING))
    if thickness := result.settings.get("thickness") or procedure.thickness_mm:
        dataset.MaterialThickness = format_number_as_ds(float(thickness))
    dataset.StudyDate = (result.details.get("analysis_date") or "").replace("-", "")
    dataset.InstanceCreationDate = date.today().strftime("%Y%m%d")
    dataset.StudyDescription = _format_string(result.headline or result.verdict, _LONG_STRING)
    dataset.ProtocolName = _format_string(procedure.name, _LONG_STRING)
    dataset.OperatorsName = _format_string(result.details.get("operator"), _LONG_STRING)
    summary = [f"{key}: {value}" for key, value in record.build_summary().items() if value]
    dataset.ImageComments = _format_string("; ".join(summary), _LONG_TEXT)
    scale_factors = _add_image(dataset, result)

    evaluator = Dataset()
    evaluator.EvaluatorNumber = evaluator.EvaluationAttempt = 1
    evaluator.EvaluatorName = dataset.OperatorsName
    evaluator.IndicationSequence = [
        _build_indication(result, finding, scale_factors) for finding in result.findings
    ]
    dataset.EvaluatorSequence = [evaluator]
    dataset.save_as(path, enforce_file_format=True)


def _format_string(value: object, max_bytes: int) -> str:
    """A backslash would split the value in two."""
    text = "" if value is None else to_printable_text(value).replace("\\", "/")
    return text.encode()[:max_bytes].decode(errors="ignore")


def _add_image(dataset: Dataset, result: Result) -> np.ndarray:
    """Set the pixel data. Returns its (x, y) pixels per pixel of the labels."""
    if result.photo is not None:
        dataset.Modality, pixels = "XC", np.ascontiguousarray(result.photo)
        interpretation = "RGB" if pixels.ndim == 3 else "MONOCHROME2"
        dataset.set_pixel_data(pixels, interpretation, 8, generate_instance_uid=False)
    else:
        name, unit, image = get_main_map(result)
        finite_values = image[np.isfinite(image)].astype(float)
        low, high = (finite_values.min(), finite_values.max()) if finite_values.size else (0, 1)
        slope = float(high - low) / (_MAX_LEVEL - 1) or 1.0
        levels = np.nan_to_num((image.astype(float) - low) / slope + 1, posinf=0, neginf=0)
        dataset.Modality, pixels = "TG", levels.round().astype(np.uint16)
        dataset.set_pixel_data(pixels, "MONOCHROME2", 16, generate_instance_uid=False)
        dataset.add_new("PixelPaddingValue", "US", 0)
        dataset.RescaleSlope = format_number_as_ds(slope)
        dataset.RescaleIntercept = format_number_as_ds(float(low) - slope)
        dataset.RescaleType = "US"  # unspecified
        description = f"{name} ({unit})" if unit else name
        dataset.SeriesDescription = _format_string(description, _LONG_STRING)
    scale_factors = np.divide(pixels.shape[:2], result.labels.shape)
    if pixel_size := get_uniform_scale(result):
        spacing = pixel_size / scale_factors
        dataset.PixelSpacing = [format_number_as_ds(value) for value in spacing.tolist()]
    return scale_factors[::-1]


def _build_indication(result: Result, finding: Finding, scale_factors: np.ndarray) -> Dataset:
    properties = build_properties(finding)
    is_bound = properties.get("width_is_upper_bound")
    indication = Dataset()
    indication.IndicationNumber = finding.id
    indication.IndicationLabel = _format_string(finding.label, _SHORT_STRING)
    notes = [finding.label, *(properties.get(key) for key in ("disposition_rule", "note"))]
    indication.IndicationDescription = _format_string("; ".join(filter(None, notes)), _SHORT_TEXT)
    indication.IndicationDisposition = _DISPOSITIONS[finding.disposition]
    indication.IndicationPhysicalPropertySequence = [
        _build_property(
            f"{label} bound" if is_bound and label == "Width" else label, properties[key], unit
        )
        for key, (label, unit) in _PROPERTIES.items()
        if properties.get(key) is not None
    ]
    indication.IndicationROISequence = []
    for ring in shapely.get_rings(shapely.get_parts(trace_simplified(result, finding))):
        points = shapely.get_coordinates(ring)
        points = np.vstack([points[: -1 : len(points) // _MAX_RING_POINTS + 1], points[:1]])
        roi = Dataset()
        roi.ValueType, roi.GraphicType = "SCOORD", "POLYLINE"
        roi.NumberOfGraphicPoints = len(points)
        roi.GraphicData = (points * scale_factors).ravel().tolist()
        indication.IndicationROISequence.append(roi)
    return indication


def _build_property(label: str, value: float, unit: str) -> Dataset:
    code, item = Dataset(), Dataset()
    code.CodeValue = code.CodeMeaning = unit
    code.CodingSchemeDesignator = "UCUM"
    item.PropertyLabel, item.NumericValue = label, format_number_as_ds(float(value))
    item.MeasurementUnitsCodeSequence = [code]
    return item
