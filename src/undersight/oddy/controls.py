"""Control coupons: the colour of clean metal after the oven, and the validity of the test."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from undersight.core.errors import InputError
from undersight.core.files.cache import cache_by_file
from undersight.oddy.assessment import CouponAssessment, RatingModels, assess_coupons
from undersight.oddy.coupons import METAL_NAMES, METALS
from undersight.oddy.detection.extraction import PhotoSource, get_source_name
from undersight.oddy.file_names import parse_lighting
from undersight.oddy.rating.features import compute_median_colour
from undersight.oddy.rating.measurements import convert_to_lab, count_spots, measure_discolouration


@dataclass(frozen=True)
class ControlParameters:
    """The limits beyond which a control coupon is corroded."""

    max_exceedance: float = 0.5  # probability of a worse rating than the metal's allowed one
    max_uneven_percent: float = 35  # of its area, relative to its own median colour
    max_spot_count: int = 12
    max_grey_chroma: float = 20  # of silver and lead, in CIE a*b*
    min_copper_redness: float = 4  # a*
    min_copper_lightness: float = 25  # L*


_PARAMS = ControlParameters()


@dataclass(frozen=True, eq=False)
class ControlMeasurement:
    """Each metal's median colour, and the reason why the test is invalid, if it is."""

    colours: dict[str, np.ndarray]
    invalid_reason: str | None
    warnings: list[str]


def measure_controls(
    controls: Sequence[PhotoSource], source: PhotoSource, models: RatingModels
) -> ControlMeasurement:
    """Measure the ``controls`` with the lighting of ``source``; all of them if none has it."""
    lighting = parse_lighting(get_source_name(source))
    matching = [c for c in controls if parse_lighting(get_source_name(c)) == lighting] or controls
    assessments = [a for control in matching for a in assess_control(control, models)]
    colours, signs, warnings = {}, [], []
    for metal, name in ((metal, METAL_NAMES[metal]) for metal in METALS):
        if not (group := [a for a in assessments if a.coupon.metal == metal]):
            warnings.append(f"The control has no {name} coupon.")
            continue
        colours[metal] = np.mean([_compute_colour(assessment) for assessment in group], axis=0)
        if sign := next(filter(None, map(_find_corrosion, group)), None):
            signs.append(f"{name} {sign}")
        elif any(assessment.prediction.rating not in (None, "P") for assessment in group):
            warnings.append(f"The control's {name} may be slightly corroded; inspect it.")
    invalid_reason = f"the control is corroded ({', '.join(signs)})" if signs else None
    return ControlMeasurement(colours, invalid_reason, warnings)


def _compute_colour(assessment: CouponAssessment) -> np.ndarray:
    return compute_median_colour(assessment.coupon.pixels[assessment.coupon.mask])


def _find_corrosion(assessment: CouponAssessment) -> str | None:
    coupon, prediction = assessment.coupon, assessment.prediction
    # Damp heat alone dulls lead: a quarter of the Met's lead controls are rated T.
    allowed_rating = "T" if coupon.metal == "Pb" else "P"
    if prediction.compute_exceedance(allowed_rating) > _PARAMS.max_exceedance:
        return f"is rated {prediction.rating}"
    if prediction.rating and not prediction.warning:
        return None
    colour = _compute_colour(assessment)
    percent = measure_discolouration(coupon.pixels, coupon.mask, coupon.metal, colour).percent
    if percent > _PARAMS.max_uneven_percent:
        return f"is {percent:.0f}% discoloured"
    if (spot_count := count_spots(coupon.pixels, coupon.mask)) > _PARAMS.max_spot_count:
        return f"has {spot_count} spots"
    lightness, redness, yellowness = convert_to_lab(colour)
    if coupon.metal != "Cu":
        return "is tinted" if np.hypot(redness, yellowness) > _PARAMS.max_grey_chroma else None
    if redness < _PARAMS.min_copper_redness or lightness < _PARAMS.min_copper_lightness:
        return "has lost its colour"
    return None


def assess_control(control: PhotoSource, models: RatingModels) -> list[CouponAssessment]:
    """Assess a control photo, once per file. Raises `InputError` if it shows no coupons."""
    if isinstance(control, np.ndarray):
        assessments = assess_coupons(control, models)[1]
    else:
        assessments = _assess_file(Path(control).expanduser(), models)
    if not assessments:
        raise InputError(f"control: no coupons were found in {get_source_name(control)}")
    return assessments


@cache_by_file(max_size=8)
def _assess_file(path: Path, models: RatingModels) -> list[CouponAssessment]:
    return assess_coupons(path, models)[1]
