"""The calibrated supremum: every kernel on one null scale."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import diags_array, issparse

from sklearn_skd._engine.centring import Centred, averager, centre_within
from sklearn_skd._engine.design import Design, Draws, cross_table, pair_contrasts
from sklearn_skd._engine.grams import ROUNDING, ColumnGrams, DenseGrams
from sklearn_skd._engine.moments import Evidence, heavy_tail_shrinkage, permutation_moments
from sklearn_skd._typing import Flags, Floats, Ints, Matrix

_PILOT_DRAWS = 1024


class Calibrated:
    """Each kernel's evidence: the log of its weight over its tail probability.

    The kernels are the U-centred matrices, then the ``column_sets``. A set stands for the
    largest of its columns' rank-one kernels, with its weight shared among them. With
    strata, the matrices are centred further, in place.
    """

    def __init__(
        self,
        centred: Centred,
        column_sets: Sequence[Matrix],
        weights: Floats,
        labels: Ints,
        strata: Ints,
    ) -> None:
        self._labels, self._strata = labels, strata
        self._sizes = sizes = np.bincount(labels)
        self._contrasts = pair_contrasts(sizes, sizes * sizes[:, None] / len(labels))
        self._observed = self._contrasts[:, labels]
        self._expected: Floats | None = None
        if strata.any():
            self._expected = (averager(strata) @ self._observed.T)[strata].T
            self._observed = self._observed - self._expected
        skewness = self._scale_matrices(centred)
        counts = self._scale_sets(column_sets)
        #: Which kernels vary from one labelling to another.
        self.live = np.concatenate([self._factors > 0, counts > 0])
        shares = np.concatenate([np.ones(len(skewness)), np.maximum(counts, 1)])
        log_weights = np.log(weights / weights.sum() / shares)
        if self.live.any():
            log_weights[~self.live] = -np.inf
        self._evidence = Evidence(
            np.concatenate([skewness, np.full(len(counts), math.sqrt(8 / (len(sizes) - 1)))]),
            log_weights,
        )

    def kernel_values(self, draws: Draws, dtype: DTypeLike, wanted: Flags | None = None) -> Floats:
        weights = draws.weights(self._contrasts, dtype)
        if self._expected is not None:
            weights -= self._expected[:, None].astype(dtype)
        scores = np.empty((len(self.live), len(draws)), dtype)
        n_dense = len(self._factors)
        scores[:n_dense] = self._dense.sums(weights, wanted) * self._factors[:, None]
        squares = scores[n_dense:]
        if self._narrow:
            squares[self._narrow] = self._narrow_columns.sums(weights)
        for index, (columns, _) in self._wide.items():
            squares[index] = columns.largest_sum(weights)
        squares -= len(weights)
        squares /= math.sqrt(2 * len(weights))
        return self._evidence(scores)

    def errors(self, observed: float) -> tuple[float, float]:
        scale = 1 + abs(observed)
        return (self._margin + self._tie) * scale, self._tie * scale

    def best_column(self, index: int) -> int:
        """Return the column of set number ``index`` that differs most between the groups."""
        columns, kept = self._wide.get(index, (None, ()))
        if columns is None or not len(kept):
            return 0
        return int(kept[columns.sums(self._observed[:, None]).argmax()])

    def _scale_matrices(self, centred: Centred) -> Floats:
        """Set the factors that turn the matrices' sums into z-scores; return their skewness."""
        matrices, removed = centred.matrices, centred.removed_norms
        n_units = len(self._labels)
        if self._expected is not None:
            removed = removed + np.sqrt(np.einsum("kij,kij->k", matrices, matrices))
            centre_within(matrices, self._strata)
        squares = (self._observed**2).sum(axis=0)
        self._dense = dense = DenseGrams(matrices, removed, squares, common_unit=False)
        if self._expected is None:
            deviation, skewness = permutation_moments(matrices, dense.norms, self._sizes)
        else:
            # A pilot with a fixed seed: like the formulas, it sees only the strata's counts.
            groups = np.lexsort(cross_table(self._strata, self._labels, len(self._sizes)))
            pilot = Design(np.argsort(groups)[self._labels], self._strata, seed=0)
            weights = pilot.draw(2**40, _PILOT_DRAWS).weights(
                self._contrasts[:, groups], np.float32
            )
            sums = dense.sums(weights).astype(float)
            deviation = np.sqrt((sums**2).mean(axis=1))
            deviation[deviation < 1e-4 / n_units] = np.inf
            skewness = (sums**3).mean(axis=1) / deviation**3
        self._factors = dense.live / deviation
        self._margin = dense.error * max(1.0, self._factors.max(initial=0) / n_units)
        self._tie = max(1e-10, 1e-14 * (dense.live * removed / dense.units).max(initial=0))
        return skewness

    def _scale_sets(self, column_sets: Sequence[Matrix]) -> Floats:
        """Standardise the columns, and return how many of each set are not constant."""
        counts = np.zeros(len(column_sets))
        # Single columns share one product.
        self._narrow = [i for i, columns in enumerate(column_sets) if columns.shape[1] == 1]
        if self._narrow:
            singles = [column_sets[i] for i in self._narrow]
            stacked = np.hstack([c.toarray() if issparse(c) else c for c in singles])
            scaled, live = self._standardise(stacked, shared=False)
            self._narrow_columns, counts[self._narrow] = ColumnGrams(scaled), live
        self._wide: dict[int, tuple[ColumnGrams, Ints]] = {}
        for index, columns in enumerate(column_sets):
            if columns.shape[1] > 1:
                scaled, live = self._standardise(columns, shared=True)
                kept = np.flatnonzero(live)
                self._wide[index] = ColumnGrams(scaled if live.all() else scaled[:, kept]), kept
                counts[index] = len(kept)
        return counts

    def _standardise(self, columns: Matrix, *, shared: bool) -> tuple[Matrix, Floats]:
        """Scale columns so that each contrast's sum has unit variance over the design."""
        n_units, strata = len(self._labels), self._strata
        label_squares = (self._observed**2).mean(axis=0)
        sizes = np.bincount(strata)
        label_variance = np.bincount(strata, label_squares) / np.maximum(sizes - 1, 1)
        ones = np.ones(n_units)
        if issparse(columns):
            squares, means = columns * columns, averager(strata) @ columns
            magnitude = ones @ squares
            variance = label_variance[strata] @ squares - (label_variance * sizes) @ (means * means)
            floor = ROUNDING
        else:
            means = (ones @ columns / n_units)[None]
            magnitude = n_units * means[0] ** 2
            if self._expected is not None:
                means = (averager(strata) @ columns)[strata]
                magnitude = np.einsum("ij,ij->j", columns, columns)
            columns = columns - means
            squares = columns * columns
            variance = label_variance[strata] @ squares
            floor = ROUNDING**2
        live = variance > floor * magnitude / n_units
        factors = live / np.sqrt(np.where(live, variance, 1))
        label_kurtosis = n_units / self._sizes.min() + 1 / (1 - self._sizes.min() / n_units) - 6
        if label_kurtosis > 0:
            kurtosis = _excess_kurtosis(_times(columns, factors))
            n_columns = max(1, int(live.sum())) if shared else 1
            factors *= heavy_tail_shrinkage(kurtosis * label_kurtosis / n_units, n_columns)
        return _times(columns, factors), live


def _excess_kurtosis(columns: Matrix) -> Floats:
    # From raw moments, so that sparse columns need no centring.
    average, squares = np.full(columns.shape[0], 1 / columns.shape[0]), columns * columns
    m1, m2, m3, m4 = (average @ p for p in (columns, squares, squares * columns, squares * squares))
    central = m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4
    return central / np.maximum((m2 - m1**2) ** 2, 1e-300) - 3


def _times(columns: Matrix, factors: Floats) -> Matrix:
    return columns @ diags_array(factors) if issparse(columns) else columns * factors
