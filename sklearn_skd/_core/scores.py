"""The test of a model's scores on rows that it has not seen."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from sklearn_skd._arrays import averager
from sklearn_skd._core.pvalues import Budget
from sklearn_skd._core.resampling import resample
from sklearn_skd._core.result import TestResult
from sklearn_skd._design.base import Design, Draws
from sklearn_skd._design.bundles import Bundles
from sklearn_skd._design.centring import ROUNDING
from sklearn_skd._design.flips import Flips
from sklearn_skd._design.plan import Plan
from sklearn_skd._typing import Flags, Floats, Ints


@dataclass(frozen=True)
class OwnScore:
    """The sum of each unit's score for its own group, as a z-score."""

    scores: Floats  #: (contrasts, units)

    def kernel_values(self, draws: Draws, dtype: DTypeLike, wanted: Flags | None = None) -> Floats:
        sums = draws.weights(dtype) @ self.scores.astype(dtype)[..., None]
        return sums.sum(axis=0).T

    def errors(self, observed: float) -> tuple[float, float]:
        return 1e-3 * (1 + abs(observed)), 1e-10 * (1 + abs(observed))


def run_on_scores(scores: Floats, plan: Plan, budget: Budget) -> TestResult:
    """Test whether rows score higher for their own group. ``scores`` is (rows, classes)."""
    units = plan.units
    means = averager(units.unit_of_row) @ scores[units.rows][:, units.groups]
    means -= means.mean(axis=1, keepdims=True)
    unit_design = plan.unit_design(np.eye(len(units.groups)))
    centred = unit_design.column_moments([means]).features[0]
    if isinstance(unit_design, Flips):
        deviation = float(np.linalg.norm((unit_design.errors * centred).sum(axis=1)))
    else:
        deviation = _permutation_deviation(centred, units.labels, units.blocks)
    live = deviation > ROUNDING * np.abs(means).max()
    standard = centred / deviation if live else np.zeros_like(centred)

    design: Design = unit_design
    if plan.dealt:
        design = bundles = Bundles(unit_design, plan.dealt, np.ones(len(units), np.intp), plan.seed)
        sums = bundles.totals(standard)
        standard = np.einsum("cec->e", sums)[:, None]
    null, _ = resample(OwnScore(standard.T), design, budget, plan.seed)
    return TestResult(null, plan.comparison, plan.seed, plan.approximation)


def _permutation_deviation(centred: Floats, labels: Ints, strata: Ints) -> float:
    """Return Hoeffding's deviation of a sum over a random permutation, stratum by stratum."""
    shares = (averager(strata) @ np.eye(centred.shape[1])[labels])[strata]
    centred = centred - (centred * shares).sum(axis=1, keepdims=True)
    sizes = np.bincount(strata)[strata]
    return math.sqrt((centred**2 * shares).sum(axis=1) @ (sizes / np.maximum(sizes - 1, 1)))
