"""``read_labels``: detect a data set's format, parse its files and assemble the labels."""

from collections import defaultdict
from os import PathLike

from undersight.core.errors import InputError
from undersight.core.progress import track_step
from undersight.io.labels import grouping, matching, spelling
from undersight.io.labels.contract import ParsedLabels
from undersight.io.labels.dataset_file import DatasetFile
from undersight.io.labels.formats import masks
from undersight.io.labels.inventory import Inventory
from undersight.io.labels.provenance import ExportManifests
from undersight.io.labels.registry import FORMATS, get_format, translate_parse_errors
from undersight.io.labels.reserved_labels import is_reserved_label, remove_reserved_shapes
from undersight.io.labels.types import Labels
from undersight.io.names import format_names
from undersight.io.recordings.loader import resolve_existing_path

_ARCHIVE_SUFFIXES = (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar")


def read_labels(
    source: str | PathLike[str], *, need_images: bool = True, format: str | None = None
) -> Labels:
    """Read a label file or a data set directory, in any format of docs/labels.md.

    Parameters
    ----------
    source : a directory of images or recordings with their labels, or one label file.
    need_images : if false, labels whose image is missing are kept, with the size that they state.
    format : the format to read if there are several. Default: the one that covers most images.

    Returns
    -------
    The images with their shapes, splits and groups, the classes, and warnings.

    Raises
    ------
    InputError : there are no labels, none of their images exists, or an image is ambiguous.
    FormatError : a label file is damaged, or states a size that differs from its image's.

    Examples
    --------
    >>> file = getfixture("tmp_path") / "boxes.csv"
    >>> _ = file.write_text("void,10,20,30,40,panel.jpg,640,480")
    >>> labels = read_labels(file, need_images=False)
    >>> labels.format, labels.images[0].size, labels.images[0].shapes[0].box
    ('makesense', (480, 640), (10.0, 20.0, 40.0, 60.0))
    """
    if format is not None:
        get_format(format)
    source = resolve_existing_path(source)
    if source.is_file() and source.suffix.lower() in _ARCHIVE_SUFFIXES:
        raise InputError(f"{source} is an archive; unpack it and pass the directory")
    inventory = Inventory(source.parent if source.suffix.lower() in (".yaml", ".yml") else source)
    manifests = ExportManifests()
    files_by_format = _find_label_files(inventory, format and format.lower())
    format_name, parsed = _parse_best_format(files_by_format, inventory, manifests)

    items = matching.locate_images(parsed, format_name, inventory, manifests, need_images)
    items += matching.find_negative_images(items, parsed, format_name, inventory)
    images = [item.image for item in items]
    warnings = parsed.warnings + remove_reserved_shapes(images)
    grouping.assign_splits_and_groups(items, inventory)
    for item in items:
        matching.resolve_preview(item, inventory)
    classes = [name for name in dict.fromkeys(parsed.classes) if not is_reserved_label(name)]
    warnings += spelling.merge_spellings(images, classes) + grouping.check_split_leakage(images)
    return Labels(images, classes, format_name, list(dict.fromkeys(warnings)))


def _find_label_files(
    inventory: Inventory, requested_format: str | None
) -> dict[str, list[DatasetFile]]:
    files_by_format: dict[str, list[DatasetFile]] = defaultdict(list)
    for file in inventory.candidates:
        for name in [requested_format] if requested_format else FORMATS:
            if FORMATS[name].is_label_file(file, inventory):
                files_by_format[name].append(file)
                break
    if files_by_format:
        return files_by_format
    if requested_format in (None, "masks") and (files := masks.find_unmarked_masks(inventory)):
        return {"masks": files}
    description = f"{requested_format} labels" if requested_format else "labels"
    raise InputError(
        f"{inventory.source}: no {description} were found. Pass the directory that holds both the "
        "images and their labels, as COCO, VIA, LabelMe, Pascal VOC, YOLO, a CSV of boxes, or "
        "masks that are named after their images"
    )


def _parse_best_format(
    files_by_format: dict[str, list[DatasetFile]], inventory: Inventory, manifests: ExportManifests
) -> tuple[str, ParsedLabels]:
    """Prefer edited files to our own exports, then more images, then the registry's order."""

    def parse_format(name: str) -> ParsedLabels:
        parsed = ParsedLabels()
        with track_step("Reading labels", len(files_by_format[name])) as advance:
            for file in files_by_format[name]:
                with translate_parse_errors(file, name):
                    FORMATS[name].parse_file(file, inventory, parsed)
                advance(1)
        return parsed

    # Only a parse shows how many images a single-file format covers.
    parsed_formats = {
        name: parse_format(name) for name in files_by_format if FORMATS[name].FILE_NAME
    }

    def rank_format(name: str) -> tuple[bool, int, int]:
        files = files_by_format[name]
        is_edited = not all(manifests.is_unedited_export(file.path) for file in files)
        if name in parsed_formats:
            image_count = len(parsed_formats[name].records)
        elif name == "masks":  # an image can have several
            image_count = len({inventory.find_mask_image(file) for file in files})
        else:
            image_count = len(files)
        return is_edited, image_count, -list(FORMATS).index(name)

    names = list(files_by_format)
    best_name = max(names, key=rank_format) if len(names) > 1 else names[0]
    parsed = parsed_formats.get(best_name) or parse_format(best_name)
    if best_name == "masks":
        masks.resolve_classes(parsed)
    if others := [f"{n} ({files_by_format[n][0].name})" for n in names if n != best_name]:
        parsed.warnings.append(
            f"The {best_name} labels were read. To use those in {format_names(others)}, "
            "pass their file or directory."
        )
    return best_name, parsed
