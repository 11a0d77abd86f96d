"""Normal scores of the columns' ranks, and views built on them."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, hstack, issparse
from scipy.special import ndtri

from sklearn_skd._arrays import chunks, squared_norms
from sklearn_skd._typing import Floats, Ints, Matrix
from sklearn_skd.kernels._rows import Pool, Rows, View

# Values a few rounding errors apart tie, or a change of unit would change their ranks.
_TIE = 1e-15
# Normal scores that vary less than this are constant but for rounding.
_LEAST_DEVIATION = 1e-6
# A column's bulk leaves out this share of the rows at each end. Values are clipped at _FENCE
# times the bulk's width beyond it, which for a normal column is 6.6 standard deviations.
_TAIL, _FENCE = 0.05, 1.5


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
        np.greater(values[:, 1:], values[:, :-1] + _TIE * np.abs(values[:, :-1]), out=starts[:, 1:])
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


class BlendedScores(NormalScores):
    """The mean of a value's normal score and the standardised value itself, column by column.

    Ranks tame skewness and outliers, and values keep the rows that stand out. The values are
    first clipped far outside the central 90% of their column, and scaled to the normal scores'
    standard deviation. That is below 1 where there are ties, so a rare indicator counts for less.
    A column whose central 90% is one value keeps its normal scores. Each column is centred, or
    for sparse input shifted so that a zero scores 0.

    Examples
    --------
    >>> BlendedScores().fit_transform([[1.0], [2.0], [3.0], [6.0], [1e20]]).ravel().round(2)
    array([-0.8 , -0.45, -0.15,  0.32,  1.09])
    """

    title = "blended scores"

    def learn(self, pool: Pool) -> None:
        # A blended score is share * (normal score) + slope * (clipped value - low) - centre.
        self._low, self._high, self._shares, self._slopes, self._centres = np.zeros(
            (5, pool.data.shape[1])
        )
        #: Which columns have more than one value in the pool.
        self.varying = np.zeros(pool.data.shape[1], bool)
        self._n_tail = min(math.ceil(_TAIL * len(pool)), (len(pool) - 1) // 3)
        super().learn(pool)

    def _learn_sorted(self, part: slice, values: Floats) -> Floats:
        scores = np.broadcast_to(super()._learn_sorted(part, values), values.shape)
        self._set_fences(part, values[:, self._n_tail], values[:, -1 - self._n_tail])
        clipped = self._clipped(values.T, part).T
        self.varying[part] = scores[:, 0] < scores[:, -1]
        self._set_blend(part, scores.std(axis=1), clipped.std(axis=1))
        blended = scores * self._shares[part, None] + clipped * self._slopes[part, None]
        self._centres[part] = blended.mean(axis=1)
        return blended - self._centres[part, None]

    def _learn_sparse(self, scores: Matrix) -> Matrix:
        X, everything = self._pooled, slice(None)
        n_rows = X.shape[0]

        def value_at(rank: int) -> Floats:
            positive = rank >= self._n_negative + self._n_zeros
            stored = positive | (rank < self._n_negative)
            values = np.zeros(X.shape[1])
            values[stored] = self._sorted[
                (self._before + rank - positive * self._n_zeros)[stored]
            ].imag
            return values

        def mean(values: Floats) -> Floats:
            return np.bincount(X.indices, values, X.shape[1]) / n_rows

        def deviation(values: Floats) -> Floats:
            return np.sqrt(np.maximum(mean(values**2) - mean(values) ** 2, 0))

        self._set_fences(everything, value_at(self._n_tail), value_at(n_rows - 1 - self._n_tail))
        self.varying[:] = deviation(scores.data) > _LEAST_DEVIATION
        self._set_blend(everything, deviation(scores.data), deviation(self._clipped_sparse(X)))
        blended = self._blend(X, scores)
        self._offsets = -mean(blended.data)
        return blended

    def _set_fences(self, part: slice, low: Floats, high: Floats) -> None:
        tied = high <= low + _TIE * np.abs(low)
        reach = _FENCE * (high - low)
        self._low[part], self._high[part] = low - reach, np.where(tied, low - reach, high + reach)

    def _set_blend(self, part: slice, score_deviations: Floats, value_deviations: Floats) -> None:
        blends = value_deviations > 0
        self._shares[part] = np.where(blends, 0.5, 1)
        self._slopes[part] = 0.5 * score_deviations / np.where(blends, value_deviations, np.inf)

    def _clipped(self, values: Floats, columns: slice | Ints) -> Floats:
        """Return the values' places between their columns' fences, from 0 to 1."""
        low, high = self._low[columns], self._high[columns]
        clipped = np.minimum(np.maximum(values, low), high)
        clipped -= low
        return np.divide(clipped, np.where(high > low, high - low, 1), out=clipped)

    def _clipped_sparse(self, X: Matrix) -> Floats:
        return self._clipped(X.data, X.indices) - self._clipped(0 * X.data, X.indices)

    def _blend(self, X: Matrix, scores: Matrix) -> Matrix:
        if issparse(X):
            scores.data *= self._shares[X.indices]
            scores.data += self._slopes[X.indices] * self._clipped_sparse(X)
            return scores
        blended = self._clipped(X, slice(None))
        blended *= self._slopes
        blended += scores * self._shares - self._centres
        return blended

    def apply(self, rows: Rows) -> Matrix:
        return self._blend(rows.data, self._scores(rows.data))

    def power_sums(self, rows: Rows) -> Floats:
        """Return each row's sums of the centred scores' second and fourth powers, as (2, rows)."""
        scores = rows.view(self)
        if issparse(scores):
            powers = (self.power(rows, exponent) for exponent in (2, 4))
            return np.array([values.sum(axis=1) + offsets.sum() for values, offsets in powers])
        sums = np.empty((2, len(rows)))
        for part in chunks(*scores.shape):
            sums[:, part] = squared_norms(scores[part]), squared_norms(scores[part] ** 2)
        return sums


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
        third = (third - 2.6 * rows.view(self._scores)) * 0.5
        return hstack([second, third], "csr") if issparse(third) else np.hstack([second, third])


def _bracket(values: Floats) -> tuple[Floats, Floats]:
    slack = _TIE * np.abs(values)
    return values - slack, values + slack


def _double_ranks(table: Floats, low: Floats, high: Floats) -> Ints:
    """Count the table's values below ``low``, plus those not above ``high``."""
    # Searching in order is several times faster, as the branches become predictable.
    order, ranks = np.argsort(low), np.empty(len(low), np.intp)
    ranks[order] = table.searchsorted(low[order]) + table.searchsorted(high[order], "right")
    return ranks
