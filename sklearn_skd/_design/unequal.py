"""Permutations of clusters that differ in size.

A small cluster's mean is noisier than a large one's. If size goes with the group, the two
cannot swap labels as they are. So each kernel's residuals are first divided by their standard
deviation, which is fitted without the labels as ``between + within / size``. The test stays
exact if sizes have nothing to do with the groups, and is approximate if they have.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.stats import rankdata

from sklearn_skd._arrays import averager, dense, some_columns
from sklearn_skd._design.base import ColumnMoments, Features
from sklearn_skd._design.centring import ROUNDING, Centred, Projector, frobenius_norms
from sklearn_skd._design.labellings import Labellings
from sklearn_skd._design.permutations import Permutations
from sklearn_skd._design.units import Units
from sklearn_skd._typing import Floats, Ints, Matrix

# A cluster is tiny if the median one has this many times its rows.
_TINY = 3
# A null variance that is too small by at most this factor moves the level by under half a point.
_HARMLESS = 1.03


def least_noise_share(X: Matrix, units: Units) -> float:
    """Return the share of the clusters' variance that is their rows' noise, where it is least.

    It is measured on the ranks of some columns, by a one-way analysis of variance. The rows
    inside the clusters tell it far better than a few clusters' residuals can.
    """
    ranks = rankdata(some_columns(X, units.rows), axis=0)
    ranks = np.column_stack([ranks, ranks.sum(axis=1)])
    means = averager(units.unit_of_row) @ ranks
    within = variance_within((ranks**2).sum(axis=0), means, units.sizes)[0]
    return float(_noise_shares(means, within, units.sizes).min())


def cautious_scales(units: Units, contrasts: Floats) -> Floats | None:
    """Return one scale for each cluster that errs on the safe side for every kernel.

    In bundles the kernels cannot each have their own. Unscaled, a permutation is too generous
    only if the clusters that weigh most are the smaller ones. Then each is scaled as if its rows'
    noise were all its variance, which can only shrink the small ones too much.
    """
    if noise_ratio(units, contrasts) <= _HARMLESS:
        return None
    squares = _squared_weights(units, contrasts)
    return np.sqrt(units.sizes * (squares @ (1 / units.sizes)) / squares.sum())


def noise_ratio(units: Units, contrasts: Floats) -> float:
    """Return the rows' noise in the observed contrasts, over its mean in permuted ones."""
    noise, squares = 1 / units.sizes, _squared_weights(units, contrasts)
    return float(squares @ noise / (squares @ (averager(units.blocks) @ noise)[units.blocks]))


def _squared_weights(units: Units, contrasts: Floats) -> Floats:
    return (Projector(units.blocks)(contrasts.T[units.labels]) ** 2).sum(axis=1)


def variance_within(squares: Floats, means: Matrix, sizes: Ints) -> Floats:
    """Return each column's variance within the clusters, as one row, from its sum of squares."""
    return np.maximum(squares - sizes @ (means * means), 0)[None] / (sizes.sum() - len(sizes))


def _noise_shares(means: Floats, within: Floats, sizes: Ints) -> Floats:
    """Return, for each column, the share of the clusters' mean variance that is ``within``."""
    n_rows = sizes.sum()
    total = sizes @ (means - sizes @ means / n_rows) ** 2
    between = (total - (len(sizes) - 1) * within) / (n_rows - sizes @ sizes / n_rows)
    noise = within * np.mean(1 / sizes)
    whole = noise + between.clip(0)
    return np.divide(noise, whole, out=np.ones_like(noise), where=whole > 0)


class ScaledPermutations(Permutations):
    """Permutations of clusters, each of which is scaled to one variance."""

    def __init__(
        self, labellings: Labellings, contrasts: Floats, rows: Ints, least_share: float
    ) -> None:
        super().__init__(labellings, contrasts)
        self._rows, self._least_share = rows, least_share
        # Dividing by the variance, not the deviation, weighs a cluster best. That is safe for a
        # few tiny ones, which are too few to stand for any group.
        tiny = _TINY * rows < np.median(rows)
        self._powers = np.where(tiny & (2 * tiny.sum() < self._sizes.min()), 1.0, 0.5)[:, None]

    def centre(self, grams: Floats, *, unbiased: bool) -> Centred:
        plain = super().centre(grams.copy(), unbiased=True)
        live = frobenius_norms(plain.matrices) > ROUNDING * plain.removed
        # An entry's variance is about the product of its two clusters' variances.
        precisions = self._precisions((plain.matrices**2).mean(axis=2).T, self._least_share).T
        for gram, levels, varies in zip(grams, precisions, live, strict=True):
            projector = Projector(self.strata, levels=levels)
            gram[:] = projector.hollow(gram * levels * levels[:, None]) if varies else 0
        # The diagonal is left out, as it grows with the noise that was to be made equal.
        return replace(plain, matrices=super().centre(grams, unbiased=True).matrices)

    def column_moments(self, features: Features) -> ColumnMoments:
        """Scale the clusters' means. ``features`` may add the columns' ``variance_within``.

        Small clusters that happen to hold no rare event agree with each other, and look precise.
        The rows of the larger clusters show that they are not.
        """
        plain = super().column_moments([dense(features[0])])
        columns, average = plain.features[0], averager(self.strata)
        least: Floats | float = self._least_share
        if len(features) > 1:
            least = _noise_shares(columns, features[1][0], self._rows)
        levels = self._precisions(columns**2, least)
        means = (average @ (columns * levels**2)) / (average @ levels**2)
        scaled = (columns - means[self.strata]) * levels * (plain.mean_square > 0)
        return replace(super().column_moments([scaled]), scales=levels)

    def _precisions(self, squares: Floats, least_share: Floats | float) -> Floats:
        """Return about 1 / deviation for each cluster and column, from its squared residuals."""
        noise = 1 / self._rows[:, None] / np.mean(1 / self._rows)
        squares = squares / np.maximum(squares.mean(axis=0), 1e-300)
        # With both means at 1, the variance is (1 - share) + share * noise.
        share = ((noise - 1) * squares).sum(axis=0) / ((noise - 1) ** 2).sum()
        variances = 1 + np.clip(share, least_share, 1) * (noise - 1)
        return (np.median(variances, axis=0) / variances) ** self._powers
