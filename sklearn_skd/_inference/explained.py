"""The share of the variation between rows that some regressors explain, as in PERMANOVA."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.metrics import pairwise_distances

from sklearn_skd._arrays import chunks, dense, squared_norms
from sklearn_skd._design.smooth import orthonormal, standardised
from sklearn_skd._typing import Floats, Matrix

# Distances are worked out for this many pairs of rows at a time.
_PAIRS = 2**22


def marginal_share(X: Matrix, metric: Any, term: Floats, others: Floats) -> float:
    """Return the sum of squares that ``term`` adds to ``others``, over the total sum of squares.

    With the squared distances D², the sum of squares along a centred direction q of length 1 is
    ``-q @ D² @ q / 2``. ``metric`` may be "precomputed" for distances, or "kernel".
    """
    known, term = orthonormal(standardised(others)), standardised(term)
    basis, n_rows = orthonormal(term - known @ (known.T @ term)), X.shape[0]
    if metric == "euclidean":  # in closed form
        X = X.astype(float)
        mean = np.asarray(X.mean(axis=0)).ravel()
        if issparse(X):
            total = squared_norms(X).sum() - n_rows * (mean @ mean)
        else:
            X -= mean
            total = squared_norms(X).sum()
        added = ((X.T @ basis) ** 2).sum()
    elif metric == "kernel":
        added, total = np.vdot(basis, X @ basis), np.trace(X) - X.sum() / n_rows
    else:
        added = total = 0.0
        X = dense(X)
        for part in chunks(n_rows, n_rows, _PAIRS):
            distances = (
                X[part] if metric == "precomputed" else pairwise_distances(X[part], X, metric)
            )
            added -= np.vdot(basis[part], distances**2 @ basis) / 2
            total += (distances**2).sum() / (2 * n_rows)
    return float(added / total) if total > 0 else 0.0
