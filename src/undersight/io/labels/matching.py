"""Match parsed label records to the images and recordings of a data set."""

from pathlib import Path

from undersight.core.errors import FormatError, InputError
from undersight.core.text import format_count
from undersight.io.images import IMAGE_SUFFIXES
from undersight.io.labels import naming, shapes
from undersight.io.labels.contract import ImageRecord, ParsedLabels
from undersight.io.labels.dataset_file import DatasetFile
from undersight.io.labels.formats.masks import MASK_SUFFIXES
from undersight.io.labels.grouping import LocatedImage
from undersight.io.labels.inventory import INPUT_SUFFIXES, RECORDING_SUFFIXES, Inventory
from undersight.io.labels.provenance import ExportManifests
from undersight.io.labels.registry import FORMATS
from undersight.io.labels.sizes import ANNOTATABLE_SUFFIXES, has_size, read_image_size
from undersight.io.labels.types import LabelledImage, Size
from undersight.io.names import format_names
from undersight.io.recordings.loader import read

_MAX_LISTED_NAMES = 3


def locate_images(
    parsed: ParsedLabels,
    format_name: str,
    inventory: Inventory,
    manifests: ExportManifests,
    need_images: bool,
) -> list[LocatedImage]:
    """Return one item per labelled image, with its shapes in pixels and clipped to the image.

    Warnings are added to ``parsed``. Raises InputError if no image is usable.
    """
    items: dict[Path, LocatedImage] = {}
    missing_records, empty_shape_files = [], []
    for record in parsed.records:
        image_file = record.image_file or _find_record_image(record, format_name, inventory)
        if image_file is None and (need_images or record.is_normalized):
            missing_records.append(record)
            continue
        file = image_file or _make_placeholder_file(record)
        size = _validate_size(record, image_file.path) if image_file else record.size
        scaled = record.shapes
        if record.is_normalized and size:
            scaled = [shapes.resize_shape(shape, (1, 1), size) for shape in scaled]
        clipped = [part for shape in scaled if (part := shapes.clip_shape(shape, size))]
        empty_shape_files += [file.name] * (len(scaled) - len(clipped))
        item = LocatedImage(LabelledImage(file.path, clipped, size), file, record.file)
        item.image.read_preview = None if image_file else record.read_embedded_image
        if file.path in items:
            item = _merge_duplicates(items[file.path], item, manifests)
        items[file.path] = item
    if not items:
        raise _make_missing_images_error(missing_records, format_name, inventory)
    if missing_records:
        names = (record.image_name or record.file.name for record in missing_records)
        parsed.warnings.append(
            f"Skipped the labels of {format_count(len(missing_records), 'missing image')}: "
            f"{format_names(names, _MAX_LISTED_NAMES)}."
        )
    if empty_shape_files:
        parsed.warnings.append(
            f"Skipped {format_count(len(empty_shape_files), 'shape')} with no area inside the "
            f"image, in {format_names(dict.fromkeys(empty_shape_files), _MAX_LISTED_NAMES)}."
        )
    return list(items.values())


def _find_record_image(
    record: ImageRecord, format_name: str, inventory: Inventory
) -> DatasetFile | None:
    """A per-image label file is matched by its own name first: renaming outdates the stated one."""
    label_file, parts = record.file, naming.split_path(record.image_name)
    if FORMATS[format_name].FILE_NAME or (parts and naming.get_stem(parts[-1]) == label_file.stem):
        return inventory.find_image(record.image_name, label_file)
    same_stem = inventory.find_image(f"{label_file.stem}.*", label_file)
    if not parts or (same_stem and same_stem.suffix in IMAGE_SUFFIXES):
        return same_stem
    stated = inventory.find_image(record.image_name, label_file)
    is_frame_of_directory = same_stem and stated and same_stem.path in stated.path.parents
    return same_stem if is_frame_of_directory else stated or same_stem


def _make_placeholder_file(record: ImageRecord) -> DatasetFile:
    parts = naming.split_path(record.image_name) or (record.file.stem + ".png",)
    return DatasetFile(
        record.file.path.parent.joinpath(*parts), record.file.directories + parts[:-1]
    )


def _make_missing_images_error(
    records: list[ImageRecord], format_name: str, inventory: Inventory
) -> InputError:
    if not records:
        return InputError(f"{inventory.source}: the {format_name} labels list no image")
    names = (record.image_name or record.file.stem for record in records)
    advice = "Put them in that directory, or in a subdirectory named images"
    if records[0].read_embedded_image:
        advice += ", or unpack the images embedded in the labels with `undersight labels`"
    return InputError(
        f"{inventory.source}: none of the images that the {format_name} labels name "
        f"({format_names(names, _MAX_LISTED_NAMES)}) is in {inventory.root}. {advice}"
    )


def _validate_size(record: ImageRecord, image_path: Path) -> Size:
    size = read_image_size(image_path)
    if record.size in (None, size) or has_size(image_path, record.size):
        return record.size or size
    cause = "The image was resized after labelling, or is a different one with the same name"
    if record.size == size[::-1]:
        cause = "The labelling tool may have ignored the photo's EXIF orientation"
    raise FormatError(
        record.file.path,
        f"it states {record.size[1]}×{record.size[0]} pixels, but {image_path.name} has "
        f"{size[1]}×{size[0]}. {cause}",
    )


def _merge_duplicates(
    first: LocatedImage, second: LocatedImage, manifests: ExportManifests
) -> LocatedImage:
    """Resolve an image that is labelled twice. An edited file replaces our own export."""
    first_shapes, second_shapes = (
        sorted((shape.label, shape.box) for shape in item.image.shapes) for item in (first, second)
    )
    if first_shapes == second_shapes:
        return first
    is_first_export = manifests.is_unedited_export(first.label_file.path)
    if is_first_export != manifests.is_unedited_export(second.label_file.path):
        return second if is_first_export else first
    common_classes = {label for label, _ in first_shapes} & {label for label, _ in second_shapes}
    is_mask_per_class = first.label_file.suffix in MASK_SUFFIXES and not common_classes
    if first.label_file is second.label_file or is_mask_per_class:
        first.image.shapes += second.image.shapes
        return first
    raise InputError(
        f"{first.file.name} has different labels in {first.label_file.path} and "
        f"{second.label_file.path}. Remove one, or pass the file to use"
    )


def find_negative_images(
    items: list[LocatedImage], parsed: ParsedLabels, format_name: str, inventory: Inventory
) -> list[LocatedImage]:
    """Return the unlabelled images that are known to show no object, and warn of the others."""
    if not inventory.source.is_dir():
        return []
    labelled = {(item.file.directories, naming.normalize_name(item.file.stem)) for item in items}
    suffixes_in_use = {(item.file.directories, item.file.suffix) for item in items}
    suffixes = {item.file.suffix for item in items} - {""}
    label_paths = {record.file.path for record in parsed.records}
    negatives, unlabelled_names = [], []
    for file in inventory.files:
        keys = {(file.directories, naming.normalize_name(name)) for name in (file.stem, file.name)}
        if file.suffix not in suffixes or keys & labelled or file.path in label_paths:
            continue
        is_declared = any(map(naming.is_negative_name, file.directories))
        has_labelled_siblings = (file.directories, file.suffix) in suffixes_in_use
        if not (has_labelled_siblings or is_declared) or inventory.is_mask(file):
            continue
        if is_declared or format_name == "yolo":
            image = LabelledImage(file.path, [], read_image_size(file.path))
            negatives.append(LocatedImage(image, file, file))
        if not is_declared:
            unlabelled_names.append(file.name)
    if unlabelled_names:
        count = format_count(len(unlabelled_names), "image")
        message = (
            f"Treated {count} without labels as negative, by YOLO's convention"
            if format_name == "yolo"
            else f"Skipped {count} without labels (put negatives in a directory of that name)"
        )
        parsed.warnings.append(f"{message}: {format_names(unlabelled_names, _MAX_LISTED_NAMES)}.")
    return negatives


def resolve_preview(item: LocatedImage, inventory: Inventory) -> None:
    """Assign labels drawn on ``panel.seq.png`` or ``panel.png`` to the recording ``panel.seq``."""
    preview, image = item.file, item.image
    if preview.suffix not in ANNOTATABLE_SUFFIXES or image.size is None:
        return
    siblings = inventory.files_by_directory[preview.directories]
    stem = naming.normalize_name(preview.stem)
    exact_match = siblings.get(stem)
    if exact_match and (exact_match.is_directory or exact_match.suffix in INPUT_SUFFIXES):
        recordings = [exact_match]
    else:
        names = (stem + suffix for suffix in (*RECORDING_SUFFIXES, ".tif"))
        recordings = [siblings[name] for name in names if name in siblings]
    for recording in recordings:
        try:
            frame_count, *size = read(recording.path).frames.shape
        except InputError:
            if recording is exact_match and not recording.is_directory:
                raise
            continue
        if tuple(size) == image.size and (frame_count > 1 or recording is exact_match):
            image.path, image.read_preview = recording.path, preview.path.read_bytes
            return
        if recording is exact_match:
            raise FormatError(
                preview.path,
                f"it is the preview of {recording.name}, which has {size[1]}×{size[0]} pixels, "
                f"but it has {image.size[1]}×{image.size[0]}",
            )
