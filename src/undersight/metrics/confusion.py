"""Confusion matrices."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from undersight.core.result import Row


def confusion(
    true: Iterable[Hashable], predicted: Iterable[Hashable], classes: Sequence[Hashable]
) -> np.ndarray:
    """Return the counts of (true, predicted), both in the order of ``classes``.

    >>> confusion("aab", "abb", "ab").tolist()
    [[1, 1], [0, 1]]
    """
    indices = {name: index for index, name in enumerate(classes)}
    matrix = np.zeros((len(classes), len(classes)), int)
    for true_class, predicted_class in zip(true, predicted, strict=True):
        matrix[indices[true_class], indices[predicted_class]] += 1
    return matrix


def build_confusion_rows(matrix: np.ndarray, classes: Sequence[Hashable]) -> list[Row]:
    """Return the matrix as a table with one row per true class.

    >>> build_confusion_rows(np.array([[1, 1], [0, 1]]), "ab")[0]
    {'true class': 'a', 'called a': 1, 'called b': 1}
    """
    return [
        {"true class": name}
        | {
            f"called {predicted_class}": count
            for predicted_class, count in zip(classes, row, strict=True)
        }
        for name, row in zip(classes, matrix.tolist(), strict=True)
    ]
