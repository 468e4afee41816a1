"""Batches of augmented crops, each a deterministic function of the seed and the step."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from undersight.learn.detection.examples import Target, TrainingExample
from undersight.learn.detection.images import MAX_OPENCV_CHANNELS, isolate_boxes, standardize_frame
from undersight.learn.detection.layout import NetworkLayout, pad_boxes
from undersight.learn.detection.postprocessing import make_pixel_transform, warp_mask
from undersight.learn.detection.recipes import Augmentation

MASK_SIDE = 56
_RGB_BORDER = [116] * 3  # about ImageNet's mean


@dataclass(frozen=True)
class CropParameters:
    """The ranges of the augmentations, whose probabilities are in `Augmentation`.

    Attributes
    ----------
    object_probability : of centring the crop of a larger image near an object.
    max_object_offset : of that object from the centre, as a fraction of the crop.
    min_visible_fraction : of a box's area; an object with less inside the crop is dropped.
    max_gain, max_offset : of the brightness change, in standardised units.
    """

    object_probability: float = 0.7
    max_object_offset: float = 0.4
    min_visible_fraction: float = 0.2
    max_rotation_degrees: float = 12
    blur_sigma_range: tuple[float, float] = (0.4, 1.2)
    max_gain: float = 1.4
    max_offset: float = 0.3


_CROP = CropParameters()


@dataclass(frozen=True)
class BatchSampler:
    """Maps a step to its batch. Every example occurs once per epoch.

    A batch has "images" (n, channels, rows, columns), "boxes" (n, objects, 4), "classes"
    (n, objects) padded with -1 and, if ``with_masks``, "masks" (n, objects, 56, 56) in their boxes.
    """

    examples: Sequence[TrainingExample]
    layout: NetworkLayout
    augmentation: Augmentation
    with_masks: bool
    seed: int

    def __call__(self, step: int) -> dict[str, np.ndarray]:
        rng, batch_size = np.random.default_rng([self.seed, 0, step]), self.layout.batch_size
        images, visible_objects = [], []
        for sample_index in range(step * batch_size, (step + 1) * batch_size):
            epoch, position = divmod(sample_index, len(self.examples))
            order = np.random.default_rng([self.seed, 1, epoch]).permutation(len(self.examples))
            example = self.examples[order[position]]
            transform = self._sample_transform(example, rng)
            pixels, isolation = example.pixels, self.augmentation.isolation
            if isolation and rng.random() < isolation:
                pixels = isolate_boxes(pixels, example.boxes)
            images.append(self._render_crop(pixels, transform, rng))
            boxes = ((target, self._transform_box(target, transform)) for target in example.targets)
            visible_objects.append(
                [(target, box, transform) for target, box in boxes if box is not None]
            )

        object_count = max(1, *map(len, visible_objects))
        batch = {
            "images": np.stack(images).transpose(0, 3, 1, 2),
            "boxes": np.zeros((batch_size, object_count, 4), np.float32),
            "classes": np.full((batch_size, object_count), -1, np.int64),
        }
        if self.with_masks:
            batch["masks"] = np.zeros((batch_size, object_count, MASK_SIDE, MASK_SIDE), np.uint8)
        for image_index, objects in enumerate(visible_objects):
            for object_index, (target, box, transform) in enumerate(objects):
                index = image_index, object_index
                batch["boxes"][index], batch["classes"][index] = box, target.class_index
                if self.with_masks:
                    size = (MASK_SIDE, MASK_SIDE)
                    batch["masks"][index] = warp_mask(target.mask, target.box, box, size, transform)
        return batch

    def _sample_transform(self, example: TrainingExample, rng: np.random.Generator) -> np.ndarray:
        """The 3×3 transform from the example's (x, y) to the crop's."""
        augmentation = self.augmentation
        crop, size = np.array(self.layout.crop_size[::-1]), np.array(example.pixels.shape[1::-1])
        scale = np.full(2, augmentation.zoom ** rng.uniform(-1, 1))
        if rng.random() < augmentation.crop:
            scale /= rng.uniform(0.5, 1, 2)
        max_shift = (size - crop / scale) / 2  # negative if the image does not fill the crop
        shift = rng.uniform(-1, 1, 2) * max_shift
        if example.targets and rng.random() < _CROP.object_probability:
            box = example.targets[rng.integers(len(example.targets))].box
            offset = (
                rng.uniform(-_CROP.max_object_offset, _CROP.max_object_offset, 2) * crop / scale
            )
            object_shift = np.clip((box[:2] + box[2:] - size) / 2 + offset, -max_shift, max_shift)
            shift = np.where(max_shift > crop / scale / 4, object_shift, shift)
        is_flipped = rng.random(2) < (augmentation.horizontal_flip, augmentation.vertical_flip)
        angle = np.radians(rng.uniform(-1, 1) * _CROP.max_rotation_degrees)
        if rng.random() >= augmentation.rotation:
            angle = 0
        rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        transform = np.eye(3)
        transform[:2, :2] = rotation * np.where(is_flipped, -scale, scale)
        transform[:2, 2] = crop / 2 - transform[:2, :2] @ (size / 2 + shift)
        return transform

    def _render_crop(
        self, pixels: np.ndarray, transform: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        size = self.layout.crop_size[::-1]
        to_centres = make_pixel_transform(np.array([0, 0, 1, 1]), (1, 1))
        matrix = np.linalg.solve(to_centres, transform @ to_centres)[:2]
        if pixels.dtype == np.uint8:
            crop = standardize_frame(
                cv2.warpAffine(pixels, matrix, size, borderValue=_RGB_BORDER), 1
            )
        else:
            starts = range(0, pixels.shape[2], MAX_OPENCV_CHANNELS)
            groups = (pixels[..., start : start + MAX_OPENCV_CHANNELS] for start in starts)
            crop = np.dstack([cv2.warpAffine(channels, matrix, size) for channels in groups])
        if rng.random() < self.augmentation.blur:
            sigma = rng.uniform(*_CROP.blur_sigma_range)
            crop = cv2.GaussianBlur(crop, (5, 5), sigma).reshape(crop.shape)
        if rng.random() < self.augmentation.brightness:
            crop *= _CROP.max_gain ** rng.uniform(-1, 1)
            crop += rng.uniform(-_CROP.max_offset, _CROP.max_offset)
        return crop

    def _transform_box(self, target: Target, transform: np.ndarray) -> np.ndarray | None:
        """The box of an object in the crop, or None if too little of it is visible."""
        points = target.hull @ transform[:2, :2].T + transform[:2, 2]
        full_box = np.concatenate([points.min(axis=0), points.max(axis=0)])
        box = full_box.clip(0, self.layout.crop_size[::-1] * 2)
        sides, full_area = box[2:] - box[:2], (full_box[2:] - full_box[:2]).prod()
        if sides.min() <= 0 or sides.prod() < _CROP.min_visible_fraction * full_area:
            return None
        return pad_boxes(box) if self.layout.pads_boxes else box
