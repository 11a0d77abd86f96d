"""Floors under the variance of a feature's sum, which keep rare events from false discovery.

Draws learn a sum's variance from the events that were seen. Where a rare gene happens not to be
seen, the units all agree with each other, and the draws would call that a strong effect. A single
test hardly notices, but a screen decides far out in the tail. So where the design says that the
variance must be larger, the observed square is scaled down. That can only raise a p-value, and
permutations of rows, or of clusters of one size, need none of it.
"""

from __future__ import annotations

import numpy as np

from sklearn_skd._design.base import ColumnMoments
from sklearn_skd._design.flips import Flips
from sklearn_skd._design.plan import Plan
from sklearn_skd._typing import Floats, Matrix

# A fitted variance is noisy where it is small, so it is kept above this share of the mean.
_LEAST_VARIANCE = 0.25


class VarianceFloors:
    """What a plan knows of the variance of any feature's weighted sum."""

    def __init__(self, plan: Plan) -> None:
        self._sizes = plan.units.sizes
        self._label_variances = self._noise_weights = None
        if plan.projector is None and not np.ptp(self._sizes):
            return
        design = plan.unit_design(plan.contrasts())
        if isinstance(design, Flips):
            own = design.variances
            fitted = own - design.projector(own[:, None])[:, 0]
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


def _capped_ratio(seen: Floats, least: Floats) -> Floats:
    seen = seen.clip(0)
    return np.divide(seen, least, out=np.ones(len(seen)), where=least > seen)
