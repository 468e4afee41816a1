"""Pairing of the colour and thermal calibration views by their file names."""

import re
from pathlib import Path

import numpy as np

from undersight.core.errors import InputError
from undersight.handheld.streams.timestamps import parse_name_timestamps

Pairing = list[tuple[int, int]]  # the index of a colour view and of its thermal view


def list_pairings(colour: list[Path], thermal: list[Path]) -> dict[str, Pairing]:
    """Return each distinct pairing by its method, most likely first. Geometry decides later.

    >>> list_pairings([Path("rgb_1.png"), Path("rgb_2.png")], [Path("ir02.tif")])
    {'the numbers in their names': [(1, 0)]}
    """
    pairings_by_method = {
        "their names": _pair_equal_keys(
            [p.stem.lower() for p in colour], [p.stem.lower() for p in thermal]
        ),
        "the numbers in their names": _pair_equal_keys(
            _extract_numbers(colour), _extract_numbers(thermal)
        ),
        "the times in their names": _pair_nearest_times(
            parse_name_timestamps(colour), parse_name_timestamps(thermal)
        ),
        "their order": [(k, k) for k in range(len(colour))] if len(colour) == len(thermal) else [],
    }
    distinct: dict[str, Pairing] = {}
    for method, pairs in pairings_by_method.items():
        if pairs and pairs not in distinct.values():
            distinct[method] = pairs
    if not distinct:
        raise InputError(
            f"{len(colour)} colour views ({colour[0].name}, ...) and {len(thermal)} thermal views "
            f"({thermal[0].name}, ...) cannot be paired: give both views of a pair the same number"
        )
    return distinct


def _extract_numbers(paths: list[Path]) -> list[object]:
    """Return the numbers in each name, without constant ones such as a camera id."""
    numbers = [[int(number) for number in re.findall(r"\d+", path.stem)] for path in paths]
    if len(set(map(len, numbers))) > 1 or len(numbers) == 1:
        return list(map(tuple, numbers))
    varies = [len(set(column)) > 1 for column in zip(*numbers, strict=True)]
    return [
        tuple(n for n, is_varying in zip(row, varies, strict=True) if is_varying) for row in numbers
    ]


def _pair_equal_keys(colour: list, thermal: list) -> Pairing:
    indices_by_key = {key: index for index, key in enumerate(thermal) if thermal.count(key) == 1}
    return [
        (index, indices_by_key[key])
        for index, key in enumerate(colour)
        if key in indices_by_key and colour.count(key) == 1
    ]


def _pair_nearest_times(colour: np.ndarray | None, thermal: np.ndarray | None) -> Pairing:
    if colour is None or thermal is None:
        return []
    differences = abs(colour[:, None] - thermal)
    nearest_thermal, nearest_colour = (
        differences.argmin(axis=1).tolist(),
        differences.argmin(axis=0),
    )
    return [
        (index, other)
        for index, other in enumerate(nearest_thermal)
        if nearest_colour[other] == index
    ]
