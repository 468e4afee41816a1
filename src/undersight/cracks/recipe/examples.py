"""Compose one training example: a surface, its cracks and distractors, and a camera model."""

import cv2
import numpy as np

from undersight.core.statistics import sample_log_uniform
from undersight.cracks.recipe import drawn_cracks, masonry
from undersight.cracks.recipe.camera import apply_camera_model, render_thermal_view
from undersight.cracks.recipe.distractors import add_distractors, render_uncracked_scene
from undersight.cracks.recipe.fields import (
    SIDE,
    Random,
    apply_soft_threshold,
    blur_image,
    sample_fractal_noise,
    sample_line_distance,
    sample_view,
)
from undersight.cracks.recipe.real_cracks import (
    CRACK,
    IGNORED,
    OBJECT,
    CrackLayer,
    chain_cracks,
    extract_crack,
    label_crack,
    select_crossing_cracks,
)
from undersight.cracks.recipe.sources import LabelledPhoto, TrainingSources
from undersight.cracks.recipe.surfaces import render_surface

Scene = tuple[np.ndarray, np.ndarray]  # float32 RGB radiance on any scale, and uint8 label bits

_MAX_CHAINED_PATCHES = 250


class ExampleGenerator:
    """Renders `SIDE`×`SIDE` training examples from ``sources``."""

    def __init__(self, sources: TrainingSources) -> None:
        self.sources = sources
        self.sound_greys = [_convert_to_grey(photo) for photo in sources.sound_patches]
        self.clutter = [_convert_to_grey(texture.albedo) for texture in sources.textures]
        patches = sources.cracked_patches[:_MAX_CHAINED_PATCHES]
        self.crossing_cracks = select_crossing_cracks(
            [label_crack(_convert_to_grey(photo)) for photo, _ in patches]
        )

    def render_example(self, rng: Random) -> np.ndarray:
        """Render a uint8 (rows, columns, 4) array: RGB and the label bits."""
        if rng.random() < 0.03:
            layer = drawn_cracks.draw_crack(rng)
            if rng.random() < 0.4 or layer.width > 14:
                layer = CrackLayer(layer.darkness * 0, layer.labels * 0, layer.width)
            field = render_uncracked_scene(rng, self.sound_greys, self.clutter)
            grey = render_thermal_view(rng, field, layer)
            return np.dstack([grey, grey, grey, layer.labels])
        image, labels = self._render_scene(rng)
        if rng.random() < 0.12:
            image, labels = _join_scenes(rng, (image, labels), self._render_scene(rng))
        return cv2.merge([*cv2.split(apply_camera_model(rng, image)), labels.astype(np.uint8)])

    def _render_scene(self, rng: Random) -> Scene:
        renderers, probabilities = zip(
            (self._render_wall, 0.16),
            (self._render_masonry_render, 0.07),
            (self._render_patch, 0.07),
            (self._render_object, 0.04),
            (self._render_scan, 0.33),
            (self._render_brickwork, 0.1),
            (self._render_plain_surface, 0.23),
            strict=True,
        )
        scene: Scene = renderers[rng.choice(len(renderers), p=probabilities)](rng)
        return scene

    def _render_wall(self, rng: Random) -> Scene:
        walls = self.sources.walls
        image, labels = _sample_photo(rng, walls[rng.integers(len(walls))], 0.55, 1.7)
        if rng.random() < 0.2:  # the grain of another material
            grain = self._render_material(rng)
            image *= (grain / grain.mean()) ** rng.uniform(0.15, 0.5)
        return _apply_distractors(rng, image, 0.35), labels

    def _render_masonry_render(self, rng: Random) -> Scene:
        renders = self.sources.renders
        image, labels = _sample_photo(rng, renders[rng.integers(len(renders))], 0.6, 1.5)
        return image + float(image.mean()) * rng.uniform(0, 0.6), labels  # its cracks are black

    def _render_patch(self, rng: Random) -> Scene:
        cracked, sound = self.sources.cracked_patches, self.sources.sound_patches
        if rng.random() < 0.55:
            return _sample_photo(rng, cracked[rng.integers(len(cracked))], 0.9, 1.3)
        photo = sound[rng.integers(len(sound))]
        return _sample_photo(rng, (photo, np.zeros(photo.shape[:2], np.uint8)), 0.8, 1.3)

    def _render_object(self, rng: Random) -> Scene:
        photo = self.sources.objects[rng.integers(len(self.sources.objects))]
        (view,) = sample_view(rng, [photo], sample_log_uniform(rng, 0.9, 1.6))
        return view + np.float32(2), np.full((SIDE, SIDE), OBJECT, np.uint8)

    def _render_scan(self, rng: Random) -> Scene:
        textures = self.sources.textures
        image, relief = masonry.render_texture(rng, textures[rng.integers(len(textures))])
        layers = []
        if rng.random() < 0.3:
            path, width = masonry.find_joint_path(rng, relief), sample_log_uniform(rng, 1.2, 13)
            layers = [drawn_cracks.draw_path_crack(rng, path, width, rng.uniform(0.25, 1))]
        elif rng.random() < 0.45:
            layers = self._sample_cracks(rng)
        return _add_cracks(rng, image, layers, 0.3)

    def _render_brickwork(self, rng: Random) -> Scene:
        materials = (self._render_material(rng) for _ in range(2))
        image, path, joint_width = masonry.draw_brickwork(rng, *materials)
        layers = []
        if rng.random() < 0.55:
            width = max(1.2, joint_width * sample_log_uniform(rng, 0.1, 0.9))
            roughness = 0 if rng.random() < 0.15 else rng.uniform(0.25, 1)
            layers = [drawn_cracks.draw_path_crack(rng, path, width, roughness)]
        elif rng.random() < 0.4:
            layers = self._sample_cracks(rng)
        return _add_cracks(rng, image, layers, 0.15)

    def _render_plain_surface(self, rng: Random) -> Scene:
        kind = rng.random()
        if kind < 0.15:
            line = drawn_cracks.draw_straight_line(rng)
            return _add_cracks(rng, self._render_material(rng), [line], 0.3)
        if kind < 0.27:
            crack = drawn_cracks.draw_straight_crack(rng)
            return _add_cracks(rng, self._render_material(rng), [crack], 0.2)
        if kind < 0.35:
            crack = drawn_cracks.draw_crack(rng)
            return _add_cracks(rng, self._render_material(rng), [crack], 0.2, is_light=True)
        field = render_uncracked_scene(rng, self.sound_greys, self.clutter)
        layers = self._sample_cracks(rng) if rng.random() < 0.72 else []
        return _add_cracks(rng, _convert_to_rgb(rng, field), layers, 1)

    def _render_material(self, rng: Random) -> np.ndarray:
        return _convert_to_rgb(rng, render_surface(rng, self.sound_greys))

    def _sample_cracks(self, rng: Random) -> list[CrackLayer]:
        kind, walls = rng.random(), self.sources.walls
        if kind < 0.27:
            return [extract_crack(rng, *walls[rng.integers(len(walls))])]
        if kind < 0.42 and self.crossing_cracks:
            return [chain_cracks(rng, self.crossing_cracks)]
        if kind < 0.5:
            return [drawn_cracks.draw_open_crack(rng)]
        layers = [drawn_cracks.draw_crack(rng) for _ in range(1 if rng.random() < 0.8 else 2)]
        return layers if max(layer.width for layer in layers) < 6 else layers[:1]


def _convert_to_grey(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def _convert_to_rgb(rng: Random, field: np.ndarray) -> np.ndarray:
    tint = rng.normal(0.03, 0.07)
    brightness = np.exp(field, dtype=np.float32)
    return cv2.merge([brightness * float(np.exp(tint * sign)) for sign in (1, 0, -1.3)])


def _sample_photo(rng: Random, source: LabelledPhoto, min_scale: float, max_scale: float) -> Scene:
    photo, labels = source
    masks = [((labels & bit) > 0) * np.uint8(255) for bit in (CRACK, IGNORED)]
    scale_factor = sample_log_uniform(rng, min_scale, max_scale)
    view, crack, ignored = sample_view(rng, [photo, *masks], scale_factor)
    labels = np.where(crack > 100, CRACK, np.where(ignored > 100, IGNORED, 0))
    return view + np.float32(2), labels.astype(np.uint8)


def _apply_distractors(rng: Random, image: np.ndarray, rate: float) -> np.ndarray:
    field = np.log(_convert_to_grey(image) / float(image.mean()) + 1e-3)
    if (modified := add_distractors(rng, field, rate)) is field:
        return image
    return np.asarray(image * np.exp(modified - field)[..., None], np.float32)


def _add_cracks(
    rng: Random,
    image: np.ndarray,
    layers: list[CrackLayer],
    distractor_rate: float,
    is_light: bool = False,
) -> Scene:
    """Blend ``layers`` into ``image`` at a contrast that exceeds the surface's own grain."""
    image = _apply_distractors(rng, np.asarray(image, np.float32), distractor_rate)
    if rng.random() < 0.06:
        image = masonry.add_vegetation(rng, image)
    labels = np.zeros((SIDE, SIDE), np.uint8)
    for layer in layers:
        brightness = _convert_to_grey(image) / float(image.mean())
        field, sigma = np.log(brightness + 0.05), max(0.7, layer.width / 3)
        grain = 1.25 * float(np.abs(blur_image(field, sigma) - blur_image(field, 3 * sigma)).mean())
        min_contrast = (0.04 + 3.2 * grain) * max(1, 2 / layer.width)
        min_contrast = float(np.clip(min_contrast, 0.07 + layer.width / 50, 0.72))
        if is_light or not layer.labels.any():
            min_contrast = max(min_contrast, 0.3)
        max_contrast = min(0.97, 4 * min_contrast) if rng.random() < 0.6 else 0.97
        contrast = sample_log_uniform(rng, min_contrast, max_contrast) * (-1 if is_light else 1)
        gain = np.maximum(1 - contrast * layer.darkness.astype(np.float32), 0.04)
        red, blue = rng.uniform((0.9, 0.95), (1, 1.15)).tolist()  # dirt in a crack is brownish
        gain, log_gain = gain.astype(np.float32), np.log(gain, dtype=np.float32)
        image = image * cv2.merge([np.exp(log_gain * red), gain, np.exp(log_gain * blue)])
        # Neither a short stub nor a stretch inside a black joint can be recognised.
        is_stub = np.count_nonzero(layer.labels) < 15 * max(2, layer.width)
        is_hidden = (layer.labels > 0) & (is_stub | (brightness < 0.2))
        labels |= np.where(is_hidden, np.uint8(IGNORED), layer.labels)
    return image, labels


def _join_scenes(rng: Random, first: Scene, second: Scene) -> Scene:
    """Join two scenes along a straight or ragged boundary."""
    distance = sample_line_distance(rng)
    if rng.random() < 0.4:
        distance = distance + sample_fractal_noise(rng, 60) * sample_log_uniform(rng, 1, 12)
    weight = apply_soft_threshold(distance, 0, sample_log_uniform(rng, 1, 3))[..., None]
    gain = float(first[0].mean() / second[0].mean()) * sample_log_uniform(rng, 0.5, 1.6)
    image = first[0] + (second[0] * gain - first[0]) * weight
    return image, np.where(distance > 0, second[1], first[1])
