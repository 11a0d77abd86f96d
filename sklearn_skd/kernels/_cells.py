"""Cells of equal or nearly equal rows: what one column of a large table comes down to."""

import numpy as np

from sklearn_skd._typing import Ints, Matrix
from sklearn_skd.kernels._rows import as_matrix

_LEVELS = 1024
_MAX_CELLS = 1200
_MAX_COLUMNS = 100


def find_cells(X: Matrix, rows: Ints) -> tuple[Ints, Ints] | None:
    """Return each row's cell and a middle row of each cell, or None if there are too many.

    One column may have more than 1,024 values. They are then merged into that many runs,
    which are shortest in the tails.
    """
    if X.shape[1] > _MAX_COLUMNS:
        return None
    cells, merged = np.zeros(len(rows), np.intp), None
    for index in range(X.shape[1]):
        column = as_matrix(X[:, index : index + 1], sparse=False)[rows, 0]
        values, ranks = np.unique(column, return_inverse=True)
        if len(values) > _LEVELS:
            if merged is not None:
                return None
            merged, angles = ranks, np.arccos(1 - (2 * ranks + 1) / len(values))
            ranks = (angles * (_LEVELS / np.pi)).astype(np.intp)
        _, cells, counts = np.unique(
            cells * _LEVELS + ranks, return_inverse=True, return_counts=True
        )
        if len(counts) > _MAX_CELLS:
            return None
    order = np.argsort(cells) if merged is None else np.lexsort((merged, cells))
    return cells, rows[order[np.cumsum(counts) - counts // 2 - 1]]
