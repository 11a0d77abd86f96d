"""Leading principal components of the pooled rows, and whitening by them."""

from __future__ import annotations

import numpy as np
from scipy.sparse import issparse

from sklearn_skd._arrays import dense, squared_norms
from sklearn_skd._typing import Floats, Matrix
from sklearn_skd.kernels._measures import Squared, squared_distances
from sklearn_skd.kernels._rows import Pairs, Pool, Rows, View
from sklearn_skd.kernels._views import AsGiven

_COMPONENTS = 16
_SUBSPACE = 24
_EXACT_SIZE = 64
_RIDGE = 0.05


class Components(View):
    """Coordinates on the leading principal axes of another view."""

    def __init__(self, parent: View) -> None:
        self.parent = parent

    def learn(self, pool: Pool) -> None:
        rows, n_rows = pool.view(self.parent), len(pool)
        self.columns = np.unique(rows.indices[rows.data != 0]) if issparse(rows) else slice(None)
        rows = rows[:, self.columns]
        mean = np.full(n_rows, 1 / n_rows) @ rows
        total = squared_norms(rows).sum() / n_rows - mean @ mean
        axes = _leading_subspace(rows, mean)
        projected = rows @ axes - mean @ axes
        variances, rotation = np.linalg.eigh(projected.T @ projected / n_rows)
        variances = np.maximum(variances[::-1], 0)
        self.axes = axes @ rotation[:, ::-1][:, :_COMPONENTS]
        self.centre = mean @ self.axes
        self.variances = variances[:_COMPONENTS]
        #: The variance of the first axis left out, and the mean over all axes.
        self.floor = variances[_COMPONENTS:].max(initial=0)
        varying = np.count_nonzero(abs(rows).sum(axis=0))
        self.typical = total / max(1, min(varying, n_rows - 1)) if total > 0 else 1.0

    def apply(self, rows: Rows) -> Floats:
        return rows.view(self.parent)[:, self.columns] @ self.axes - self.centre


def _leading_subspace(rows: Matrix, mean: Floats) -> Floats:
    """Return orthonormal axes that span the leading components, or nearly."""
    n_rows, n_columns = rows.shape
    if n_columns <= _EXACT_SIZE:
        return np.eye(n_columns)
    # Subspace iteration, from a start that depends on the rows' canonical order alone.
    mix: Floats = np.random.default_rng(0).standard_normal((n_rows, min(_SUBSPACE, n_rows)))
    for _ in range(2):
        axes = rows.T @ (mix - mix.mean(axis=0))
        mix = rows @ axes - mean @ axes
        mix = _orthonormal(mix)
    return _orthonormal(rows.T @ (mix - mix.mean(axis=0)))


def _orthonormal(vectors: Floats) -> Floats:
    basis, lengths, _ = np.linalg.svd(vectors, full_matrices=False)
    return basis[:, lengths > 1e-9 * lengths.max(initial=0)]


class Whitened(View):
    """Shrink the 16 leading principal components to the size of the rest.

    Small directions, such as a narrow bump or the roughness of curves, then count as much
    as large ones. A ridge of 0.05 of the mean variance keeps mere noise small.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 2)) * [1, 3]
    >>> spread = Whitened().fit_transform(X).std(axis=0)
    >>> round(float(spread[1] / spread[0]), 1)
    1.1
    """

    title = "whitened rows"
    keeps_columns = False
    one_to_one = True

    def learn(self, pool: Pool) -> None:
        self._rows = pool.fit(AsGiven()).centred(pool)
        self._components = components = pool.fit(Components(self._rows))
        ridge = _RIDGE * components.typical
        self._kept = np.minimum((components.floor + ridge) / (components.variances + ridge), 1)

    def apply(self, rows: Rows) -> Floats:
        components = self._components
        values = dense(rows.view(self._rows)).copy()
        removed = rows.view(components) * (1 - np.sqrt(self._kept))
        values[:, components.columns] -= removed @ components.axes.T
        return values

    def squared_distances(self, pairs: Pairs) -> Floats:
        # A low-rank correction of distances already known: sparse rows stay sparse.
        scale = np.sqrt(1 - self._kept)
        left = pairs.left.view(self._components) * scale
        right = left if pairs.left is pairs.right else pairs.right.view(self._components) * scale
        whole = pairs.get(Squared(self._rows))
        removed = squared_distances(left, right)
        return np.maximum(np.subtract(whole, removed, out=removed), 0, out=removed)
