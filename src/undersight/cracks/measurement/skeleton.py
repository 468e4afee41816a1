"""The skeleton of a region, as branches. The cost grows with its area, not its bounding box."""

from functools import cache

import numpy as np

# (row, column) offsets, clockwise from north
_NEIGHBOURS = ((-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1))
_MIN_BRANCH_LENGTH_PX = 8  # plus 1.5 widths of the region


@cache
def _build_deletion_tables() -> tuple[np.ndarray, ...]:
    """For each subiteration, whether a pixel is deleted, indexed by its neighbourhood's byte."""
    n, ne, e, se, s, sw, w, nw = (np.arange(256) >> bit & 1 for bit in range(8))
    crossings = (~n & (ne | e)) + (~e & (se | s)) + (~s & (sw | w)) + (~w & (nw | n))
    pairs = np.minimum(
        (nw | n) + (ne | e) + (se | s) + (sw | w), (n | ne) + (e | se) + (s | sw) + (w | nw)
    )
    is_simple = (crossings == 1) & np.isin(pairs, (2, 3))
    return is_simple & ((s | sw | ~nw) & w == 0), is_simple & ((n | ne | ~se) & e == 0)


def compute_skeleton(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Thin a region of (x, y) pixels; return the skeleton and the approximate width along it.

    Guo and Hall, Communications of the ACM 32 (1989) 359, visiting only the current border.

    >>> skeleton, widths = compute_skeleton(np.argwhere(np.ones((9, 3))))
    >>> skeleton[:, 1].tolist()
    [1, 1, 1, 1, 1, 1, 1]
    """
    origin = points.min(axis=0) - 1
    columns, rows = points.max(axis=0) - origin + 2
    indices = (points - origin) @ np.array([1, columns])
    offsets = np.array(_NEIGHBOURS) @ np.array([columns, 1])
    mask, last_iteration = np.zeros(rows * columns, bool), np.zeros(rows * columns, np.uint16)
    mask[indices] = True
    previous = current = indices[~mask[indices[:, None] + offsets[::2]].all(axis=1)]
    iteration = 0
    while len(previous) or len(current):
        # A pixel can change only if a neighbour was deleted in the last two subiterations.
        border = np.sort(np.concatenate([previous, current]))
        border = border[mask[border] & (np.diff(border, prepend=-1) > 0)]
        neighbours = border[:, None] + offsets
        codes = np.packbits(mask[neighbours], 1, bitorder="little")[:, 0]
        is_deleted = _build_deletion_tables()[iteration % 2][codes]
        mask[border[is_deleted]] = False
        iteration += 1
        previous, current = current, neighbours[is_deleted].ravel()
        current = current[mask[current]]
        last_iteration[current] = iteration
    is_skeleton = mask[indices]
    return points[is_skeleton], last_iteration[indices[is_skeleton]] + 1.0


def split_branches(skeleton: np.ndarray, widths: np.ndarray) -> list[np.ndarray]:
    """Split a connected skeleton into paths of indices, the longest first.

    Each later path starts on an earlier one. Spurs about as short as the region is wide are pruned.
    """
    stride = int(skeleton[:, 0].max()) + 3
    keys = (skeleton @ np.array([1, stride])).tolist()
    indices = {key: index for index, key in enumerate(keys)}
    offsets = [row * stride + column for row, column in _NEIGHBOURS[::2] + _NEIGHBOURS[1::2]]

    def search_breadth_first(start: int) -> dict[int, int]:
        parents, queue = {start: start}, [start]
        for key in queue:
            for offset in offsets:
                if (neighbour := key + offset) in indices and neighbour not in parents:
                    parents[neighbour] = key
                    queue.append(neighbour)
        return parents

    root = next(reversed(search_breadth_first(keys[0])))
    parents, visited = search_breadth_first(root), {root}
    paths: list[np.ndarray] = []
    for key in reversed(parents):
        if key in visited:
            continue
        path = [key]
        while path[-1] not in visited:
            visited.add(path[-1])
            path.append(parents[path[-1]])
        if not paths or len(path) > _MIN_BRANCH_LENGTH_PX + 1.5 * widths[indices[path[-1]]]:
            paths.append(np.array([indices[path_key] for path_key in reversed(path)]))
    return paths or [np.zeros(1, int)]
