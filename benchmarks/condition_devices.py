"""Random devices that share no code with the simulated board, to test how `fit` generalises.

They differ in size, edge sharpness, excitation and camera stability. Fault k increases the power
of component k; fault 2 switches it off.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from undersight import Recording

DRIVES = ("pulse", "switched on", "from the first frame", "steady", "still", "periodic")
SHAPES = ((48, 64), (60, 80), (64, 64), (90, 120))
STATES = ("normal", "fault 0", "fault 1", "fault 2")


@dataclass
class SyntheticDevice:
    seed: int
    shape: tuple[int, int]
    drive: str
    centres: np.ndarray  # (x, y) from the centre, in frame heights
    sizes: np.ndarray
    powers: np.ndarray
    exponents: np.ndarray  # of the load, in each component's power
    time_constants: np.ndarray
    blur: float
    standby: float
    plate: float
    noise: float
    load: float
    view_jitter: float

    @classmethod
    def from_seed(cls, seed: int, **overrides: object) -> "SyntheticDevice":
        rng = np.random.default_rng(seed)
        count = rng.integers(4, 9)
        cells = rng.permutation(9)[:count]
        centres = 0.25 * (np.column_stack([cells % 3, cells // 3]) - 1)
        values = {
            "shape": SHAPES[rng.integers(len(SHAPES))],
            "drive": DRIVES[seed % len(DRIVES)],
            "centres": centres + rng.uniform(-0.055, 0.055, centres.shape),
            "sizes": rng.uniform(0.025, 0.065, centres.shape),
            "powers": rng.uniform(4, 15, count),
            "time_constants": rng.uniform(0.7, 4, count),
            "blur": rng.choice([0.004, 0.012, 0.03]),
            "standby": rng.choice([0, 0.3]),
            "plate": rng.choice([0, 0, 1.5]),
            "noise": rng.choice([0.02, 0.05, 0.2]),
            "load": rng.choice([0.02, 0.05, 0.1]),
            "view_jitter": rng.choice([0, 0.03]),
            "exponents": rng.choice([0, 1, 1, 2], count) if rng.random() < 0.6 else np.ones(count),
        }
        return cls(seed, **values | overrides)

    def simulate_recording(
        self,
        state: str,
        number: int,
        shift: tuple[float, float] = (0, 0),
        rotation: float = 0,
        scale_factor: float = 1,
        spot: float = 0,
    ) -> Recording:
        """``shift`` is in frame heights, ``rotation`` in degrees; ``spot`` is a new spot's rise."""
        fault = None if state == "normal" else int(state.split()[1])
        rng = np.random.default_rng([self.seed, number, 99 if fault is None else fault])
        load = rng.normal(1, self.load) ** self.exponents
        powers = self.powers * load * rng.normal(1, 0.02, len(load))
        if fault is not None:
            powers[fault] *= 0 if fault == 2 else rng.uniform(1.4, 1.7)
        rows, columns = self.shape
        y, x = (np.indices(self.shape) - np.reshape([rows - 1, columns - 1], (2, 1, 1)) / 2) / rows
        slope = rng.normal(0, 0.3) * x
        shifted = x + 1j * y - complex(*shift) - complex(*rng.uniform(-1, 1, 2)) * self.view_jitter
        position = (
            shifted
            * np.exp(-1j * np.radians(rotation + rng.uniform(-60, 60) * self.view_jitter))
            / scale_factor
        )

        def render_patch(centre: np.ndarray, size: np.ndarray) -> np.ndarray:
            distances = np.abs([position.real - centre[0], position.imag - centre[1]])
            return ndtr((np.reshape(size, (2, 1, 1)) - distances) / self.blur).prod(axis=0)

        images = [render_patch(*pair) for pair in zip(self.centres, self.sizes, strict=True)]
        images.append(render_patch(np.array([0.39, -0.38]), np.array([0.035, 0.035])))
        times = np.arange(1 if self.drive == "still" else 30) / 4
        responses = self._compute_responses(times, np.r_[self.time_constants, 2], rng)
        frames = np.tensordot((responses + self.standby) * np.r_[powers, spot], images, 1)
        frames += (
            rng.uniform(12, 32) + slope + self.plate * render_patch(np.zeros(2), np.full(2, 0.43))
        )
        frames = frames.astype(np.float32)
        frames += np.float32(self.noise) * rng.standard_normal(frames.shape, np.float32)
        return Recording(frames, times if len(times) > 1 else None, "°C", source=f"{number}")

    def _compute_responses(
        self, times: np.ndarray, time_constants: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        def compute_step_response(start: float) -> np.ndarray:
            return -np.expm1(-np.maximum(times[:, None] - start, 0) / time_constants)

        start = rng.uniform(0.3, 1.8)
        if self.drive == "pulse":
            return compute_step_response(start) - compute_step_response(start + 4)
        if self.drive == "periodic":
            return sum(
                compute_step_response(start + t) - compute_step_response(start + t + 1.2)
                for t in np.arange(0, 8, 2.4)
            )
        return compute_step_response(
            {"switched on": start, "from the first frame": 0}.get(self.drive, -100)
        )
