"""Smooth functions of a few columns, such as covariates or an outcome."""

from __future__ import annotations

import math

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtri
from scipy.stats import rankdata

from sklearn_skd._arrays import chunks
from sklearn_skd._typing import Floats

#: A direction with this much less variance than the largest is rounding error.
RANK = 1e-7
# The functions are learnt on this many rows at most.
_ANCHORS = 256


def standardised(columns: Floats) -> Floats:
    """Return the columns that vary, with mean 0 and variance 1."""
    columns = columns[:, np.ptp(columns, axis=0) > 0]
    columns = columns - columns.mean(axis=0)
    columns /= np.abs(columns).max(axis=0, initial=0)  # so that no square overflows
    return columns / columns.std(axis=0)


def rank_scores(columns: Floats) -> Floats:
    """Return the normal scores of the columns that vary, with mean 0 and variance 1."""
    return standardised(ndtri(rankdata(columns, axis=0) / (len(columns) + 1)))


def eigenfunctions(scores: Floats, count: int) -> tuple[Floats, Floats]:
    """Return a kernel's leading eigenfunctions on the rows, and their eigenvalues.

    The smoothest comes first. Each has about mean 0 and variance 1.
    """
    anchors = scores[:: -(-len(scores) // _ANCHORS)]

    def kernel(rows: Floats) -> Floats:
        # A Gaussian on all the columns sees their interactions. A Laplacian on each has
        # rough eigenfunctions too.
        n_columns = rows.shape[1]
        values = np.exp(-cdist(rows, anchors, "sqeuclidean") / (2 * n_columns))
        for own, other in zip(rows.T, anchors.T, strict=True):
            values += np.exp(-np.abs(own[:, None] - other) / 2) / n_columns
        return values - values.mean(axis=1, keepdims=True)

    gram = kernel(anchors)
    means = gram.mean(axis=0)
    values, vectors = np.linalg.eigh(gram - means)
    kept = np.flatnonzero(values > RANK * max(values[-1], 1))[::-1][:count]
    mix = vectors[:, kept] / values[kept] * math.sqrt(len(anchors))
    parts = chunks(len(scores), len(anchors))
    return np.vstack([(kernel(scores[part]) - means) @ mix for part in parts]), values[kept]


def orthonormal(columns: Floats) -> Floats:
    """Return a basis of the span of what is left of some columns that had variance 1."""
    values, vectors = np.linalg.eigh(columns.T @ columns)
    kept = values > RANK * max(len(columns), values.max(initial=0))
    return columns @ (vectors[:, kept] / np.sqrt(values[kept]))
