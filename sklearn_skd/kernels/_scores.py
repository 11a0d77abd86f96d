"""Normal scores of the columns' ranks, and views built on them."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, hstack, issparse
from scipy.special import ndtri

from sklearn_skd._arrays import chunks
from sklearn_skd._typing import Floats, Ints, Matrix
from sklearn_skd.kernels._rows import Pool, Rows, View

#: Values a few rounding errors apart tie, or a change of unit would change their ranks.
TIE = 1e-15


class NormalScores(View):
    """Replace each value by the normal quantile of its rank in its column.

    Units, skewness and outliers no longer matter. Ties get their mean rank. Sparse input
    stays sparse: each column is then shifted so that a zero scores 0.

    Examples
    --------
    >>> NormalScores().fit_transform([[1.0], [10.0], [1000.0]]).ravel().round(2)
    array([-0.67,  0.  ,  0.67])
    """

    title = "normal scores"
    one_to_one = True
    measures_distance = True

    def learn(self, pool: Pool) -> None:
        X, n_rows = pool.data, len(pool)
        # Indexed by (values below) + (values not above), which is twice the mid-rank less 1.
        self._table = ndtri(np.arange(1, 2 * n_rows + 2) / (2 * n_rows + 2))
        self._pooled = X
        #: What a sparse view lacks of the dense one, in each column.
        self._offsets = np.zeros(X.shape[1])
        if issparse(X):
            stored = np.bincount(X.indices[X.data != 0], minlength=X.shape[1])
            self._before, self._n_zeros = np.cumsum(stored) - stored, n_rows - stored
            self._n_negative = np.bincount(X.indices[X.data < 0], minlength=X.shape[1])
            self._offsets = self._zero = self._table[2 * self._n_negative + self._n_zeros]
            pool.views[self] = self._learn_sparse(self._scores(X))
            return
        pool.views[self] = scores = np.empty(X.shape)
        for part in chunks(X.shape[1], n_rows):
            columns = np.ascontiguousarray(X[:, part].T)
            order = columns.argsort(axis=1)
            order += np.arange(0, columns.size, n_rows)[:, None]
            values, placed = columns.take(order), np.empty(columns.size)
            placed[order] = self._learn_sorted(part, values)
            scores[:, part] = placed.reshape(columns.shape).T

    def _learn_sparse(self, scores: Matrix) -> Matrix:
        """Return the view of sparse pooled rows, given their normal scores."""
        return scores

    @cached_property
    def _sorted(self) -> Floats:
        """The pooled values, column after column. Only new rows need this copy of them."""
        X = self._pooled
        if issparse(X):  # complex numbers sort by column, then by value
            return np.sort((X.indices + 1j * X.data)[X.data != 0])
        values = np.array(X.T, order="C")
        values.sort(axis=1)
        return values

    def _learn_sorted(self, part: slice, values: Floats) -> Floats:
        """Return the view of some columns of the pool, which are given as sorted rows."""
        starts = np.ones(values.shape, bool)
        np.greater(values[:, 1:], values[:, :-1] + TIE * np.abs(values[:, :-1]), out=starts[:, 1:])
        if starts.all():
            return self._table[1::2]
        first = np.flatnonzero(starts)
        lengths = np.diff(first, append=starts.size)
        scores = self._table[2 * (first % values.shape[1]) + lengths]
        return scores.repeat(lengths).reshape(values.shape)

    def apply(self, rows: Rows) -> Matrix:
        return self._scores(rows.data)

    def _scores(self, X: Matrix) -> Matrix:
        if issparse(X):
            column, (low, high) = X.indices, _bracket(X.data)
            ranks = _double_ranks(self._sorted, column + 1j * low, column + 1j * high)
            ranks += self._n_zeros[column] * (1 + np.sign(X.data).astype(int))
            scores = self._table[ranks - 2 * self._before[column]] - self._zero[column]
            return csr_array((scores, column, X.indptr), shape=X.shape)
        brackets = _bracket(np.ascontiguousarray(X.T))
        ranks = np.array(list(map(_double_ranks, self._sorted, *brackets)))
        return self._table[ranks.T]

    def power(self, rows: Rows, exponent: int) -> tuple[Matrix, Floats]:
        """Return a power of the scores less an offset that keeps it sparse, and that offset."""
        scores, offsets = rows.view(self), self._offsets
        if not issparse(scores):
            square = scores * scores
            return square if exponent == 2 else square * (scores, square)[exponent - 3], offsets
        powers, column = offsets**exponent, scores.indices
        values = (scores.data + offsets[column]) ** exponent - powers[column]
        return csr_array((values, column, scores.indptr), shape=scores.shape), powers


class ScoreShapes(View):
    """Second and third Hermite polynomials of the normal scores, side by side.

    Their means follow each column's own variance and skewness.
    """

    title = "each column's shape"
    keeps_columns = False
    one_to_one = True

    def learn(self, pool: Pool) -> None:
        self._scores = pool.fit(NormalScores())

    def apply(self, rows: Rows) -> Matrix:
        second, third = (self._scores.power(rows, exponent)[0] for exponent in (2, 3))
        # Hermite's is z³ - 3z, but a sample's scores have short tails, and a kurtosis near 2.6.
        third = (third - 2.6 * rows.view(self._scores)) * 0.5
        return hstack([second, third], "csr") if issparse(third) else np.hstack([second, third])


def _bracket(values: Floats) -> tuple[Floats, Floats]:
    slack = TIE * np.abs(values)
    return values - slack, values + slack


def _double_ranks(table: Floats, low: Floats, high: Floats) -> Ints:
    """Count the table's values below ``low``, plus those not above ``high``."""
    # Searching in order is several times faster, as the branches become predictable.
    order, ranks = np.argsort(low), np.empty(len(low), np.intp)
    ranks[order] = table.searchsorted(low[order]) + table.searchsorted(high[order], "right")
    return ranks
