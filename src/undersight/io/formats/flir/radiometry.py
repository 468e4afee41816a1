"""FLIR's measurement formula: from the sensor's counts to the object's temperature."""

from typing import NamedTuple

import numpy as np

from undersight.io.recordings.units import ZERO_CELSIUS

# (minimum, maximum, unit). A setting outside its range is probably a typing error.
_PLAUSIBLE_RANGES = {
    "emissivity": (0.1, 1, ""),
    "reflected_temperature": (-80, 1000, " °C"),
    "distance": (0, 2000, " m"),
    "air_temperature": (-60, 100, " °C"),
    "humidity": (0, 100, " %"),
    "window_transmission": (0.1, 1, ""),
}
_FLOAT32_TOLERANCE = 1e-6
_MAX_KELVIN = 1e5
_MAX_FACTOR = 2  # an emissivity or transmission below this is applied, with a warning above 1


class SceneSettings(NamedTuple):
    """The optical path from the object to the lens, in °C, metres and percent.

    The field names are metadata keys. ``air_transmission`` replaces the computed transmission.
    """

    emissivity: float
    distance: float
    reflected_temperature: float
    air_temperature: float
    humidity: float
    window_temperature: float
    window_transmission: float
    air_transmission: float | None = None

    def apply_overrides(self, overrides: dict[str, float]) -> "SceneSettings":
        """Replace settings. A new distance or humidity discards the stored air transmission."""
        scene = self._replace(**overrides)
        is_path_changed = "distance" in overrides or "humidity" in overrides
        return scene._replace(air_transmission=None) if is_path_changed else scene

    def check_ranges(self) -> list[str]:
        """Return a warning for each implausible setting."""
        return [
            f"The {name.replace('_', ' ')} of {getattr(self, name):.4g}{unit} is implausible "
            f"(expected {low} to {high}{unit})."
            for name, (low, high, unit) in _PLAUSIBLE_RANGES.items()
            if not low - _FLOAT32_TOLERANCE <= getattr(self, name) <= high + _FLOAT32_TOLERANCE
        ]


class AtmosphereModel(NamedTuple):
    """Absorption by dry air (alpha) and water vapour (beta) in two bands, and band 1's weight."""

    alpha1: float
    alpha2: float
    beta1: float
    beta2: float
    weight: float

    def compute_transmission(self, scene: SceneSettings) -> float:
        """Evaluate over the full distance, as FLIR Tools does; two half paths differ slightly."""
        if scene.air_transmission is not None:
            return scene.air_transmission
        if scene.distance == 0:
            return 1.0
        t = scene.air_temperature
        with np.errstate(all="ignore"):
            saturation = np.exp(1.5587 + t * (0.06939 + t * (-2.7816e-4 + t * 6.8455e-7)))
            water, path = np.sqrt(scene.humidity / 100 * saturation), np.sqrt(scene.distance)
            first_band = np.exp(-path * (self.alpha1 + self.beta1 * water))
            second_band = np.exp(-path * (self.alpha2 + self.beta2 * water))
            return float(self.weight * first_band + (1 - self.weight) * second_band)


class PlanckConstants(NamedTuple):
    """A black body at T kelvin gives ``r1 / (r2 * (exp(b / T) - f)) - o`` counts."""

    r1: float
    b: float
    f: float
    o: float
    r2: float

    @property
    def is_valid(self) -> bool:
        """Whether the constants define a calibration."""
        return bool(np.isfinite(self).all()) and min(self.r1, self.r2, self.b) > 0

    def compute_signal(self, celsius: float) -> float:
        """Return the signal of a black body, without the offset ``o``."""
        return self.r1 / self.r2 / (np.exp(self.b / np.float64(celsius + ZERO_CELSIUS)) - self.f)


class CountConverter(NamedTuple):
    """A calibration and a scene, reduced to the terms that each pixel needs."""

    planck: PlanckConstants
    gain: float  # the fraction of the object's black-body signal that reaches the sensor
    background: float  # the counts that do not come from the object

    def to_celsius(self, counts: np.ndarray) -> np.ndarray:
        """Return NaN for counts that no temperature would give."""
        planck, signal = self.planck, (counts - self.background) / self.gain
        with np.errstate(all="ignore"):
            kelvin = planck.b / np.log(planck.r1 / planck.r2 / signal + planck.f)
        is_valid = (signal > 0) & (kelvin > 0) & (kelvin < _MAX_KELVIN)
        return np.where(is_valid, kelvin - ZERO_CELSIUS, np.nan)


def build_converter(
    planck: PlanckConstants, atmosphere: AtmosphereModel, scene: SceneSettings
) -> CountConverter | None:
    """Return the converter, or None if the constants allow no temperature.

    The signal is the sum of the object, its reflection of the surroundings, the air and a window.

    >>> planck = PlanckConstants(r1=15000, b=1400, f=1, o=-6000, r2=0.011)
    >>> black_body = SceneSettings(1, 0, 20, 20, 50, window_temperature=20, window_transmission=1)
    >>> converter = build_converter(planck, AtmosphereModel(0, 0, 0, 0, 0), black_body)
    >>> converter.to_celsius(np.array([planck.compute_signal(36.6) - planck.o])).round(3)
    array([36.6])
    """
    air, window = atmosphere.compute_transmission(scene), scene.window_transmission
    factors = (scene.emissivity, air, window)
    if not (planck.is_valid and all(0 < factor < _MAX_FACTOR for factor in factors)):
        return None
    stray_terms = (
        (window * air * (1 - scene.emissivity), scene.reflected_temperature),
        (window * (1 - air), scene.air_temperature),
        (1 - window, scene.window_temperature),
    )
    with np.errstate(all="ignore"):
        stray_signal = sum(
            weight * planck.compute_signal(celsius) for weight, celsius in stray_terms if weight
        )
    if not np.isfinite(stray_signal):
        return None
    return CountConverter(planck, window * air * scene.emissivity, float(stray_signal) - planck.o)
