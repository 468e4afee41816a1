"""The simulated control board, recorded by a simulated hand-held rig.

Components have heights, both lenses distort, the colour camera has motion blur, and the cameras
run at different rates. Rays are cast independently of the tracker's renderer.
"""

from dataclasses import dataclass, field
from functools import cache, cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from undersight.core.recording import Recording
from undersight.geometry import Camera, Pose, make_pose, transform_points
from undersight.geometry.calibration import Rig
from undersight.geometry.views import get_camera_position
from undersight.handheld.calibration.simulated_targets import intersect_plane, make_simulated_rig
from undersight.handheld.device.model import Device, flat_device
from undersight.handheld.streams.sources import Stream
from undersight.io.labels import Shape
from undersight.simulate.board import board_recording
from undersight.simulate.board_layout import (
    BOARD_SIZE_MM,
    COMPONENTS,
    PASSIVE_COMPONENTS,
    board_photo,
)

PHOTO_SHAPE = (480, 640)
_SIZE = np.array(BOARD_SIZE_MM)
_DISTANCE_MM = 275.0
_MIN_UNSAMPLED_SIDE_PX = 320  # a smaller thermal frame is supersampled
_HAND_HEIGHT, _SKIN, _SKIN_CELSIUS = 70.0, (205, 150, 125), 34.0
_EXPOSURE_S = 0.008
_MARGIN = 0.5  # the textured background around the board, in board sizes


def list_board_shapes() -> list[Shape]:
    """List the components' outlines on the board's photo."""
    scale = PHOTO_SHAPE[1] / BOARD_SIZE_MM[0]
    parts = COMPONENTS | PASSIVE_COMPONENTS
    return [
        Shape(name, tuple(np.multiply(part.box, scale).tolist())) for name, part in parts.items()
    ]


def make_board_device() -> Device:
    """Return the board as a user describes it: one photo with outlines, and no heights."""
    return flat_device(board_photo(PHOTO_SHAPE), list_board_shapes(), BOARD_SIZE_MM)


@dataclass(eq=False)
class Film:
    """Seven seconds of one cycle of the board in a `state`.

    `shake` scales the hand's motion, and `slant` is the mean view angle in degrees; with both 0
    the rig is on a tripod. Thermal timestamps are `latency` seconds late. From `hand[0]` to
    `hand[1]` seconds, an arm `hand[2]` mm wide passes over the board.
    """

    state: str = "normal"
    seed: int = 0
    fps: float = 30
    shake: float = 1
    slant: float = 15
    latency: float = 0
    hand: tuple[float, float, float] | None = None
    thermal_frames: int = 70
    rig: Rig = field(default_factory=make_simulated_rig)

    @cached_property
    def truth(self) -> Recording:
        """The board's temperatures from straight above, edge to edge."""
        return board_recording(
            self.state, self.seed, (180, 240), self.thermal_frames, vary_view=False
        )

    @cached_property
    def _motion(self) -> tuple[NDArray, NDArray, NDArray, NDArray]:
        rng = np.random.default_rng([self.seed, *self.state.encode()])
        heading = rng.uniform(0, 2 * np.pi)
        mean_pose = np.radians(self.slant) * np.array(
            [np.cos(heading), np.sin(heading), 0, 0, 0, 0]
        )
        hertz = rng.uniform([0.08, 0.3, 1, 5], [0.2, 0.7, 2.5, 9], (6, 4))
        # Rotations in radians and translations in mm: drift, sway, wobble and tremor.
        rotations, translations = [0.08, 0.03, 0.006, 0.001], [7, 4, 1.5, 0.4]
        sizes = (
            self.shake
            * np.array([rotations] * 3 + [translations] * 3)
            * rng.uniform(0.6, 1.2, (6, 4))
        )
        return mean_pose, sizes, hertz, rng.uniform(0, 2 * np.pi, (6, 4))

    def get_pose(self, time: float) -> Pose:
        """Return the board's true pose in the colour camera."""
        mean_pose, sizes, hertz, phases = self._motion
        state_vector = mean_pose + (sizes * np.sin(2 * np.pi * hertz * time + phases)).sum(axis=1)
        pose = make_pose(state_vector[:3], np.add(state_vector[3:], [4, 0, _DISTANCE_MM]))
        return pose @ make_pose([0, 0, 0], [*(-_SIZE / 2), 0])

    def make_colour_stream(self) -> Stream:
        """Return the colour frames, which are rendered on demand."""
        times = np.arange(-0.021, 6.93 + 1 / self.fps, 1 / self.fps, dtype=np.float64)
        return Stream(lambda indices: (self.colour_frame(times[k]) for k in indices), times)

    def colour_frame(self, time: float) -> NDArray:
        camera, pose, background = self.rig.colour, self.get_pose(time), _make_background()
        positions, walls = _cast_rays(camera, pose)
        pixels = (positions + np.float32(_MARGIN * _SIZE)) * np.float32(
            PHOTO_SHAPE[1] / _SIZE[0]
        ) - 0.5
        image = _sample_texture(background, pixels, cv2.BORDER_REFLECT)
        image[walls] //= 2
        if (hand := self._render_hand(camera, pose, time)) is not None:
            image[hand] = _SKIN
        centre = [*(_SIZE / 2), 0]
        blur_ends = camera.project(
            [transform_points(self.get_pose(time + s), centre) for s in (0, _EXPOSURE_S)]
        )
        blur = np.hypot(0.6, (blur_ends[1] - blur_ends[0]) / np.sqrt(12))
        image = cv2.GaussianBlur(image, (5, 5), blur[0], sigmaY=blur[1])
        noise = _make_sensor_noise(camera.shape)
        start = round(time * 1000) % (len(noise) - len(image))
        exposure = 0.9 + 0.08 * np.sin(time + self.seed)
        return cv2.addWeighted(image, exposure, noise[start : start + len(image)], 1, -16)

    def thermal(self) -> Recording:
        """Return the thermal camera's recording, in °C."""
        camera, truth = self.rig.thermal, self.truth
        fine = camera.resize_to((2 * camera.shape[0], 2 * camera.shape[1]))
        fine = fine if max(camera.shape) < _MIN_UNSAMPLED_SIDE_PX else camera
        rng = np.random.default_rng([self.seed, 1, *self.state.encode()])
        frames = 0.05 * rng.standard_normal((len(truth.frames), *camera.shape), np.float32)
        frames += 0.04 * rng.standard_normal(camera.shape, np.float32)
        background, scale = (
            float(np.median(truth.frames[0])) - 1.5,
            truth.frames.shape[2] / _SIZE[0],
        )
        assert truth.times is not None
        positions = None
        for frame, board, time in zip(frames, truth.frames, truth.times, strict=True):
            pose = self.rig.pose @ self.get_pose(time)
            positions = _cast_rays(fine, pose)[0] if self.shake or positions is None else positions
            view = (
                _sample_texture(
                    board - background, positions * np.float32(scale) - 0.5, cv2.BORDER_CONSTANT
                )
                + background
            )
            if (hand := self._render_hand(fine, pose, time)) is not None:
                view[hand] = _SKIN_CELSIUS
            frame += cv2.resize(view, camera.shape[::-1], interpolation=cv2.INTER_AREA)
        metadata = {"simulated": True}
        return Recording(
            frames, truth.times + self.latency, "°C", None, metadata, source=truth.source
        )

    def _render_hand(self, camera: Camera, pose: Pose, time: float) -> NDArray[np.bool_] | None:
        if self.hand is None or not self.hand[0] < time < self.hand[1]:
            return None
        start, stop, width = self.hand
        centre = np.interp(time, (start, stop), (-width / 2 - 50, _SIZE[0] + width / 2 + 50))
        return abs(intersect_plane(camera.rays, pose, -_HAND_HEIGHT)[..., 0] - centre) < width / 2


def _sample_texture(image: NDArray, pixels: NDArray, border: int) -> NDArray:
    return cv2.remap(image, pixels, None, cv2.INTER_LINEAR, borderMode=border)


def _cast_rays(camera: Camera, pose: Pose) -> tuple[NDArray, tuple[NDArray, ...]]:
    """Return the board position (x, y) in mm of each pixel, and the pixels on side walls."""
    positions, camera_position = (
        intersect_plane(camera.rays, pose),
        get_camera_position(pose).astype(np.float32),
    )
    floor, walls = positions.copy(), np.zeros(camera.shape, bool)
    parts = sorted((COMPONENTS | PASSIVE_COMPONENTS).values(), key=lambda part: part.height)
    corners = [[(x, y, z) for x in b[::2] for y in b[1::2] for z in (0, -h)] for b, h in parts]
    for (box, height), corner_pixels in zip(
        parts, camera.project(transform_points(pose, corners)), strict=True
    ):
        (left, top), (right, bottom) = np.clip(
            [corner_pixels.min(0), corner_pixels.max(0) + 2], 0, None
        ).astype(int)
        window = np.s_[top:bottom, left:right]
        # A ray runs from the camera at 0 to the board at 1; intersect it with each slab.
        directions = [floor[window][..., axis] - camera_position[axis] + 1e-6 for axis in (0, 1)]
        roof = 1 + height / camera_position[2]
        entry, exit_fraction = np.full(directions[0].shape, roof), np.ones_like(directions[0])
        for axis in (0, 1):
            first_plane, second_plane = (
                (edge - camera_position[axis]) / directions[axis] for edge in box[axis::2]
            )
            entry = np.maximum(entry, np.minimum(first_plane, second_plane))
            exit_fraction = np.minimum(exit_fraction, np.maximum(first_plane, second_plane))
        hit = entry < exit_fraction
        for axis in (0, 1):
            intersection = (camera_position[axis] + entry * directions[axis]).clip(
                box[axis] + 0.4, box[axis + 2] - 0.4
            )
            np.copyto(positions[window][..., axis], intersection, where=hit)
        np.copyto(walls[window], entry > roof, where=hit)
    return positions, np.unravel_index(np.flatnonzero(walls), walls.shape)


@cache
def _make_background() -> NDArray:
    """Return the board on a mottled background, lit differently from its photo."""
    rows, columns = (round(length * _MARGIN) for length in PHOTO_SHAPE)
    shape = PHOTO_SHAPE[0] + 2 * rows, PHOTO_SHAPE[1] + 2 * columns
    texture = np.random.default_rng(0).normal(0, 14, (12, 60)).astype(np.float32)
    background = cv2.resize(texture, shape[::-1], interpolation=cv2.INTER_CUBIC)[..., None]
    background = background + np.array([150, 140, 125], np.float32)
    background[rows:-rows, columns:-columns] = board_photo(PHOTO_SHAPE)
    light = np.linspace(0.7, 1.15, shape[1])[:, None] * [1.05, 1, 0.9]
    return cv2.GaussianBlur((background * light + 8).clip(0, 255).astype(np.uint8), (0, 0), 0.6)


@cache
def _make_sensor_noise(shape: tuple[int, int]) -> NDArray:
    noise = np.random.default_rng(0).normal(16, 3, (shape[0] + 97, shape[1], 3))
    return noise.clip(0, 32).astype(np.uint8)
