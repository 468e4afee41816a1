"""The MANTRA study's sixteen features of each region's curve, and further feature sets.

Curves are (examples, regions, 1 + samples): the baseline over ambient before the cycle, then the
rise over that baseline. Stills have no samples.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from undersight import transforms

POLYNOMIAL_FEATURES = tuple(f"a{power}" for power in range(8))
PCA_FEATURES = tuple(f"v{number}" for number in range(1, 5))
PAPER_FEATURES = (*POLYNOMIAL_FEATURES, "Fm", "Fp", *PCA_FEATURES, "skewness", "kurtosis")
_FEATURE_SETS = {
    "profile": ("start", "first third", "second third", "last third"),
    "v1 to v4": PCA_FEATURES,
    "a0 to a2": POLYNOMIAL_FEATURES[:3],
    "all sixteen": PAPER_FEATURES,
}
# Most robust first: a later feature is selected only if its loss is significantly lower.
STILL_FEATURES = ("level pattern", "level")
RECORDING_FEATURES = ("rise pattern", "rise", *STILL_FEATURES, *_FEATURE_SETS, *PAPER_FEATURES)
_NOISE_FLOOR_FRACTION = 0.005  # of the largest curve value

_GroupExtractor = Callable[[], Sequence[np.ndarray] | np.ndarray]


def count_feature_values(feature: str) -> int:
    """Return the number of values per region of a feature or feature set."""
    return len(_FEATURE_SETS.get(feature, (feature,)))


@dataclass(eq=False)
class FeatureExtractor:
    """Computes features from curves.

    Attributes
    ----------
    times : the time of each sample.
    centre, basis : the mean curve and the principal components of the training examples.
    noise_floor : the amplitude below which proportions between regions are mostly noise.
    """

    times: np.ndarray
    centre: np.ndarray
    basis: np.ndarray
    noise_floor: float

    @classmethod
    def fit(cls, curves: np.ndarray, times: np.ndarray) -> "FeatureExtractor":
        """Fit the PCA basis to training ``curves``. Each component's largest weight is positive."""
        noise_floor = _NOISE_FLOOR_FRACTION * float(np.abs(curves).max()) or 1.0
        if curves.shape[2] == 1:
            return cls(times[:0], times[:0], times[:0], noise_floor)
        frames = _convert_to_frames(curves)
        centre = frames.mean(axis=(1, 2))
        scores = transforms.pct(frames, min(len(PCA_FEATURES), frames[0].size)).images
        basis = np.zeros((len(PCA_FEATURES), len(times)))
        basis[: len(scores)] = np.tensordot(
            scores, frames - centre[:, None, None], ([1, 2], [1, 2])
        )
        basis /= np.linalg.norm(basis, axis=1, keepdims=True) + 1e-30
        basis *= np.sign(np.take_along_axis(basis, np.abs(basis).argmax(axis=1)[:, None], 1))
        return cls(times, centre, basis, noise_floor)

    def extract_values(self, curves: np.ndarray, feature: str) -> np.ndarray:
        """Return (examples, values) of one feature or feature set."""
        if feature.endswith(" pattern"):
            # Load and warm-up scale all regions together; a fault changes their proportions.
            values = self.extract_values(curves, feature.removesuffix(" pattern"))
            rms = np.sqrt(np.mean(values**2, axis=1, keepdims=True) + self.noise_floor**2)
            return np.hstack([values / rms, np.log(rms)])
        names = _FEATURE_SETS.get(feature, (feature,))
        columns: dict[str, np.ndarray] = {}
        for group, extract_group in self._build_group_extractors(curves).items():
            if set(group) & set(names):
                columns |= zip(group, extract_group(), strict=True)
        # The moments of a constant curve are NaN.
        return np.nan_to_num(np.hstack([columns[name] for name in names]).astype(float))

    def _build_group_extractors(self, curves: np.ndarray) -> dict[tuple[str, ...], _GroupExtractor]:
        baseline, rise = curves[..., 0], curves[..., 1:]
        if not rise.size:
            return {("level",): lambda: [baseline]}
        frames, times = _convert_to_frames(curves), self.times
        return {
            ("level", "rise"): lambda: [frames.mean(axis=0), rise.mean(axis=2)],
            _FEATURE_SETS["profile"]: lambda: [
                baseline,
                *(third.mean(axis=2) for third in np.array_split(rise, 3, axis=2)),
            ],
            POLYNOMIAL_FEATURES: lambda: transforms.polynomial(frames, times).images,
            ("Fm",): lambda: transforms.modulus(frames, times, 1).images,
            # The phase of a rising curve is near ±π, where the angle would wrap.
            ("Fp",): lambda: transforms.ppt(frames, times, 1).images % (2 * np.pi),
            PCA_FEATURES: lambda: np.tensordot(self.basis, frames - self.centre[:, None, None], 1),
            ("skewness", "kurtosis"): lambda: transforms.moments(frames).images,
        }


def _convert_to_frames(curves: np.ndarray) -> np.ndarray:
    """Return temperatures over ambient as (samples, examples, regions), for the transforms."""
    return np.ascontiguousarray(np.moveaxis(curves[..., :1] + curves[..., 1:], 2, 0))
