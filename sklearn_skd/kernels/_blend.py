"""The default's view of a table: each column's ranks and values, in equal parts."""

from __future__ import annotations

import math

import numpy as np
from scipy.sparse import issparse

from sklearn_skd._arrays import chunks, scale_columns, squared_norms
from sklearn_skd._typing import Floats, Ints, Matrix
from sklearn_skd.kernels._measures import squared_distances
from sklearn_skd.kernels._rows import Pairs, Pool, Rows, View
from sklearn_skd.kernels._scores import TIE, NormalScores

# Scores that vary less than this are constant but for rounding.
_LEAST_DEVIATION = 1e-6
# A column's bulk leaves out this share of the rows at each end. Values are clipped at _FENCE
# times the bulk's width beyond it, which for a normal column is 6.6 standard deviations.
_TAIL, _FENCE = 0.05, 1.5
# A copy of more cells than this (32 MiB) is made a few columns at a time.
_COPY_CELLS = 2**22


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
        #: Each column's standard deviation in the pool: exactly 0 for a constant one.
        self.deviations = np.zeros(pool.data.shape[1])
        self._n_tail = min(math.ceil(_TAIL * len(pool)), (len(pool) - 1) // 3)
        super().learn(pool)

    def _learn_sorted(self, part: slice, values: Floats) -> Floats:
        scores = np.broadcast_to(super()._learn_sorted(part, values), values.shape)
        self._set_fences(part, values[:, self._n_tail], values[:, -1 - self._n_tail])
        clipped = self._clipped(values.T, part).T
        self._set_blend(part, scores.std(axis=1), clipped.std(axis=1))
        blended = scores * self._shares[part, None] + clipped * self._slopes[part, None]
        self._centres[part] = blended.mean(axis=1)
        blended -= self._centres[part, None]
        varies = scores[:, 0] < scores[:, -1]
        self.deviations[part] = np.sqrt(squared_norms(blended) / values.shape[1]) * varies
        return blended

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
        self._set_blend(everything, deviation(scores.data), deviation(self._clipped_sparse(X)))
        blended = self._blend(X, scores)
        self._offsets, self.deviations = -mean(blended.data), deviation(blended.data)
        self.deviations[self.deviations < _LEAST_DEVIATION] = 0
        return blended

    def _set_fences(self, part: slice, low: Floats, high: Floats) -> None:
        tied = high <= low + TIE * np.abs(low)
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


class UnitScores(View):
    """:class:`BlendedScores` at unit variance, so that a rare indicator counts like any column.

    Examples
    --------
    >>> UnitScores().fit_transform([[0, 1], [0, 2], [0, 3], [1, 40]]).std(axis=0).round(2)
    array([1., 1.])
    """

    title = "unit scores"
    one_to_one = True

    def learn(self, pool: Pool) -> None:
        self._scores = pool.fit(BlendedScores())
        self._factors = 1 / np.where(self._scores.deviations > 0, self._scores.deviations, 1)

    def apply(self, rows: Rows) -> Matrix:
        return scale_columns(rows.view(self._scores), self._factors)

    def squared_distances(self, pairs: Pairs) -> Floats | None:
        left, right = pairs.left.view(self._scores), pairs.right.view(self._scores)
        if issparse(left) or left is not right or left.size <= _COPY_CELLS:
            return None
        total = np.zeros((len(left), len(left)))
        for part in chunks(left.shape[1], len(left), _COPY_CELLS // 4):
            columns = left[:, part] * self._factors[part]
            total += squared_distances(columns, columns)
        return total
