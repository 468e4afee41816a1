"""Assign each input a result directory."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from undersight.batch.completion_record import get_input_ids, read_completion_record
from undersight.batch.summary import INDEX_FILE, SUMMARY_FILE
from undersight.io.storage.output_directory import recover_interrupted_writes
from undersight.report import RESULT_FILES


class DirectoryAllocator:
    """An input keeps the directory that it had in an earlier run, and never takes another's."""

    def __init__(self, output_directory: Path) -> None:
        self._output_directory = output_directory
        self._input_paths: dict[str, str] = {}  # by directory name
        self._names: dict[str, str] = {}  # by input id
        for directory in sorted(output_directory.glob("*/")):
            if not directory.name.startswith("."):
                recover_interrupted_writes(directory)
                if record := read_completion_record(directory):
                    self._register_input(directory.name, record.input_ids)

    def assign_directories(self, paths: Sequence[Path]) -> list[Path]:
        """Return a distinct directory for each of ``paths``."""
        input_ids = [get_input_ids(path) for path in paths]
        names: dict[int, str] = {}
        used_names: set[str] = set()
        for find_name in (self._find_name_by_path, self._find_name_after_move):
            for index, ids in enumerate(input_ids):
                if index not in names and (name := find_name(ids)) and name not in used_names:
                    names[index] = name
                    used_names.add(name)
        if new_indices := [index for index in range(len(paths)) if index not in names]:
            new_names = make_directory_names([paths[i] for i in new_indices], self._input_paths)
            names |= zip(new_indices, new_names, strict=True)
        for index, name in names.items():
            self._register_input(name, input_ids[index])
        return [self._output_directory / names[index] for index in range(len(paths))]

    def _register_input(self, name: str, input_ids: list[str]) -> None:
        self._input_paths[name] = input_ids[0]
        self._names |= dict.fromkeys(input_ids, name)

    def _find_name_by_path(self, input_ids: list[str]) -> str | None:
        name = self._names.get(input_ids[0])
        return name if name and self._input_paths[name] == input_ids[0] else None

    def _find_name_after_move(self, input_ids: list[str]) -> str | None:
        name = self._names.get(input_ids[-1])
        return name if name and not Path(self._input_paths[name]).exists() else None


def make_directory_names(paths: Sequence[Path], used_names: Collection[str] = ()) -> list[str]:
    """Return each input's stem, numbered where two would collide on a case-insensitive disk.

    >>> make_directory_names([Path("a/panel.seq"), Path("b/Panel.npy"), Path("panel-2.h5")])
    ['panel', 'Panel-3', 'panel-2']
    """
    stems = [
        (Path(os.path.realpath(path)).name if os.path.isdir(path) else path.stem).strip(". ")  # noqa: PTH112
        or "input"
        for path in paths
    ]
    last_numbers = {
        name.casefold(): 1 for name in (SUMMARY_FILE, INDEX_FILE, *RESULT_FILES, *used_names)
    }
    reserved = {stem.casefold() for stem in stems} | last_numbers.keys()
    names = []
    for stem in stems:
        name, key = stem, stem.casefold()
        while key in last_numbers and name.casefold() in reserved:
            last_numbers[key] += 1
            name = f"{stem}-{last_numbers[key]}"
        last_numbers.setdefault(key, 1)
        names.append(name)
    return names
