"""Confidence bounds for the supremum kernel distance (Theorem 3), and tests of a margin."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri, stdtrit

from sklearn_skd._design.centring import u_centre
from sklearn_skd._typing import Floats, Ints

MIN_UNITS = 4
_SMALLEST_PVALUE = 1e-15


class ConfidenceInterval(NamedTuple):
    """Bounds for ``distance_``."""

    low: float
    high: float


@dataclass(frozen=True)
class MarginTestResult:
    """The result of ``equivalence_test`` or ``relevance_test``.

    Attributes
    ----------
    pvalue : float
        Small values support the alternative. None is lower than 1e-15.
    distance : float
        The estimated distance.
    margin : float
        The margin that it was compared with.
    alternative : {"less", "greater"}
        Where the alternative puts the distance, relative to the margin.
    """

    pvalue: float
    distance: float
    margin: float
    alternative: str


@dataclass(frozen=True)
class GroupSums:
    """All that an interval needs of Gram matrices with zero diagonals, for two groups."""

    sums: Floats  #: each unit's sum over each group: (kernels, units, 2)
    squares: Floats  #: the squared entries' sum over each block: (kernels, 2, 2)
    labels: Ints

    @classmethod
    def of(cls, grams: Floats, labels: Ints) -> GroupSums:
        """Add up a stack of Gram matrices, which is centred in place."""
        members = np.eye(2)[labels]
        u_centre(grams)
        return cls(grams @ members, members.T @ (grams * grams @ members), labels)


@dataclass(frozen=True)
class Uncertainty:
    """Each kernel's unbiased squared distance U between two groups, and its variance."""

    estimate: Floats
    degenerate: Floats  #: the variance of U if the groups do not differ
    pooled: Floats  #: the same from both groups at once, as a small one may show no variation
    linear: Floats  #: the jackknife variance, which dominates if they do
    variance: Floats
    dof: Floats  #: of that variance: few, if it rests on a handful of outliers

    @classmethod
    def of(cls, totals: GroupSums) -> Uncertainty:
        sums, squares, labels = totals.sums, totals.squares, totals.labels
        x, y = labels == 0, labels == 1
        n, m = int(x.sum()), int(y.sum())
        xx, xy, yx, yy = sums[:, x, 0], sums[:, x, 1], sums[:, y, 0], sums[:, y, 1]

        def within(row_sums: Floats, total: Floats, size: int) -> Floats:
            total = total - 2 * (row_sums**2).sum(axis=1) / (size - 2)
            total += row_sums.sum(axis=1) ** 2 / ((size - 1) * (size - 2))
            return np.maximum(total, 0) / (size * (size - 3))

        zeta_x, zeta_y = within(xx, squares[:, 0, 0], n), within(yy, squares[:, 1, 1], m)
        cross = xy.sum(axis=1)
        zeta = squares[:, 0, 1] - (xy**2).sum(axis=1) / m - (yx**2).sum(axis=1) / n
        zeta = np.maximum(zeta + cross**2 / (n * m), 0) / ((n - 1) * (m - 1))
        estimate = (xx / (n - 1) - 2 * xy / m).mean(axis=1) + yy.mean(axis=1) / (m - 1)
        degenerate = 2 * zeta_x / (n * (n - 1)) + 2 * zeta_y / (m * (m - 1)) + 4 * zeta / (n * m)
        parts, unsteady = zip(
            *map(_jackknife, (xx / (n - 1) - xy / m, yy / (m - 1) - yx / n)), strict=True
        )
        linear = parts[0] + parts[1]
        noise = 4 * (zeta_x / (n * (n - 2)) + zeta_y / (m * (m - 2)) + 2 * zeta / (n * m))
        variance = degenerate + np.maximum(linear - noise, 0)
        shares = np.square(parts / (linear + 1e-300))
        steadiest = (1 / (n * n * (n - 1)) + 1 / (m * m * (m - 1))) / (1 / n + 1 / m) ** 2
        dof = 1 / np.maximum((shares * unsteady).sum(axis=0), steadiest)  # Satterthwaite's
        pooled = (
            2 * (1 / n + 1 / m) ** 2 * within(sums.sum(axis=2), squares.sum(axis=(1, 2)), n + m)
        )
        return cls(estimate, degenerate, pooled, linear, variance, dof)

    def lower(self, alpha: float) -> float:
        """Return a bound that exceeds the distance with probability at most ``alpha``."""
        # The kernels that may attain the supremum share the error. One counts in full unless
        # it lies over two standard errors below the best, and then by its tail's decay.
        gaps = (self.estimate.max() - self.estimate) / np.sqrt(self.variance + 1e-300)
        # Counting at least two leaves room for the normal approximation's own error.
        alpha /= max(2, np.exp(-2 * np.maximum(gaps - 2, 0)).sum())
        wald = self.estimate + stdtrit(self.dof, alpha) * np.sqrt(self.variance)
        # Near 0 that variance is too large for a smaller distance d. There U is bounded by its
        # most skewed law, that of a kernel of rank one: (d + Z √noise)² - noise.
        noise = np.sqrt(np.maximum(self.degenerate, self.pooled) / 2)
        skewed = np.sqrt(np.maximum(self.estimate + noise, 0))
        skewed += stdtrit(self.dof, alpha / 2) * np.sqrt(noise)
        return max(_root(wald), min(float(skewed.max()), _root(self.estimate)))

    def upper(self, alpha: float) -> float:
        """Return a bound that the distance exceeds with probability at most ``alpha``."""
        quantile = -stdtrit(self.dof, alpha)
        # The variance grows with the distance, at a rate that the bound allows for.
        scale = np.maximum(self.estimate, np.sqrt(self.degenerate))
        rate = np.divide(self.linear, scale, out=np.zeros_like(scale), where=scale > 0)
        drift = quantile**2 * np.minimum(np.sqrt(8 * self.degenerate), rate) / 2
        reach = drift + np.sign(quantile) * np.sqrt(quantile**2 * self.variance + drift**2)
        return _root(np.maximum(self.estimate, 0) + reach)

    def pvalue(self, margin: float, alternative: str) -> float:
        """Return the smallest level at which the one-sided bound clears the margin."""

        def clearance(deviate: float) -> float:
            alpha = float(ndtr(-deviate))
            return (
                margin - self.upper(alpha) if alternative == "less" else self.lower(alpha) - margin
            )

        limit = -float(ndtri(_SMALLEST_PVALUE))
        if clearance(limit) > 0:
            return _SMALLEST_PVALUE
        if clearance(-limit) <= 0:
            return 1.0
        return float(ndtr(-brentq(clearance, -limit, limit)))


def _jackknife(witness: Floats) -> tuple[Floats, Floats]:
    """Return one group's part of the variance of U, and 1 / its degrees of freedom."""
    size = witness.shape[1]
    squares = (witness - witness.mean(axis=1, keepdims=True)) ** 2
    total = squares.sum(axis=1)
    kurtosis = size * ((squares / (total[:, None] + 1e-300)) ** 2).sum(axis=1)
    return 4 * total / (size * (size - 1)), (kurtosis - 1) / (2 * size)


def _root(squares: Floats) -> float:
    return float(np.sqrt(squares.max(initial=0)))
