"""Checks of the data, and of the memory that a request needs."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn import get_config
from sklearn.utils.validation import column_or_1d

from sklearn_skd._typing import Floats, Ints, Matrix

#: Fourth powers of the values must neither overflow nor vanish.
MAGNITUDE_LIMIT = 1e70
_MEMORY_FLOOR_MIB = 256

TWO_SAMPLES = (
    "fit takes the pooled rows X and each row's group y. "
    "To compare two samples, call two_sample_test(sample_a, sample_b)."
)


def is_flat(X: Any) -> bool:
    """Whether X is a sequence of numbers, not of rows."""
    if isinstance(X, list | tuple):
        return bool(X) and np.ndim(X[0]) == 0
    return len(getattr(X, "shape", ())) == 1


def encode(values: ArrayLike, name: str, n_rows: int) -> tuple[NDArray[Any], Ints]:
    """Return the distinct values of a column of labels, and each row's code."""
    values = np.asarray(values)
    if values.shape[1:] == (1,):
        values = values[:, 0]
    if values.shape != (n_rows,):
        raise ValueError(
            f"{name} needs one value for each of the {n_rows} rows, but has shape {values.shape}."
        )
    try:
        distinct, codes = np.unique(values, return_inverse=True)
        missing = (distinct != distinct).any() or (distinct.dtype == object and None in distinct)
    except TypeError:
        missing = True
    if missing:
        raise ValueError(
            f"{name} has missing values (NaN or None), or mixes numbers with text. "
            "Drop those rows, or give them a value of the same type."
        )
    return distinct, codes


def check_labels(y: Any, n_rows: int, *, few_rows: bool = False) -> tuple[NDArray[Any], Ints]:
    """Return the classes, and each row's code."""
    if y is None:
        raise ValueError(
            f"The test requires y to be passed, but the target y is None. {TWO_SAMPLES}"
        )
    if issparse(y):
        raise ValueError(f"y is a sparse matrix. {TWO_SAMPLES}")
    y = np.asarray(y)
    if y.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"y should be a 1d array with one label for each of the {n_rows} rows of X, but has "
            f"shape {y.shape}: inconsistent numbers of samples or columns. {TWO_SAMPLES}"
        )
    if y.ndim == 2:
        y = column_or_1d(y, warn=True) if len(np.unique(y)) < n_rows else y[:, 0]
    classes, codes = encode(y, "y", n_rows)
    if classes.dtype.kind in "fc" and not np.isfinite(classes).all():
        raise ValueError("y contains infinity. Give each row the label of its group.")
    fractional = classes.dtype.kind in "fO" and any(
        isinstance(value, float | np.floating) and value % 1 for value in classes
    )
    if fractional or (len(classes) == n_rows > 2 and not few_rows):
        raise ValueError(
            "Unknown label type: y looks continuous, with fractions or a different value on "
            f"every row. {TWO_SAMPLES}"
        )
    return classes, codes


def check_values(X: Matrix) -> None:
    values = X.data if issparse(X) else X
    largest = max(values.max(initial=0), -values.min(initial=0))
    if np.isnan(largest):
        raise ValueError(
            "X contains NaN (missing values). Drop or fill them, put an imputer or a "
            "FunctionalEmbedding before the test, or pass data frames to two_sample_test, "
            "which imputes and marks gaps."
        )
    if np.isinf(largest):
        raise ValueError("X contains infinity. Drop those rows, or replace it with a number.")
    if largest and not 1 / MAGNITUDE_LIMIT <= largest <= MAGNITUDE_LIMIT:
        raise ValueError(
            f"The largest value in X has magnitude {largest:.3g}, outside the supported range "
            f"of {1 / MAGNITUDE_LIMIT:g} to {MAGNITUDE_LIMIT:g}. Rescale the data."
        )


def check_square(X: Floats) -> None:
    """Check precomputed matrices, of shape (rows, rows, matrices)."""
    if X.shape[0] != X.shape[1]:
        raise ValueError(
            "A precomputed matrix must be square, with a row and a column for each of the "
            f"pooled rows; got shape {X.shape[:2]}."
        )
    tolerance = 1e-6 * np.maximum(X.max(axis=(0, 1)), -X.min(axis=(0, 1)))
    for start in range(0, len(X), 256):
        part = slice(start, start + 256)
        if (np.abs(X[part, : part.stop] - X[: part.stop, part].swapaxes(0, 1)) > tolerance).any():
            raise ValueError(
                "A precomputed matrix must be symmetric. Compute it between the pooled rows "
                "and themselves, in one order."
            )


def check_memory(n_bytes: float, request: str, cure: str) -> None:
    """Refuse a request whose resident arrays exceed four times ``working_memory``."""
    limit = max(4 * get_config()["working_memory"], _MEMORY_FLOOR_MIB)
    if n_bytes > limit * 2**20:
        raise ValueError(
            f"{request} would need about {n_bytes / 2**30:.3g} GiB of memory, over the limit of "
            f"{limit / 1024:.3g} GiB. {cure}, or raise working_memory with sklearn.set_config: "
            "the limit is four times that setting."
        )
