"""``write_labels``: write labels as one file, or as a data set with its images."""

import filecmp
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path, PurePath, PurePosixPath

from undersight.core.errors import InputError
from undersight.core.files.atomic import write_atomically
from undersight.core.progress import track_step
from undersight.io.labels import naming, provenance
from undersight.io.labels.grouping import GROUP_TABLE_FILE
from undersight.io.labels.previews import render_preview
from undersight.io.labels.registry import get_format
from undersight.io.labels.sizes import ANNOTATABLE_SUFFIXES, read_image_size
from undersight.io.labels.types import LabelledImage, Labels
from undersight.io.recordings.frame_files import list_frame_files
from undersight.io.storage.output_directory import check_output_directory
from undersight.io.storage.serialization import encode_csv

Content = bytes | Path  # the bytes to write, or a file to copy
OutputFile = tuple[PurePath, Content]

_FILE_SUFFIX = re.compile(r"\.[A-Za-z]{2,4}")  # not the .2 or .v2 of a directory name
_RESULT_EXPORT_SUFFIXES = (".pdf", ".geojson", ".dxf", ".dcm")
_EDITABLE_SUFFIXES = (*ANNOTATABLE_SUFFIXES, ".tif", ".tiff", ".csv", ".xlsx")


def write_labels(labels: Labels, path: str | PathLike[str], format: str) -> list[str]:
    """Write labels in a format of docs/labels.md. No existing file is replaced.

    Parameters
    ----------
    labels : the data set.
    path : a directory, which also receives the images that are not in it yet and a PNG preview of
        each recording. For a single-file format, a path with that suffix gets only the labels.
    format : the format's name.

    Returns
    -------
    Warnings about information that the format cannot store.

    Raises
    ------
    InputError : ``labels`` has no images, ``path`` does not suit the format, or a file with
        different content exists. Nothing is written.

    Examples
    --------
    >>> from undersight.io.labels import Shape, read_labels
    >>> image = LabelledImage(Path("panel.jpg"), [Shape("void", (1, 2, 5, 9))], (48, 64))
    >>> file = getfixture("tmp_path") / "panel.json"
    >>> write_labels(Labels([image]), file, "coco")
    []
    >>> read_labels(file, need_images=False).images[0].shapes[0].box
    (1.0, 2.0, 5.0, 9.0)
    """
    label_format, output = get_format(format), _make_absolute(Path(path).expanduser())
    if not labels.images:
        raise InputError("labels: there are no images to write")
    file_suffix = PurePath(label_format.FILE_NAME).suffix if label_format.FILE_NAME else None
    is_single_file = output.suffix.lower() == file_suffix
    if output.suffix.lower() in _RESULT_EXPORT_SUFFIXES:
        raise InputError(f"output: {output.suffix} is not a label format; use `undersight export`")
    has_file_suffix = _FILE_SUFFIX.fullmatch(output.suffix) and not output.is_dir()
    if has_file_suffix and not is_single_file:
        expected = f"a directory or a {file_suffix} file" if file_suffix else "a directory"
        raise InputError(f"output: {format} labels need {expected}, but got {output.name}")
    directory = output.parent if is_single_file else output
    check_output_directory(directory, "labels", ())

    image_files: list[OutputFile] = []
    images = []
    relative_paths = _choose_image_paths(labels.images, directory, is_single_file)
    for image, relative_path in zip(labels.images, relative_paths, strict=True):
        if image.size is None and image.path.exists():
            image = replace(image, size=read_image_size(image.path))
        preview: Content = image.path
        if not is_single_file:
            relative_path, files = _collect_image_files(image, relative_path, directory)
            preview = dict(files).get(relative_path, directory / relative_path)
            image_files += files
        images.append(replace(image, path=relative_path, read_preview=_make_reader(preview)))
    encoded_images = images
    unique_names = {naming.normalize_name(image.path.name) for image in images}
    if label_format.FILE_NAME and len(unique_names) == len(images):
        # VIA and MakeSense identify the images opened in them by file name only.
        encoded_images = [replace(image, path=Path(image.path.name)) for image in images]
    label_files = list(label_format.encode_labels(Labels(encoded_images, labels.classes)))

    if is_single_file:
        _add_files([(PurePath(output.name), label_files[0][1])], directory)
    else:
        _add_files([*image_files, *label_files, *_encode_group_table(images)], directory)
        hashes = {provenance.hash_content(content) for _, content in label_files}
        hashes |= provenance.ExportManifests().read_hashes(directory)
        with write_atomically(directory / provenance.MANIFEST_FILE) as temporary_path:
            temporary_path.write_bytes(provenance.encode_manifest(hashes))
    return _list_format_warnings(labels, format.lower(), is_single_file)


def _make_absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (an image may be a symlink)


def _choose_image_paths(
    images: list[LabelledImage], directory: Path, is_single_file: bool
) -> list[Path]:
    """Each image's path relative to ``directory``: its current one, or else its destination."""
    paths = [_make_absolute(image.path) for image in images]
    if all(directory in path.parents and path.exists() for path in paths):
        return [path.relative_to(directory) for path in paths]
    names = [Path(path.name) for path in paths]
    if len({naming.normalize_name(path.stem) for path in paths}) < len(paths):
        common_directory = os.path.commonpath([path.parent for path in paths])
        names = [path.relative_to(common_directory) for path in paths]
    if is_single_file:
        return names
    splits = ["val" if image.split == "validation" else image.split or "" for image in images]
    return [Path("images", split, name) for split, name in zip(splits, names, strict=True)]


def _collect_image_files(
    image: LabelledImage, relative_path: Path, directory: Path
) -> tuple[Path, list[OutputFile]]:
    """The path of the image or preview to annotate, and the files to add for this image."""
    if not image.path.exists():
        return relative_path, [(relative_path, image.read_preview())] if image.read_preview else []
    file_size = read_image_size(image.path)  # raises for other files, so that none is copied
    files: list[OutputFile] = [(relative_path, image.path)]
    if image.path.is_dir():
        frame_paths = list_frame_files(image.path, None)[0]
        files = [(relative_path / frame_path.name, frame_path) for frame_path in frame_paths]
    if _make_absolute(image.path) == directory / relative_path:
        files = []
    is_annotatable = image.path.suffix.lower() in ANNOTATABLE_SUFFIXES and image.size == file_size
    if is_annotatable and not image.read_preview:
        return relative_path, files
    preview_path = relative_path.with_name(relative_path.name + ".png")
    if files or not (directory / preview_path).exists():
        preview = image.read_preview() if image.read_preview else render_preview(image.path)
        files.append((preview_path, preview))
    return preview_path, files


def _make_reader(content: Content) -> Callable[[], bytes] | None:
    if isinstance(content, bytes):
        return partial(bytes, content)
    is_annotatable = content.is_file() and content.suffix.lower() in ANNOTATABLE_SUFFIXES
    return content.read_bytes if is_annotatable else None


def _encode_group_table(images: list[LabelledImage]) -> Iterator[OutputFile]:
    if any(image.group or image.split for image in images):
        rows = [
            {"filename": image.path.as_posix(), "group": image.group, "split": image.split}
            for image in images
        ]
        yield PurePosixPath(GROUP_TABLE_FILE), encode_csv(rows)


def _add_files(files: list[OutputFile], directory: Path) -> None:
    """Add all of ``files`` to ``directory``, or none."""
    targets: dict[str, tuple[Path, Content]] = {}
    for relative_path, content in files:
        target = directory / relative_path
        if naming.normalize_name(str(target)) in targets:
            raise InputError(f"output: two images would share the file {relative_path}; rename one")
        if os.path.lexists(target) and not _has_content(target, content):
            raise InputError(
                f"output: {target} exists, and labels never replace a file; "
                "move it or choose another output"
            )
        targets[naming.normalize_name(str(target))] = target, content
    pending = [(target, content) for target, content in targets.values() if not target.exists()]
    directory.mkdir(parents=True, exist_ok=True)
    added_paths = []
    with (
        tempfile.TemporaryDirectory(prefix=".partial-", dir=directory) as staging_directory,
        track_step("Writing labels", len(pending)) as advance,
    ):
        for index, (_, content) in enumerate(pending):
            _write_content(content, Path(staging_directory, str(index)))
            advance(1)
        try:
            for index, (target, _) in enumerate(pending):
                target.parent.mkdir(parents=True, exist_ok=True)
                added_paths.append(Path(staging_directory, str(index)).rename(target))
        except BaseException:
            for path in added_paths:
                path.unlink()
            raise


def _has_content(path: Path, content: Content) -> bool:
    if not path.is_file():
        return False
    return filecmp.cmp(path, content) if isinstance(content, Path) else path.read_bytes() == content


def _write_content(content: Content, target: Path) -> None:
    if isinstance(content, bytes):
        target.write_bytes(content)
    elif content.suffix.lower() in _EDITABLE_SUFFIXES:
        shutil.copyfile(content, target)  # an edit through a hard link would change the original
    else:
        try:
            target.hardlink_to(content.resolve())  # a recording can have gigabytes
        except OSError:  # a different file system
            shutil.copyfile(content, target)


def _list_format_warnings(labels: Labels, format_name: str, is_single_file: bool) -> list[str]:
    has_crowds = any(shape.crowd for image in labels.images for shape in image.shapes)
    has_groups = any(image.group or image.split for image in labels.images)
    conditions = {
        f"The {format_name} format stores boxes only, so outlines became bounding boxes.": (
            labels.has_outlines and not get_format(format_name).HAS_OUTLINES
        ),
        "In masks, touching objects of one class merge, and separate parts become objects.": (
            format_name == "masks"
        ),
        f"The {format_name} format cannot mark crowds or difficult objects; the mark is lost.": (
            has_crowds and format_name not in ("coco", "voc")
        ),
        "One file stores no splits or groups; write to a directory to keep them.": (
            is_single_file and has_groups
        ),
        "Ultralytics requires `val`, so data.yaml lists the training images there too.": (
            format_name == "yolo" and all(image.split != "validation" for image in labels.images)
        ),
    }
    return [warning for warning, applies in conditions.items() if applies]
