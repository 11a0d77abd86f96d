"""An order of the rows that their values alone decide.

Everything that takes rows by position (relabellings, subsamples) works in this order.
So one seed gives one result, whatever the data's unit and origin, and however its rows
and columns are arranged.
"""

import numpy as np
from scipy.sparse import issparse

from sklearn_skd._typing import Floats, Ints, Matrix

_CHUNK_CELLS = 2**17


def squared_norms(rows: Matrix) -> Floats:
    """Return each row's squared Euclidean length."""
    if issparse(rows):
        return rows.multiply(rows).sum(axis=1)
    return np.einsum("ij,ij->i", rows, rows)


def canonical_order(X: Matrix, *codes: Ints | None) -> Ints:
    """Return the row indices in canonical order. Equal rows end up side by side, by ``codes``."""
    n_rows, n_columns = X.shape
    mean = np.full(n_rows, 1 / n_rows) @ X
    if issparse(X):
        radii = np.maximum(squared_norms(X) - 2 * (X @ mean) + mean @ mean, 0)
    else:
        step = max(1, _CHUNK_CELLS // n_columns)
        radii = np.concatenate(
            [squared_norms(X[i : i + step] - mean) for i in range(0, n_rows, step)]
        )
    scale = radii.sum() / n_rows or 1.0
    radii /= scale
    # Two projections that ignore the columns' order part most rows of equal radius.
    direction = (radii - 1) @ X / (n_rows * scale) + 0.3183 / np.sqrt(n_columns * scale)
    key = radii + (X @ direction - mean @ direction)
    key = np.rint(key * (1e10 / (np.abs(key).max() or 1.0)))
    order = np.argsort(key)
    # Sorting by several keys is slow, so only the rows that tie are sorted again.
    tied = np.convolve(np.diff(key[order]) == 0, [True, True]) if n_rows > 1 else False
    if np.any(tied):
        rows = np.sort(order[tied])
        keys = [values[rows] for values in (*codes, _fingerprints(X), key) if values is not None]
        order[tied] = rows[np.lexsort(keys)]
    return order


def _fingerprints(X: Matrix) -> Floats:
    return X @ np.cos(np.arange(X.shape[1]) + 0.5)


def run_starts(X: Matrix, order: Ints) -> Ints:
    """Return where, along ``order``, each run of equal rows starts."""
    fingerprint = _fingerprints(X)[order]
    close = np.abs(fingerprint[1:] - fingerprint[:-1]) <= 1e-12 * np.abs(fingerprint[1:])
    suspects = np.flatnonzero(close)
    step = max(1, _CHUNK_CELLS // X.shape[1])
    for i in range(0, len(suspects), step):
        part = suspects[i : i + step]
        close[part] = (X[order[part]] != X[order[part + 1]]).sum(axis=1) == 0
    return np.flatnonzero(np.concatenate([[True], ~close]))
