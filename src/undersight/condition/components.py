"""Compare each component with the normal state, with similar components and with ambient."""

from dataclasses import dataclass

import numpy as np

from undersight.condition.model import ConditionModel, StatePrediction
from undersight.condition.preprocessing.low_rank import LowRankRecording
from undersight.condition.preprocessing.normalizer import (
    NormalizedRecording,
    compute_channels,
    compute_temperatures,
)
from undersight.condition.regions.segmentation import select_connected_pixels
from undersight.condition.results import OUTSIDE_REGIONS, ComponentDetails
from undersight.condition.severity import SeverityBands


@dataclass(frozen=True)
class ComponentParameters:
    """Thresholds for reporting a component."""

    min_z_score: float = 3.5  # from the normal state
    max_spot_count: int = 5  # outside the regions
    min_halo_overlap: float = 0.5  # fraction of a region that its own halo covers


_PARAMS = ComponentParameters()


@dataclass(eq=False)
class ComponentAssessment:
    """A region, or a spot outside the regions. A quantity that cannot be known is None.

    Attributes
    ----------
    difference, z_score, is_different : relative to ``normal_curve``, the normal state's mean.
    is_anomalous : it exceeds the novelty limit of the most probable state.
    is_overheated : its temperature alone raises an alarm, whatever the state.
    """

    name: str
    weights: np.ndarray
    curve: np.ndarray
    normal_curve: np.ndarray | None = None
    difference: float | None = None
    z_score: float | None = None
    is_different: bool = False
    is_anomalous: bool = False
    is_overheated: bool = False
    over_ambient: float | None = None
    over_similar: float | None = None
    similar_to: str | None = None
    severity: str | None = None

    @property
    def is_hidden(self) -> bool:
        return bool(np.isnan(self.curve[0]))

    @property
    def is_finding(self) -> bool:
        return self.is_different or self.is_anomalous or self.is_overheated

    @property
    def change(self) -> str | None:
        if self.is_hidden:
            return "hidden"
        if self.is_different and self.difference:
            return "warmer" if self.difference > 0 else "cooler"
        if self.is_anomalous:
            return "unusual"
        return None if self.normal_curve is None else "as normal"

    @property
    def confidence(self) -> float:
        """From 0 to 1; 0.5 at the z-score from which a component is reported."""
        if self.is_overheated:
            return 1.0
        z_score = max(self.z_score or 0, _PARAMS.min_z_score if self.is_anomalous else 0)
        return z_score**2 / (z_score**2 + _PARAMS.min_z_score**2)

    def to_details(self) -> ComponentDetails:
        """Return the fields of its finding, and of its row in the table of components."""
        return {
            "change": self.change,
            "difference": self.difference,
            "deviations": self.z_score,
            "over_ambient": self.over_ambient,
            "over_similar": self.over_similar,
            "similar_to": self.similar_to,
            "severity": self.severity,
            "overheated": self.is_overheated,
        }


def assess_components(
    model: ConditionModel,
    recording: LowRankRecording,
    normalized: NormalizedRecording,
    prediction: StatePrediction,
    bands: SeverityBands,
    ambient: float,
) -> list[ComponentAssessment]:
    """Return an assessment of every region, then of each anomalous spot outside them."""
    is_anomalous, spots = _locate_anomalies(model, prediction)
    components = [
        ComponentAssessment(name, weights, curve, is_anomalous=bool(flag))
        for name, weights, curve, flag in zip(
            model.region_names, model.regions, prediction.curves, is_anomalous, strict=True
        )
    ]
    for spot in spots:
        curve = normalized.compute_curves(spot[None])[0]
        components.append(ComponentAssessment(OUTSIDE_REGIONS, spot, curve, is_anomalous=True))
    background_rise = normalized.background_temperature - ambient
    for component in components:
        if not component.is_hidden:
            peak = _measure_peak(recording, normalized, component.weights)
            component.over_ambient = peak + background_rise
    if model.normal_state is not None:
        _compare_with_normal(components, model, model.normal_state, prediction)
    for component, is_similar in zip(components, model.similar_regions, strict=False):
        peers = [components[index] for index in np.flatnonzero(is_similar)]
        rises = {peer.name: peer.over_ambient for peer in peers if peer.over_ambient is not None}
        if rises and component.over_ambient is not None:
            component.similar_to = min(rises, key=rises.__getitem__)
            component.over_similar = component.over_ambient - rises[component.similar_to]

    # The state is predicted with the background subtracted, so it cannot show a hot background.
    is_background_hot = is_scene_overheated(bands, background_rise)
    for component in components:
        if component.over_ambient is not None:
            # Similar components may carry unequal loads by design.
            is_by_design = component.change in ("as normal", "cooler")
            over_similar = None if is_by_design else component.over_similar
            component.severity = bands.classify_rise(over_similar, component.over_ambient)
            if is_by_design and bands.over_similar and component.over_similar is not None:
                component.severity = component.severity or "none"
            component.is_overheated = is_background_hot or component.severity == "high"
    return components


def is_scene_overheated(bands: SeverityBands, background_rise: float) -> bool:
    """Return whether the background's own rise over ambient has at least medium severity."""
    return bands.classify_rise(None, background_rise) in ("medium", "high")


def _measure_peak(
    recording: LowRankRecording, normalized: NormalizedRecording, weights: np.ndarray
) -> float:
    """Return the highest rise over the background of any pixel in the region, at any time."""
    is_inside = (weights >= weights.max() / 2) & np.isfinite(normalized.layers[0])
    layers = normalized.layers[:, is_inside]
    if not layers.size:
        layers = normalized.average_layers(weights[None]).T
    return float((layers[0] + recording.basis.astype(np.float32) @ layers[1:]).max())


def _locate_anomalies(
    model: ConditionModel, prediction: StatePrediction
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return which regions are anomalous, and the masks of anomalous spots outside them."""
    if not prediction.is_anomalous:
        return np.zeros(len(model.regions), bool), []
    region_limit, pixel_limit = model.novelty.limits
    region_scores, image = prediction.region_scores, prediction.pixel_scores.copy()
    is_anomalous = region_scores > region_limit
    is_visible = np.isfinite(prediction.curves[:, 0])
    spots: list[np.ndarray] = []
    for _ in range(_PARAMS.max_spot_count + len(model.regions)):
        peak = int(image.argmax())
        height = image.flat[peak]
        if height <= pixel_limit or len(spots) == _PARAMS.max_spot_count:
            break
        extent = select_connected_pixels(image > pixel_limit / 2, peak)
        overlaps = model.regions[:, extent].sum(axis=1) / model.regions.sum(axis=(1, 2))
        contains_peak = is_visible & (model.regions.reshape(len(model.regions), -1)[:, peak] > 0)
        # The halo of an anomalous region is not a separate finding.
        is_source = (overlaps > _PARAMS.min_halo_overlap) & (region_scores > height / 2)
        if contains_peak.any():
            is_anomalous |= contains_peak
        elif not (is_anomalous & is_source).any():
            spots.append(select_connected_pixels(image > height / 2, peak).astype(np.float32))
        image[extent] = 0
    if not spots and not is_anomalous.any():
        is_anomalous[region_scores.argmax()] = True
    return is_anomalous, spots


def _compare_with_normal(
    components: list[ComponentAssessment],
    model: ConditionModel,
    normal_state: int,
    prediction: StatePrediction,
) -> None:
    """Set the normal curve, the difference and the z-score of each visible component."""
    region_z, pixel_z = model.novelty.compute_z_scores(
        compute_channels(prediction.curves), prediction.maps, normal_state
    )
    normal_curves = model.mean_curves[normal_state]
    is_normal = prediction.state == normal_state and not prediction.is_anomalous
    for index, component in enumerate(components):
        if component.is_hidden:
            continue
        if index < len(normal_curves):
            component.normal_curve, z_scores = normal_curves[index], region_z[:, index]
        else:
            is_inside = component.weights.ravel() > 0
            z_scores = pixel_z[:, is_inside].mean(axis=1)
            levels = model.novelty.pixels.mean[normal_state][:, is_inside].mean(axis=1)
            # The model has only a pixel's mean rise, so scale the whole device's curve to it.
            profile = normal_curves[:, 1:].sum(axis=0)
            rise = levels[-1] * profile * profile.size / (profile.sum() or 1)
            component.normal_curve = np.r_[levels[0], rise]
        differences = compute_temperatures(component.curve - component.normal_curve)
        component.difference = float(differences[np.abs(differences).argmax()])
        component.z_score = float(np.abs(z_scores).max())
        component.is_different = component.z_score > _PARAMS.min_z_score and not is_normal
