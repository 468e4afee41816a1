"""The files of a data set, and the lookup of the image that a label file refers to.

A path in a label file is never opened. It only selects among the files listed here.
"""

import os
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import Literal

from undersight.core.errors import FormatError, LimitError
from undersight.io.images import IMAGE_SUFFIXES
from undersight.io.labels import naming
from undersight.io.labels.dataset_file import DatasetFile
from undersight.io.labels.naming import PathParts, normalize_name
from undersight.io.names import format_names, make_natural_sort_key
from undersight.io.recordings.frame_files import IGNORED_FILES
from undersight.io.storage.output_directory import list_written_files

MAX_FILES = 1_000_000
MAX_DEPTH = 8
RECORDING_SUFFIXES = tuple(
    ".seq .csq .fff .fpf .sfmov .ptw .irb .npy .npz .h5 .hdf5 .mat .avi .mp4 .mov .mkv .wmv "  # noqa: SIM905
    ".csv .tsv .asc .xlsx".split()
)
INPUT_SUFFIXES = IMAGE_SUFFIXES + RECORDING_SUFFIXES
_MAX_ANCESTOR_COUNT = 2
_MAX_SIBLING_DEPTH = 3
_SIDECAR_SUFFIXES = (".json", ".xml", ".txt")

_IndexKey = tuple[Literal["name", "stem", "base"], str]


class Inventory:
    """The files in and around ``source``, a directory or a label file.

    If the source is in a directory such as ``annotations`` or ``train``, the images and class
    lists next to that directory are included.

    Attributes
    ----------
    root : the data set's top directory.
    files : all files and directories.
    source_files : those under the source's own directory.
    candidates : the files that may hold labels.
    """

    def __init__(self, source: Path) -> None:
        self.source = source = Path(os.path.abspath(source))  # noqa: PTH100 (keep symlinks)
        start_directory = self.root = source if source.is_dir() else source.parent
        self.files: list[DatasetFile] = []
        self._visited: set[str] = set()
        start_parts: PathParts = ()
        while len(start_parts) < _MAX_ANCESTOR_COUNT and _is_subset_directory(self.root.name):
            start_parts, self.root = (self.root.name, *start_parts), self.root.parent
        max_depth = MAX_DEPTH if source.is_dir() else _MAX_SIBLING_DEPTH
        self._walk_directory(start_directory, start_parts, max_depth)
        self.source_files = list(self.files)
        for depth in reversed(range(len(start_parts))):
            self._walk_directory(self.root.joinpath(*start_parts[:depth]), start_parts[:depth], 0)
        # A complete data set can be named "masks" too. Its siblings are then unrelated.
        is_complete = source.is_dir() and any(
            file.is_directory
            and file.directories == start_parts
            and naming.is_image_name(file.name)
            for file in self.source_files
        )
        if any(map(naming.is_label_name, start_parts)) and not is_complete:
            for file in self.files[len(self.source_files) :]:
                if file.is_directory and naming.is_generic_name(file.name):
                    parts = (*file.directories, file.name)
                    self._walk_directory(file.path, parts, _MAX_SIBLING_DEPTH)
        self.candidates = [file for file in self.source_files if not file.is_directory]
        if not source.is_dir():
            self.candidates = [DatasetFile(source, start_parts)]

    def _walk_directory(self, directory: Path, parts: PathParts, max_depth: int) -> None:
        if (real_path := os.path.realpath(directory)) in self._visited:  # symlinks can form a loop
            return
        self._visited.add(real_path)
        result_files = list_written_files(directory, "result")
        with os.scandir(directory) as listing:
            entries = [entry for entry in listing if not IGNORED_FILES.fullmatch(entry.name)]
        if len(self.files) + len(entries) > MAX_FILES:
            raise LimitError(f"{self.source}: the limit for a data set is {MAX_FILES:,} files")
        for entry in sorted(entries, key=lambda entry: make_natural_sort_key(entry.name)):
            if entry.is_dir() and os.access(entry, os.R_OK):
                self.files.append(DatasetFile(directory / entry.name, parts, is_directory=True))
                if max_depth:
                    self._walk_directory(
                        directory / entry.name, (*parts, entry.name), max_depth - 1
                    )
            elif entry.is_file() and entry.name not in result_files:
                self.files.append(DatasetFile(directory / entry.name, parts))

    @cached_property
    def _index(self) -> dict[_IndexKey, dict[PathParts, list[DatasetFile]]]:
        """Images, recordings and directories by each form of their name, then by specific path."""
        index: dict[_IndexKey, dict[PathParts, list[DatasetFile]]] = {}
        for file in self.files:
            if file.suffix not in INPUT_SUFFIXES and not file.is_directory:
                continue
            keys: list[_IndexKey] = [
                ("name", normalize_name(file.name)),
                ("stem", normalize_name(file.stem)),
            ]
            is_generic_directory = file.is_directory and naming.is_generic_name(file.name)
            if not self.is_mask(file) and not is_generic_directory:
                keys.append(("base", naming.get_base_name(file.stem)))
            specific_parts = naming.get_specific_parts(file.directories)
            for key in keys:
                index.setdefault(key, {}).setdefault(specific_parts, []).append(file)
        return index

    @cached_property
    def files_by_directory(self) -> dict[PathParts, dict[str, DatasetFile]]:
        """The entries of each directory, by normalised name."""
        directories: dict[PathParts, dict[str, DatasetFile]] = defaultdict(dict)
        for file in self.files:
            directories[file.directories][normalize_name(file.name)] = file
        return directories

    def is_mask(self, file: DatasetFile) -> bool:
        """Return whether the name of ``file`` or of its directory marks it as a mask."""
        if not (naming.is_label_name(file.stem) or naming.is_label_directory(file.directories)):
            return False
        # A directory such as data_annotated holds the images themselves, each with its label file.
        if file.suffix in (".jpg", ".jpeg") or any(map(naming.is_annotated_name, file.directories)):
            siblings, stem = self.files_by_directory[file.directories], normalize_name(file.stem)
            return not any(stem + suffix in siblings for suffix in _SIDECAR_SUFFIXES)
        return True

    def find_image(self, name: str, label_file: DatasetFile) -> DatasetFile | None:
        """Return the image that ``label_file`` calls ``name``. Its suffix may be absent or differ.

        Raises FormatError if several images match equally well.
        """
        *directories, file_name = naming.split_path(name) or ("",)
        keys: list[_IndexKey] = [
            ("name", normalize_name(file_name)),
            ("stem", normalize_name(file_name)),
            ("stem", normalize_name(naming.get_stem(file_name))),
        ]
        images = (self._find_nearest(key, tuple(directories), label_file) for key in keys)
        return next(filter(None, images), None)

    def find_mask_image(self, mask: DatasetFile) -> DatasetFile | None:
        """Return the image with the name of ``mask``, ignoring words such as "mask" and "img".

        A plain ``mask.png`` belongs to the only image next to it, or else to its frame directory.
        """
        if naming.get_base_name(mask.stem):
            return self.find_image_by_base_name(mask.stem, mask)
        specific_parts = naming.get_specific_parts(mask.directories)
        unnamed_images = self._index.get(("base", ""), {}).get(specific_parts, [])
        sibling_images = [
            file
            for file in self.files_by_directory[mask.directories].values()
            if file.suffix in INPUT_SUFFIXES and not self.is_mask(file)
        ]
        for images in (unnamed_images, sibling_images):
            if len(images) == 1:
                return images[0]
        if not mask.directories:
            return DatasetFile(self.root, (), is_directory=True) if sibling_images else None
        siblings = self.files_by_directory[mask.directories[:-1]]
        return siblings.get(normalize_name(mask.directories[-1]))

    def find_image_by_base_name(self, stem: str, mask: DatasetFile) -> DatasetFile | None:
        """Return the image nearest to ``mask`` with the base name of ``stem``, or that + "raw"."""
        base_name = naming.get_base_name(stem)
        image = self._find_nearest(("base", base_name), (), mask)
        if image is None or image.is_directory:
            return self._find_nearest(("base", f"{base_name} raw"), (), mask) or image
        return image

    def _find_nearest(
        self, key: _IndexKey, stated_directories: PathParts, label_file: DatasetFile
    ) -> DatasetFile | None:
        files_by_path = self._index.get(key, {})
        split = naming.get_directory_split((*label_file.directories, *stated_directories))
        label_parts = naming.get_specific_parts(label_file.directories)

        def is_compatible(file: DatasetFile) -> bool:
            is_other_split = split and naming.get_directory_split(file.directories) not in (
                None,
                split,
            )
            return not is_other_split and file.path != label_file.path

        nearby = files_by_path.get(label_parts + naming.get_specific_parts(stated_directories), [])
        images = [file for file in nearby if is_compatible(file) and not self.is_mask(file)] or [
            file for files in files_by_path.values() for file in files if is_compatible(file)
        ]
        if len(images) < 2:
            return images[0] if images else None
        split = split or naming.parse_split(label_file.stem)

        def rank_image(file: DatasetFile) -> tuple[int, ...]:
            specific_parts = set(naming.get_specific_parts(file.directories))
            return (
                _count_common_parts(file.directories[::-1], stated_directories[::-1]),
                not self.is_mask(file),
                naming.get_directory_split(file.directories) == split,
                len(specific_parts & {*label_parts, normalize_name(label_file.stem)}),
                -len(specific_parts ^ set(label_parts)),
                not file.is_directory,
                file.suffix in IMAGE_SUFFIXES,
                file.directories == label_file.directories,
                _count_common_parts(file.directories, label_file.directories),
            )

        best_rank = max(map(rank_image, images))
        best_images = [file for file in images if rank_image(file) == best_rank]
        if len(best_images) > 1:
            names = format_names("/".join((*file.directories, file.name)) for file in best_images)
            raise FormatError(
                label_file.path, f"it could refer to any of {names}; give each a unique name"
            )
        return best_images[0]

    def find_nearest_file(self, names: tuple[str, ...], start: DatasetFile) -> DatasetFile | None:
        """Return the first of ``names`` in the directory of ``start`` or its nearest ancestor."""
        for depth in reversed(range(len(start.directories) + 1)):
            for name in names:
                if file := self.files_by_directory[start.directories[:depth]].get(name):
                    return file
        return None


def _count_common_parts(first: PathParts, second: PathParts) -> int:
    normalized = [list(map(normalize_name, parts)) for parts in (first, second)]
    return len(os.path.commonprefix(normalized))  # noqa: RUF071 (lists of names, not strings)


def _is_subset_directory(name: str) -> bool:
    """Whether the directory holds only the labels, or one split, of a larger data set."""
    return naming.is_generic_name(name) and bool(
        naming.is_label_name(name) or naming.parse_split(name)
    )
