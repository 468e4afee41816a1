"""Read the training data sets."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from undersight.core.errors import InputError
from undersight.cracks.classifier.dataset import list_dataset
from undersight.cracks.classifier.duplicates import compute_photo_fingerprint
from undersight.cracks.classifier.splits import split_photos
from undersight.cracks.recipe.fields import SIDE, Random
from undersight.cracks.recipe.masonry import ScannedTexture
from undersight.cracks.recipe.real_cracks import label_crack
from undersight.io import read_colour

LabelledPhoto = tuple[np.ndarray, np.ndarray]  # uint8 RGB pixels and uint8 label bits

WALL_SIDE = 416  # px
_TEXTURE_SIDE = 640  # px
_MAX_RENDER_SIDE = 384  # px
_MIN_RENDER_SIDE = 220  # px; smaller renders are close-ups without context
_MAX_GAP_BRIGHTNESS = 0.45  # of the median brightness
_RENDER_CRACK_CLASS = "2"
_HELD_OUT_PERIOD = 10
# Poly Haven assets that show fractures, which would be unlabelled cracks.
_FRACTURED_ASSETS = re.compile(
    "crack|broken|damaged|cliff|marble_rock|dark_rock|dry_ground|riverbed|rock_face|rock_pitted"
    "|peeling|clay_block|boulder"
)


@dataclass(frozen=True)
class TrainingSources:
    """The images from which training examples are composed."""

    walls: list[LabelledPhoto]
    renders: list[LabelledPhoto]
    cracked_patches: list[LabelledPhoto]
    sound_patches: list[np.ndarray]
    textures: list[ScannedTexture]
    objects: list[np.ndarray]


@dataclass(frozen=True)
class DatasetDirectories:
    """The directories of the five data sets."""

    walls: Path
    renders: Path
    patches: Path
    textures: Path
    objects: Path


def load_sources(rng: Random, directories: DatasetDirectories) -> TrainingSources:
    """Read the training part of each data set; raise InputError if one has no usable image."""

    def select_training(paths: Sequence[Path]) -> list[Path]:
        return [path for path in paths if not is_held_out(path)]

    cracked, sound = split_patches(directories.patches)["train"]
    sources = TrainingSources(
        [read_wall(path) for path in select_training(list_walls(directories.walls))],
        read_renders(select_training(list_images(directories.renders))),
        [label_patch(read_rgb(path)) for path in cracked],
        [read_rgb(path) for path in sound],
        [read_texture(rng, path) for path in select_training(list_textures(directories.textures))],
        [read_object_photo(path) for path in select_training(list_images(directories.objects))],
    )
    if empty := [name for name, images in vars(sources).items() if not images]:
        raise InputError(f"no usable training image for: {', '.join(empty)}")
    return sources


def split_patches(directory: Path) -> dict[str, tuple[list[Path], list[Path]]]:
    """Split the patches as ``cracks train`` does by default; each part is (cracked, sound)."""
    listing = list_dataset(directory)
    paths = [directory / name for name in listing.photos]
    fingerprints = np.stack([compute_photo_fingerprint(read_rgb(path)) for path in paths])
    return {
        name: (
            [paths[index] for index in part if listing.cracked[index]],
            [paths[index] for index in part if not listing.cracked[index]],
        )
        for name, part in split_photos(fingerprints, listing.cracked).get_parts().items()
    }


def list_walls(directory: Path) -> list[Path]:
    """List one file per wall photo; the data set holds several augmented copies of most."""
    paths = {_get_source_name(path): path for path in reversed(list_images(directory))}
    return sorted(paths.values())


def is_held_out(path: Path) -> bool:
    """Whether a file belongs to the tenth that is never trained on.

    Augmented copies of a wall photo and the maps of a texture share their source's assignment.
    """
    return zlib.crc32(_get_source_name(path).encode()) % _HELD_OUT_PERIOD == 0


def list_images(directory: Path, pattern: str = "*.jpg") -> list[Path]:
    """List the files under ``directory`` that match ``pattern``; raise InputError if none does."""
    if not (paths := sorted(directory.rglob(pattern))):
        raise InputError(f"{directory}: no file matches {pattern}")
    return paths


def list_textures(directory: Path) -> list[Path]:
    """List the albedo maps of the Poly Haven assets that have a height map and no fractures."""
    return [
        path
        for path in list_images(directory, "*_diff_1k.jpg")
        if _get_height_path(path).exists() and not _FRACTURED_ASSETS.search(path.name)
    ]


def read_rgb(path: Path) -> np.ndarray:
    """Read an image as uint8 RGB."""
    return read_colour(path).pixels


def read_polygon_photo(path: Path, side: int, class_id: str = "0") -> LabelledPhoto:
    """Read a YOLO image, resized to at most ``side`` px, and rasterise one class of polygons."""
    photo = read_rgb(path)
    if len(photo) > side:
        photo = cv2.resize(photo, (side, side), interpolation=cv2.INTER_AREA)
    shape = np.array(photo.shape[:2])
    canvas = np.zeros(3 * shape, np.uint8)
    for line in (path.parent.parent / "labels" / f"{path.stem}.txt").read_text().splitlines():
        label, *coordinates = line.split() or [""]
        if label == class_id and len(coordinates) >= 6:
            polygon = np.array(coordinates, float).reshape(-1, 2) * 3 * shape[::-1]
            cv2.fillPoly(canvas, [polygon.astype(np.int32)], 255)
    coverage = cv2.resize(canvas, photo.shape[1::-1], interpolation=cv2.INTER_AREA)
    return photo, (coverage > 110).astype(np.uint8)


def read_wall(path: Path) -> LabelledPhoto:
    """Read a wall photo without the black wedges that its publisher's shear left at the border."""
    photo, labels = read_polygon_photo(path, WALL_SIDE)
    for margin in range(0, len(photo) // 8, 4):
        window = np.s_[margin : len(photo) - margin, margin : photo.shape[1] - margin]
        if photo[window][[0, 0, -1, -1], [0, -1, 0, -1]].max(axis=1).min() > 25:
            break
    return photo[window].copy(), labels[window].copy()


def read_renders(paths: Sequence[Path]) -> list[LabelledPhoto]:
    """Read the rendered masonry images that are large enough to show their context."""
    renders = [read_polygon_photo(path, _MAX_RENDER_SIDE, _RENDER_CRACK_CLASS) for path in paths]
    return [render for render in renders if is_usable_render(*render)]


def is_usable_render(photo: np.ndarray, labels: np.ndarray) -> bool:
    """Whether a render shows context, and its polygons cover dark gaps rather than mortar."""
    if len(photo) < _MIN_RENDER_SIDE or not labels.any():
        return False
    return bool(np.quantile(photo[labels > 0], 0.6) < _MAX_GAP_BRIGHTNESS * np.median(photo))


def label_patch(photo: np.ndarray) -> LabelledPhoto:
    """Attach model-labelled crack pixels to an RGB patch that is known to be cracked."""
    return photo, label_crack(cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY)).labels


def read_texture(rng: Random, path: Path) -> ScannedTexture:
    """Read a random square of an asset, covering from 40% to all of its side."""
    albedo, height = read_rgb(path), read_rgb(_get_height_path(path))[..., 0]
    side = int(min(albedo.shape[:2]) * rng.choice((0.4, 0.625, 0.625, 1)))
    top, left = (rng.integers(length - side + 1) for length in albedo.shape[:2])
    window, output_side = np.s_[top : top + side, left : left + side], min(side, _TEXTURE_SIDE)
    height = cv2.resize(height, albedo.shape[1::-1])[window]
    height = cv2.resize(height, (output_side // 2,) * 2, interpolation=cv2.INTER_AREA)
    # Gains are limited so that a flat surface stays flat.
    gain = min(4, 255 / (float(np.ptp(height)) + 1))
    return ScannedTexture(
        cv2.resize(albedo[window], (output_side,) * 2, interpolation=cv2.INTER_AREA),
        cv2.convertScaleAbs(height - height.min(), alpha=gain),
    )


def read_object_photo(path: Path) -> np.ndarray:
    """Read a photo of something other than a structure, with its short side at `SIDE` px."""
    photo = read_rgb(path)
    scale_factor = SIDE / min(photo.shape[:2])
    return cv2.resize(photo, None, fx=scale_factor, fy=scale_factor, interpolation=cv2.INTER_AREA)


def _get_source_name(path: Path) -> str:
    return re.split(r"_jpg|\.rf\.|_diff|\.jpg", path.name)[0]


def _get_height_path(albedo_path: Path) -> Path:
    return albedo_path.with_name(albedo_path.name.replace("_diff_", "_disp_"))
