"""An order of the rows that their values alone decide.

Everything that takes rows by position (relabellings, subsamples) works in this order.
So one seed gives one result, whatever the data's unit and origin, and however its rows
and columns are arranged.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.sparse import issparse

from sklearn_skd._arrays import chunks, squared_norms
from sklearn_skd._typing import Floats, Ints, Matrix

# Keys are rounded to this many steps, so that rounding errors do not decide the order.
_KEY_STEPS = 1e10
# A block of sparse rows has about this many stored values.
_SPARSE_BLOCK = 2**22


def canonical_order(X: Matrix, *codes: Ints | Floats | None) -> Ints:
    """Return the row indices in canonical order. Equal rows end up side by side, by ``codes``."""
    n_rows, n_columns = X.shape
    mean = _weighted_sum(X, np.full(n_rows, 1 / n_rows))
    if issparse(X):
        radii = _by_rows(X, lambda rows: squared_norms(rows) - 2 * (rows @ mean))
        radii = np.maximum(radii + mean @ mean, 0)
    else:
        radii = _by_rows(X, lambda rows: squared_norms(rows - mean))
    scale = radii.sum() / n_rows or 1.0
    radii /= scale
    # Two projections that ignore the columns' order part most rows of equal radius: on the
    # direction of skewness, and on the diagonal. An irrational mix keeps them from cancelling.
    direction = _weighted_sum(X, radii - 1) / (n_rows * scale)
    direction += 1 / (np.pi * np.sqrt(n_columns * scale))
    key = radii + (_by_rows(X, lambda rows: rows @ direction) - mean @ direction)
    key = np.rint(key * (_KEY_STEPS / (np.abs(key).max() or 1.0)))
    order = np.argsort(key)
    # Sorting by several keys is slow, so only the rows that tie are sorted again.
    ties = np.diff(key[order]) == 0
    if ties.any():
        tied = np.convolve(ties, [True, True])
        rows = np.sort(order[tied])
        keys = [values[rows] for values in (*codes, _fingerprints(X), key) if values is not None]
        order[tied] = rows[np.lexsort(keys)]
    return order


def run_starts(X: Matrix, order: Ints) -> Ints:
    """Return where, along ``order``, each run of equal rows starts."""
    fingerprint = _fingerprints(X)[order]
    close = np.abs(fingerprint[1:] - fingerprint[:-1]) <= 1e-12 * np.abs(fingerprint[1:])
    suspects = np.flatnonzero(close)
    for chunk in chunks(len(suspects), X.size // X.shape[0]):
        part = suspects[chunk]
        close[part] = (X[order[part]] != X[order[part + 1]]).sum(axis=1) == 0
    return np.flatnonzero(np.concatenate([[True], ~close]))


def _fingerprints(X: Matrix) -> Floats:
    """Return a number that equal rows share, and unequal ones almost never."""
    direction = np.cos(np.arange(X.shape[1]) + 0.5)
    return _by_rows(X, lambda rows: rows @ direction)


def _row_blocks(X: Matrix) -> Iterator[tuple[slice, Matrix]]:
    """Cut the rows into blocks, so that no temporary is as large as the data."""
    if not issparse(X):
        return ((part, X[part]) for part in chunks(*X.shape))
    parts = chunks(X.shape[0], X.size // X.shape[0], _SPARSE_BLOCK)
    return ((part, X[part].astype(float, copy=False)) for part in parts)


def _by_rows(X: Matrix, function: Callable[[Matrix], Floats]) -> Floats:
    return np.concatenate([function(rows) for _, rows in _row_blocks(X)])


def _weighted_sum(X: Matrix, weights: Floats) -> Floats:
    return np.asarray(sum(weights[part] @ rows for part, rows in _row_blocks(X)))
