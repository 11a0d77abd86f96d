"""An estimator's X as a matrix of finite numbers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from sklearn_skd._data.encoder import TableEncoder, encode, fit_encode
from sklearn_skd._data.frames import as_array, as_frame, as_named_matrix, holds_text
from sklearn_skd._data.labels import TWO_SAMPLES
from sklearn_skd._data.precision import even_precision
from sklearn_skd._typing import Flags, Floats, Matrix

#: Fourth powers of the values must neither overflow nor vanish.
MAGNITUDE_LIMIT = 1e70
_FLOATS = (np.float64, np.float32)


def read_rows(estimator: Any, X: Any, *, reset: bool) -> Matrix:
    """Return X as a finite float64 or float32 array, or as a float64 CSR array.

    With ``reset``, set the estimator's ``n_features_in_``, ``feature_names_in_`` and, for a
    frame or text, ``encoder_``. An array of floats is not copied, and must not be changed.
    """
    if not reset:
        return _read_new(estimator, X)
    for name in ("encoder_", "feature_names_in_"):
        vars(estimator).pop(name, None)
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in _FLOATS:
        estimator.n_features_in_ = X.shape[1]
    else:
        X = _read_first(estimator, X)
    check_values(X)
    return X if issparse(X) else even_precision(X)


def column_names(estimator: Any) -> Sequence[Any] | None:
    """Return the names of the columns of the matrix that ``read_rows`` gave, if it has any."""
    if hasattr(estimator, "encoder_"):
        return estimator.encoder_.get_feature_names_out()
    return getattr(estimator, "feature_names_in_", None)


def complete_rows(encoder: TableEncoder | None, X: Matrix) -> Flags | None:
    """Flag the encoded rows that had no gap, or return None if all had none.

    Filling makes rows equal that were not, so only these can be told to be duplicates.
    """
    plans = encoder.columns_.values() if encoder else ()
    markers = [plan.gap_marker for plan in plans if plan.gap_marker is not None]
    return X[:, markers].sum(axis=1) == 0 if markers else None


def _read_first(estimator: Any, X: Any) -> Matrix:
    refuse_flat(X)
    X = _unwrapped(X)
    if named := as_named_matrix(X):
        X = _as_floats(validate_data(estimator, named.X, skip_check_array=True), estimator)
        estimator.feature_names_in_ = np.array(named.var_names, dtype=object)
        if named.encoder:
            estimator.encoder_ = named.encoder
        return X
    if as_frame(X) is None and not holds_text(X):
        return _as_floats(X, estimator, reset=True)
    encoder = TableEncoder()
    values = fit_encode(encoder, X)
    estimator.encoder_, estimator.n_features_in_ = encoder, encoder.n_features_in_
    if hasattr(encoder, "feature_names_in_"):
        estimator.feature_names_in_ = encoder.feature_names_in_
    return values


def _read_new(estimator: Any, X: Any) -> Matrix:
    X, encoder = _unwrapped(X), getattr(estimator, "encoder_", None)
    if named := as_named_matrix(X):
        if named.var_names != list(getattr(estimator, "feature_names_in_", named.var_names)):
            raise ValueError(
                "The var_names differ from those seen in fit, or are in another order. "
                "Pass adata[:, test.feature_names_in_]."
            )
        X = named.X
    # Genes that came with an AnnData may be followed by its bare matrix, and a frame of plain
    # numbers by a sparse one.
    if encoder is None or (issparse(X) and encodes_nothing(encoder)):
        if not named:
            return _checked(_as_floats(X, estimator, reset=False))
        if X.shape[1] != estimator.n_features_in_:
            raise ValueError(f"X has {X.shape[1]} genes, but fit saw {estimator.n_features_in_}.")
        return _checked(_as_floats(X, estimator))
    return _checked(encode(encoder, X))


def encodes_nothing(encoder: TableEncoder) -> bool:
    """Whether the fitted table was numbers alone, all of them kept and none missing."""
    plans = encoder.columns_.values()
    return not encoder.skipped_ and not any(p.levels or len(p.outputs) > 1 for p in plans)


def _unwrapped(X: Any) -> Any:
    if np.ma.is_masked(X):
        raise ValueError("X has masked (missing) values. Fill them, or drop their rows.")
    return as_array(X) if isinstance(X, list | tuple) else X


def _as_floats(X: Any, estimator: Any, reset: bool | None = None) -> Matrix:
    """Convert an array. Unless ``reset`` is None, record or check its columns as well."""
    # scikit-learn's advice on NaN is not for a test, so check_values gives its own.
    options = {"accept_sparse": "csr", "dtype": _FLOATS, "ensure_all_finite": False}
    if reset is None:
        X = check_array(X, estimator=estimator, input_name="X", **options)
    else:
        X = validate_data(estimator, X, reset=reset, **options)
    if not issparse(X):
        return np.asarray(X)
    X = csr_array(X, dtype=float, copy=True)
    X.sum_duplicates()
    return X


def _checked(X: Matrix) -> Matrix:
    check_values(X, smallest=0)
    return X


def refuse_flat(X: Any) -> None:
    """Refuse a sequence of values where rows are needed."""
    if isinstance(X, list | tuple):
        flat = bool(X) and np.ndim(X[0]) == 0
    else:
        flat = len(getattr(X, "shape", ())) == 1
    if flat:
        raise ValueError(
            "Expected a 2D array, but X is 1D. Reshape your data with X.reshape(-1, 1) "
            f"if it is one feature. {TWO_SAMPLES}"
        )


def check_values(X: Matrix, smallest: float = 1 / MAGNITUDE_LIMIT) -> None:
    """Refuse NaN, infinity, and a largest magnitude that the arithmetic cannot carry."""
    values = X.data if issparse(X) else X
    largest = float(max(values.max(initial=0), -values.min(initial=0)))
    if largest != largest:
        raise ValueError(
            "X contains NaN (missing values). Drop or fill them, put an imputer or a "
            "FunctionalEmbedding before the test, or pass a data frame, whose gaps are "
            "filled and marked."
        )
    if largest == np.inf:
        raise ValueError("X contains infinity. Drop those rows, or replace it with a number.")
    if largest and not smallest <= largest <= MAGNITUDE_LIMIT:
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
