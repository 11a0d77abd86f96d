"""Confidence bounds for kernel distances between two groups, under any design."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from sklearn_skd._inference.regression import Regression
from sklearn_skd._inference.selection import count_rivals
from sklearn_skd._typing import Floats

_TINY = 1e-300


class Moments(NamedTuple):
    """A kernel's unbiased squared distance U, and the parts of its variance."""

    estimate: float
    degenerate: float  #: the variance of U if the groups do not differ
    pooled: float  #: the same from both groups at once, as a small one may show no variation
    linear: float  #: the jackknife variance, which dominates if they do differ
    dof: float  #: of that variance: few, if it rests on a handful of outliers


def moments(gram: Floats, regression: Regression) -> Moments:
    """Return the moments of ``U = w @ K @ w``, with w the difference of the groups' weights."""
    weights = regression.weights[1] - regression.weights[0]
    squares, design_dof = weights**2, float(regression.dof(weights))
    # Each bin's own noise sits on the diagonal. Without it, U is unbiased.
    hollow = gram - np.diag(regression.residual_gram(gram).diagonal())
    witness = hollow @ weights

    products = regression.residual_gram(hollow) ** 2
    # Taking out the diagonal has used up two more degrees of freedom in each group.
    products *= 2 * (design_dof + 2) / max(design_dof - 2, 1)
    degenerate, pooled = squares @ products @ squares, squares.sum() ** 2 * products.mean()

    terms = squares * regression.residuals(witness[:, None])[:, 0] ** 2
    labels = regression.bins.labels
    expected = squares * (np.bincount(labels, terms) / np.bincount(labels, squares))[labels]
    # Satterthwaite's rule, with the terms' variance read from their own scatter.
    scatter = np.sum(((terms - expected) / (terms.sum() + _TINY)) ** 2)
    dof = min(design_dof, 2 * regression.freedom.mean() / (scatter + _TINY))
    return Moments(weights @ witness, degenerate, pooled, 4 * terms.sum(), max(dof, 1))


@dataclass(frozen=True)
class KernelBounds:
    """The ``Moments`` of several kernels, and bounds for the largest of their distances."""

    estimate: Floats
    degenerate: Floats
    pooled: Floats
    linear: Floats
    dof: Floats

    @classmethod
    def of(cls, grams: Iterable[Floats], regression: Regression) -> KernelBounds:
        return cls(*np.transpose([moments(gram, regression) for gram in grams]))

    @property
    def variance(self) -> Floats:
        """The variance of U. The jackknife counts the degenerate part twice."""
        return self.degenerate + np.maximum(self.linear - 2 * self.degenerate, 0)

    def lower(self, alpha: float) -> float:
        errors = np.sqrt(self.variance)
        # Counting at least two leaves room for the normal approximation's own error.
        alpha /= max(2, count_rivals((self.estimate.max() - self.estimate) / (errors + _TINY)))
        noise = np.sqrt(np.maximum(self.degenerate, self.pooled) / 2)
        errors = np.maximum(errors, np.sqrt(self.pooled))
        wald = self.estimate + stdtrit(self.dof, alpha) * errors
        # Near 0 that variance is too large for a smaller distance d. There U is bounded by its
        # most skewed law, that of a kernel of rank one: (d + Z √noise)² - noise.
        skewed = np.sqrt(np.maximum(self.estimate + noise, 0))
        skewed += stdtrit(self.dof, alpha / 2) * np.sqrt(noise)
        return max(_root(wald), float(skewed.max()))

    def upper(self, alpha: float) -> float:
        quantile = -stdtrit(self.dof, alpha)
        # The variance of U grows in proportion to d², so it is taken at the bound itself. The
        # rate is the one seen so far, and at most that of a kernel of rank one.
        scale = np.maximum(self.estimate, np.sqrt(self.degenerate))
        rate = np.minimum(self.linear / (scale + _TINY), np.sqrt(8 * self.degenerate))
        drift = quantile**2 * rate / 2
        reach = drift + np.sqrt(quantile**2 * self.variance + drift**2)
        return _root(np.maximum(self.estimate, 0) + reach)


def _root(squares: Floats) -> float:
    return float(np.sqrt(squares.max(initial=0)))
