"""Floors under a feature's variance and p-value, which keep rare events from false discovery.

Draws learn a sum's variance from the events that were seen. Where a rare gene happens not to be
seen, the units all agree with each other, and the draws would call that a strong effect. A single
test hardly notices, but a screen decides far out in the tail. So where the design says that the
variance must be larger, the observed square is scaled down. A floor can only raise a p-value, and
permutations of rows, or of clusters of one size, need none.
"""

from __future__ import annotations

import numpy as np
from scipy.special import betaincc

from sklearn_skd._design.base import ColumnMoments
from sklearn_skd._design.flips import Flips
from sklearn_skd._design.plan import Plan
from sklearn_skd._design.unequal import ScaledPermutations
from sklearn_skd._typing import Floats, Matrix

# A fitted variance is noisy where it is small, so it is kept above this share of the mean.
_LEAST_VARIANCE = 0.25


class Floors:
    """What a plan knows of any feature's weighted sum, whatever its draws say."""

    def __init__(self, plan: Plan) -> None:
        self._sizes = plan.units.sizes
        self._label_variances = self._noise_weights = None
        #: The residual degrees of freedom, where the design is approximate. Otherwise 0.
        self._free = 0.0
        if plan.projector is not None:
            self._free = plan.projector.diagonal.sum()
        elif plan.kind is ScaledPermutations:
            self._free = len(plan.units) - (plan.units.blocks.max() + 1)
        if plan.projector is None and not np.ptp(self._sizes):
            return
        design = plan.unit_design(plan.contrasts())
        if isinstance(design, Flips):
            own = design.variances
            # The labels' variance may follow the covariates, and the clusters' sizes too.
            rest, noise = design.projector(np.column_stack([own, 1 / self._sizes])).T
            slope = rest @ noise / (noise @ noise) if np.ptp(self._sizes) and noise.any() else 0
            fitted = own - rest + slope * noise
            self._label_variances = np.array([own, fitted.clip(_LEAST_VARIANCE * own.mean())])
        if np.ptp(self._sizes):
            self._noise_weights = design.squares(design.observed, float)[0] / self._sizes

    def trust(self, rows: Matrix, units: Matrix, moments: ColumnMoments) -> Floats:
        """Return the share of each feature's observed square that counts, from 0 to 1.

        ``rows`` and ``units`` hold the features of the rows, and their means in each unit.
        """
        trust = np.ones(units.shape[1])
        if self._label_variances is not None:
            # A gene that is seen only in the larger group meets only small residuals of the
            # labels. They could have been as large as those of any unit with such covariates.
            weights, mean = self._label_variances, units.mean(axis=0)
            own, fitted = (
                weights @ (units * units)
                - 2 * mean * (weights @ units)
                + mean**2 * weights.sum(axis=1, keepdims=True)
            )
            trust = _capped_ratio(own, fitted)
        if self._noise_weights is not None:
            # Small clusters in which a gene is not seen look precise. But a cluster's mean has
            # at least the noise of its rows, which the larger clusters show.
            sizes, weights = self._sizes, self._noise_weights
            scatter = np.ones(sizes.sum()) @ (rows * rows) - sizes @ (units * units)
            within = scatter / (sizes.sum() - len(sizes))
            reach = weights.sum() if moments.scales is None else weights @ moments.scales**2
            trust = np.minimum(trust, _capped_ratio(moments.mean_square, within * reach))
        return trust

    def least_pvalues(self, squares: Floats, dof: float) -> Floats:
        """Return the lowest p-value that each observed squared z-score may have.

        Scaling or adjusting a gene with a single count leaves a faint trace of the clusters'
        sizes, or of the covariates, in all its zeros. The labels follow that trace better than
        any draw does, however small the z-score. So an approximate p-value is no lower than the
        classical F test's.
        """
        if self._free <= dof:
            return np.zeros(len(squares))
        return betaincc(dof / 2, (self._free - dof) / 2, np.minimum(squares / self._free, 1))


def _capped_ratio(seen: Floats, least: Floats) -> Floats:
    seen = seen.clip(0)
    return np.divide(seen, least, out=np.ones(len(seen)), where=least > seen)
