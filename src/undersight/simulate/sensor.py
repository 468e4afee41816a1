"""Noise model of a thermal camera."""

import numpy as np

from undersight.simulate.specimen import Camera


class SensorModel:
    """Temporal noise, fixed pattern, saturation and dead pixels, deterministic per frame index."""

    def __init__(self, camera: Camera, ambient: float, seed: int) -> None:
        self.camera, self.seed = camera, seed
        rng = np.random.default_rng([seed, 0])
        shape = (camera.rows, camera.columns)
        pattern = ambient + camera.fixed_pattern * rng.standard_normal(shape)
        self.offset = pattern.astype(np.float32)
        self.stripes = [
            np.float32(sigma) * rng.standard_normal((camera.frames, *stripe_shape), np.float32)
            for sigma, stripe_shape in (
                (camera.column_noise, (1, camera.columns)),
                (camera.row_noise, (camera.rows, 1)),
            )
            if sigma
        ]
        dead_count = min(camera.dead_pixels, self.offset.size)
        self.dead_indices = np.unravel_index(
            rng.choice(self.offset.size, dead_count, replace=False), shape
        )
        self.dead_values = ambient + rng.uniform(-10, 30, dead_count)

    def record_frames(self, rise: np.ndarray, first_frame: int = 0) -> np.ndarray:
        """Convert float32 (frames, rows, columns) rises in K to readings in °C, in place."""
        camera, span = self.camera, slice(first_frame, first_frame + len(rise))
        rise += self.offset
        for stripes in self.stripes:
            rise += stripes[span]
        for frame_index, frame in enumerate(rise if camera.noise else [], first_frame):
            rng = np.random.default_rng([self.seed, 1, frame_index])
            frame += np.float32(camera.noise) * rng.standard_normal(frame.shape, np.float32)
        rise[:, self.dead_indices[0], self.dead_indices[1]] = self.dead_values
        if camera.saturation is not None:
            np.minimum(rise, camera.saturation, out=rise)
        return rise
