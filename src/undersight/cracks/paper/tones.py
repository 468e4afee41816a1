"""A photo's histogram, its cumulative distribution and its five tonal zones."""

from dataclasses import dataclass

import numpy as np

from undersight.core.result import Curves, Figure, Row

# The paper gives no bounds, but describes narrow ends and wide midtones.
ZONES = {
    "blacks": range(0, 16),
    "shadows": range(16, 80),
    "midtones": range(80, 176),
    "highlights": range(176, 240),
    "whites": range(240, 256),
}
MAX_CLIPPED_FRACTION = 0.01
_SECTION = "Tones"
_LEVELS = np.arange(256)


@dataclass(frozen=True, eq=False)
class ToneHistogram:
    """How many pixels have each of the 256 grey levels. Make one with `from_image`.

    >>> tones = ToneHistogram.from_image(np.uint8([[0, 100, 100, 200]]))
    >>> float(tones.cdf[100]), tones.entropy, tones.zones()[2]["pixels (%)"]
    (0.75, 1.5, 50.0)
    """

    counts: np.ndarray

    @classmethod
    def from_image(cls, grey: np.ndarray) -> "ToneHistogram":
        """Count the grey levels of a uint8 (rows, columns) image."""
        bands = np.array_split(grey.ravel(), grey.size // 2**20 + 1)  # bincount widens its input
        return cls(np.sum([np.bincount(band, minlength=256) for band in bands], axis=0))

    @property
    def fractions(self) -> np.ndarray:
        return self.counts / self.counts.sum()

    @property
    def cdf(self) -> np.ndarray:
        """The fraction of the pixels at or below each level."""
        return self.counts.cumsum() / self.counts.sum()

    @property
    def entropy(self) -> float:
        """In bits: 0 for a blank image, and 8 where all levels are equally common."""
        nonzero = self.fractions[self.counts > 0]
        return float(nonzero @ np.log2(1 / nonzero))

    @property
    def cdf_gap(self) -> float:
        """The CDF's greatest distance from a straight line: 0 for evenly spread tones."""
        return float(np.abs(self.cdf - (_LEVELS + 1) / 256).max())

    def zones(self) -> list[Row]:
        """Tabulate the percentage of pixels in each of the five zones."""
        return [
            {
                "zone": name,
                "grey levels": f"{levels[0]} to {levels[-1]}",
                "pixels (%)": round(100 * float(self.fractions[levels].sum()), 2),
            }
            for name, levels in ZONES.items()
        ]

    def list_warnings(self) -> list[str]:
        """Warn of each end of the range with at least `MAX_CLIPPED_FRACTION` of the pixels."""
        ends = (
            ("Shadows", "black", self.fractions[0]),
            ("Highlights", "white", self.fractions[-1]),
        )
        return [
            f"{zone} are clipped: {fraction:.1%} of the pixels are pure {colour}, "
            "so a crack there cannot be seen."
            for zone, colour, fraction in ends
            if fraction >= MAX_CLIPPED_FRACTION
        ]

    def build_figures(self) -> list[Figure]:
        """The histogram, with a line for each zone, and the CDF."""
        x, percent = _LEVELS.tolist(), 100 * self.fractions
        zones = {
            name: np.where(np.isin(_LEVELS, levels), percent, np.nan).tolist()
            for name, levels in ZONES.items()
        }
        cdf = {"photo": self.cdf.tolist(), "even tones": ((_LEVELS + 1) / 256).tolist()}
        return [
            Figure(
                _SECTION,
                "Histogram",
                Curves(x, zones, "grey level", "pixels (%)"),
                f"Entropy {self.entropy:.2f} of 8 bits.",
            ),
            Figure(
                _SECTION,
                "Cumulative distribution",
                Curves(x, cdf, "grey level", "fraction of pixels"),
                f"At most {self.cdf_gap:.2f} from the straight line.",
            ),
        ]
