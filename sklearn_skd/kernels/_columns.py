"""Views for the tests of single columns: their squares, and what the others leave of them."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np
from scipy.sparse import csr_array, hstack, issparse

from sklearn_skd._arrays import central_moments, dense
from sklearn_skd._memory import check_memory
from sklearn_skd._typing import Floats, Matrix
from sklearn_skd.kernels._blend import BlendedScores
from sklearn_skd.kernels._rows import Pool, Rows, View

# Of a typical eigenvalue. It is just enough to invert the covariance of collinear columns.
_RIDGE = 0.002
# A square has nothing new to say if its column leaves less of its variance than this,
# at unit variance. That is so for a column with two values.
_NEW_VARIANCE = 1e-4
# A variance this far below the squared mean is rounding error.
_ROUNDING = 1e-13


class Residuals(View):
    """What the other columns leave unexplained of each column's blended scores.

    These are the residuals of a slight ridge regression on all the other columns, at unit
    variance. They grow where a row breaks a relation between columns, even if each value is
    ordinary. Constant columns are left out.

    Examples
    --------
    >>> X = np.arange(50.0)[:, None] + np.random.default_rng(0).normal(size=(50, 2))
    >>> X[20, 1] = 35
    >>> int(abs(Residuals().fit_transform(X)[:, 1]).argmax())
    20
    """

    title = "residuals"
    qualifier = ", given the other columns"

    def learn(self, pool: Pool) -> None:
        self._scores = pool.fit(BlendedScores())
        self._columns = np.flatnonzero(self._scores.deviations)
        if not (width := len(self._columns)):
            return
        check_memory(32 * width**2, f"The residuals of {width} columns", "Set max_columns")
        scores = dense(pool.view(self._scores)[:, self._columns])
        self._means = scores.mean(axis=0)
        scores -= self._means
        covariance = scores.T @ scores / len(scores)
        typical = np.vdot(covariance, covariance) / covariance.trace()
        # Column j of the inverse holds the coefficients of column j's residual, up to a factor.
        inverse = np.linalg.inv(covariance + _RIDGE * typical * np.eye(len(covariance)))
        self._coefficients = inverse / np.sqrt((covariance @ inverse * inverse).sum(axis=0))

    def apply(self, rows: Rows) -> Floats:
        if not len(self._columns):
            return np.zeros((len(rows), 1))
        return (dense(rows.view(self._scores)[:, self._columns]) - self._means) @ self._coefficients

    def input_column(self, column: int) -> int:
        return int(self._columns[column]) if len(self._columns) else 0


class WithSquares(View):
    """Another view's columns, and then their squares less each square's regression on its column.

    A square's mean then follows its column's spread, and is uncorrelated with the column's mean.
    """

    def __init__(self, parent: View) -> None:
        self.parent = parent

    def key(self) -> Hashable:
        return WithSquares.__name__, id(self.parent)

    def learn(self, pool: Pool) -> None:
        parent, values = self.parent, pool.view(self.parent)
        self.title, self.qualifier = parent.title, parent.qualifier
        self.keeps_columns, self.n_columns = parent.keeps_columns, values.shape[1]
        average = np.full(len(pool), 1 / len(pool))
        means = average @ values
        # Sparse columns cannot be centred, so their moments are taken about 0.
        self._origin = 0 * means if issparse(values) else means
        values = values if issparse(values) else values - means
        _, variance, third, fourth = central_moments(values, average)
        varies = variance > _ROUNDING * means**2
        slopes = third / np.where(varies, variance, np.inf)
        unexplained = fourth - variance**2 - slopes * third
        self._is_new = varies & (unexplained > _NEW_VARIANCE * variance**2)
        # These are the slopes of the square about the origin, not about the mean.
        self._slopes = slopes + 2 * (means - self._origin)

    def apply(self, rows: Rows) -> Matrix:
        values = rows.view(self.parent)
        if issparse(values):
            values = csr_array(values)
            column = values.indices
            squares = values.data * (values.data - self._slopes[column]) * self._is_new[column]
            squares = csr_array((squares, column, values.indptr), values.shape)
            return hstack([values, squares], "csr")
        both = np.empty((len(values), 2 * self.n_columns))
        both[:, : self.n_columns], centred = values, values - self._origin
        np.multiply(centred - self._slopes, centred * self._is_new, out=both[:, self.n_columns :])
        return both

    def input_column(self, column: int) -> int:
        return self.parent.input_column(column % self.n_columns)
