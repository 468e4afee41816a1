"""Normalise the recordings of a device: one time grid, one view, and ambient subtracted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from undersight.condition.preprocessing.cycles import (
    SAMPLE_COUNT,
    OperatingCycle,
    TimeGrid,
    find_cycle,
)
from undersight.condition.preprocessing.low_rank import LowRankRecording
from undersight.condition.preprocessing.view_alignment import (
    ReferenceView,
    blur_finite_pixels,
    compute_pattern,
    warp_layers,
)
from undersight.core.errors import InputError
from undersight.core.parallel import map_in_threads
from undersight.core.result import Curves
from undersight.io.recordings.palettes import Palette

# The channels: the baseline, the mean rise in the cycle's first third, and that in the whole cycle.
_EARLY_SAMPLE_COUNT = SAMPLE_COUNT // 3
_CHANNEL_WEIGHTS = np.zeros((3, 1 + SAMPLE_COUNT), np.float32)
_CHANNEL_WEIGHTS[0, 0] = 1
_CHANNEL_WEIGHTS[1, 1 : 1 + _EARLY_SAMPLE_COUNT] = 1 / _EARLY_SAMPLE_COUNT
_CHANNEL_WEIGHTS[2, 1:] = 1 / SAMPLE_COUNT


@dataclass(frozen=True)
class NormalizerParameters:
    """Thresholds for accepting a recording, and for selecting the background."""

    min_similarity: float = 0.7  # to the reference view
    min_relative_similarity: float = 0.75  # to the least similar state, if that gives a lower limit
    max_unpowered_similarity: float = 0.55  # a state at or below it shows no usable pattern
    max_new_state_similarity_drop: float = 0.15
    min_visible_fraction: float = 0.5  # of a region's area, and of the time window
    min_background_visibility: float = 0.95  # fraction of the examples that show the pixel
    background_quantile: float = 0.3


_PARAMS = NormalizerParameters()


def compute_channels(curves: np.ndarray) -> np.ndarray:
    """Reduce (..., regions, 1 + samples) to (..., channels, regions). A still has one channel."""
    return (curves if curves.shape[-1] == 1 else curves @ _CHANNEL_WEIGHTS.T).swapaxes(-1, -2)


def compute_temperatures(curves: np.ndarray) -> np.ndarray:
    """Return (..., samples) over ambient from (..., 1 + samples). A still has one sample."""
    return curves if curves.shape[-1] == 1 else curves[..., :1] + curves[..., 1:]


def compute_mean_rise(maps: np.ndarray) -> np.ndarray:
    """Return the cycle's mean temperature over ambient, from (channels, rows, columns)."""
    return maps[0] if len(maps) == 1 else maps[0] + maps[-1]


@dataclass(eq=False)
class NormalizedRecording:
    """A `LowRankRecording` in the reference view, with the background temperature subtracted.

    Attributes
    ----------
    time_weights : from `TimeGrid.compute_weights`.
    background_temperature : before the cycle.
    similarity : to the reference view, from 0 to 1.
    """

    layers: np.ndarray
    time_weights: np.ndarray
    background_temperature: float
    pose: np.ndarray
    similarity: float
    cycle: OperatingCycle

    def compute_maps(self) -> np.ndarray:
        """Return (channels, rows, columns), slightly smoothed."""
        images = np.tensordot(compute_channels(self.time_weights.T), self.layers, 1)
        return np.array([blur_finite_pixels(image, 0.7) for image in images.astype(np.float32)])

    def average_layers(self, regions: np.ndarray) -> np.ndarray:
        """Return the (regions, layers) weighted means; NaN for a region that is mostly hidden."""
        weights = regions.reshape(len(regions), -1)
        layers = self.layers.reshape(len(self.layers), -1)
        is_finite = np.isfinite(layers[0])
        areas = weights @ is_finite.astype(np.float32)
        areas[areas < _PARAMS.min_visible_fraction * weights.sum(axis=1)] = np.nan
        return weights @ np.where(is_finite, layers, 0).T / areas[:, None]

    def compute_curves(self, regions: np.ndarray) -> np.ndarray:
        """Return (regions, 1 + samples): each region's baseline, then its rise."""
        return self.average_layers(regions) @ self.time_weights.T


@dataclass(eq=False)
class RecordingNormalizer:
    """The acquisition properties that all examples of a device have in common.

    Attributes
    ----------
    shape : [rows, columns] of the original frames.
    state_similarities : each state's median similarity to ``view``; 0 if it shows no pattern.
    background_indices : flat indices of pixels that stay near ambient.
    background_offsets : the mean offset of each from their median.
    palette_name, palette_colours : the palette of false-colour stills.
    """

    shape: list[int]
    unit: str
    fps: float | None
    time_grid: TimeGrid
    view: ReferenceView
    state_similarities: np.ndarray
    background_indices: np.ndarray
    background_offsets: np.ndarray
    palette_name: str | None
    palette_colours: np.ndarray | None

    @classmethod
    def fit(
        cls,
        recordings: Sequence[LowRankRecording],
        labels: np.ndarray,
        palette: Palette | None,
        view: ReferenceView | None,
    ) -> tuple["RecordingNormalizer", list[NormalizedRecording]]:
        """Fit a normaliser, and apply it to ``recordings``.

        Parameters
        ----------
        labels : the state index of each recording.
        view : the reference view to keep. Default: the median view of ``recordings``.
        """
        cycles = [find_cycle(recording) for recording in recordings]
        images = [recording.layers[0] for recording in recordings]
        view = view or ReferenceView.fit(images, labels)
        registrations = map_in_threads(view.register_pattern, list(map(compute_pattern, images)))
        poses, similarities = map(np.array, zip(*registrations, strict=True))
        medians = np.array([np.median(similarities[labels == k]) for k in np.unique(labels)])
        has_pattern = (medians > _PARAMS.max_unpowered_similarity) & view.is_distinctive
        frame_rates = [recording.fps for recording in recordings if recording.fps]
        units = (recording.unit for recording in recordings if recording.unit != "unknown")
        normalizer = cls(
            list(recordings[0].shape),
            next(units, "unknown"),
            float(np.median(frame_rates)) if frame_rates else None,
            TimeGrid.fit(cycles, labels),
            view,
            np.where(has_pattern, medians, 0),
            *_select_background(images, poses),
            palette.name if palette else None,
            palette.colours if palette else None,
        )
        return normalizer, [
            normalizer._apply_registration(recording, cycle, *registration)
            for recording, cycle, registration in zip(
                recordings, cycles, registrations, strict=True
            )
        ]

    @cached_property
    def palette(self) -> Palette | None:
        return Palette(self.palette_name, self.palette_colours) if self.palette_name else None

    @property
    def takes_stills(self) -> bool:
        return self.time_grid.window == 0

    @property
    def difference_unit(self) -> str:
        return {"°C": "K", "unknown": ""}.get(self.unit, self.unit)

    def get_min_similarity(self, state: int | None) -> float:
        """Return the similarity required of a recording in ``state``; None means a new state."""
        similarities = self.state_similarities
        lowest = float(min(similarities[similarities > 0], default=0))
        limit = min(_PARAMS.min_similarity, _PARAMS.min_relative_similarity * lowest)
        if state is not None:
            return limit if similarities[state] else 0.0
        if len(similarities) == 1:  # no example shows how far a fault lowers the similarity
            return limit
        return max(limit, lowest - _PARAMS.max_new_state_similarity_drop)

    def build_chart(self, curves: Mapping[str, np.ndarray]) -> Curves:
        """Return a chart of named (1 + samples) curves on the time grid."""
        return Curves(
            [0.0, *self.time_grid.times.tolist()],
            {
                name: [float(curve[0]), *compute_temperatures(curve).tolist()]
                for name, curve in curves.items()
            },
            f"{'Seconds' if self.fps else 'Frames'} from the cycle's start",
            f"ΔT to ambient ({self.difference_unit})".removesuffix(" ()"),
        )

    def validate_input(self, name: str, shape: tuple[int, ...], unit: str) -> None:
        """Raise `InputError` if (frames, rows, columns) in ``unit`` do not match the examples."""
        if list(shape[1:]) != self.shape:
            raise InputError(
                f"{name} has frames of {shape[2]}×{shape[1]} pixels, but the model's are "
                f"{self.shape[1]}×{self.shape[0]}: it is of another device or camera"
            )
        if (shape[0] == 1) != self.takes_stills:
            actual, expected = ("still", "recordings") if shape[0] == 1 else ("recording", "stills")
            raise InputError(f"{name} is a {actual}, but the model was fitted on {expected}")
        if unit != self.unit and "unknown" not in (unit, self.unit):
            raise InputError(f"{name} is in {unit}, but the model was fitted on {self.unit}")

    def convert_times(self, recording: LowRankRecording) -> LowRankRecording:
        """Return ``recording`` with its times in the examples' unit: seconds or frames."""
        if recording.is_still or bool(recording.fps) == bool(self.fps):
            return recording
        if recording.fps:
            warning = "The model's examples had no timestamps, so the same frame rate is assumed."
        else:
            warning = f"It has no timestamps, so the model's {self.fps:.4g} Hz is assumed (--fps)."
        times = recording.times * (recording.fps or 1) / (self.fps or 1)
        warnings = [*recording.warnings, warning]
        return replace(recording, times=times, fps=self.fps, warnings=warnings)

    def normalize_recording(self, recording: LowRankRecording) -> NormalizedRecording:
        """Normalise the output of `convert_times`. Raises `InputError` as `validate_input` does."""
        shape = len(recording.times), *recording.shape
        self.validate_input(recording.name, shape, recording.unit)
        pose, similarity = self.view.register_pattern(compute_pattern(recording.layers[0]))
        return self._apply_registration(recording, find_cycle(recording), pose, similarity)

    def find_mismatch(self, recording: NormalizedRecording, state: int | None) -> str | None:
        """Return why ``recording`` is not comparable with ``state`` (None: a new state), if so."""
        if recording.similarity < (min_similarity := self.get_min_similarity(state)):
            return (
                "it shows another device, or this one unpowered or from too different a view "
                f"(pattern similarity {recording.similarity:.2f}, minimum {min_similarity:.2f})"
            )
        duration, window = recording.cycle.recorded_duration, self.time_grid.window
        if duration < _PARAMS.min_visible_fraction * window:
            unit = "s" if self.fps else "frames"
            return (
                f"it ends {duration:.3g} {unit} after its cycle starts, "
                f"but the model compares {window:.3g} {unit}"
            )
        return None

    def _apply_registration(
        self,
        recording: LowRankRecording,
        cycle: OperatingCycle,
        pose: np.ndarray,
        similarity: float,
    ) -> NormalizedRecording:
        layers = warp_layers(recording.layers, pose)
        flat = layers.reshape(len(layers), -1)
        background = flat[:, self.background_indices]
        background[0] -= self.background_offsets  # so that any visible subset has the same median
        if np.isnan(background[0]).all():
            background = flat[:, flat[0] <= np.nanquantile(flat[0], _PARAMS.background_quantile)]
        levels = np.median(background[:, np.isfinite(background[0])], axis=1)
        layers -= levels[:, None, None]
        weights = self.time_grid.compute_weights(recording, cycle)
        temperature = float(weights[0] @ levels)
        return NormalizedRecording(layers, weights, temperature, pose, similarity, cycle)


def _select_background(
    images: Sequence[np.ndarray], poses: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat indices of the coolest pixels, and their offsets from their median."""
    pairs = zip(images, poses, strict=True)
    values = np.array([warp_layers(image[None], pose).ravel() for image, pose in pairs])
    visibility = np.isfinite(values).mean(axis=0)
    visible = np.flatnonzero(visibility >= _PARAMS.min_background_visibility * visibility.max())
    values = values[:, visible]
    levels = np.nanmean(values - np.nanmedian(values[:, ::7], axis=1, keepdims=True), axis=0)
    coolest = np.flatnonzero(levels <= np.quantile(levels, _PARAMS.background_quantile))
    coolest = coolest[:: 1 + len(coolest) // 1000]
    return visible[coolest], levels[coolest] - np.median(levels[coolest])
