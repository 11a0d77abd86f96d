"""Confidence bounds for kernel distances between two groups, under any design."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import gammainccinv, stdtrit

from sklearn_skd._arrays import root
from sklearn_skd._inference.intervals import unseen_share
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
    span: float  #: how far the bins reach along the line from one group's mean to the other's
    stray: float  #: how far the most outlying bin moves its group's mean, beyond a typical one


def moments(gram: Floats, regression: Regression) -> Moments:
    """Return the moments of ``U = w @ K @ w``, with w the difference of the groups' weights."""
    weights = regression.weights[1] - regression.weights[0]
    squares, design_dof = weights**2, float(regression.dof(weights))
    # Each bin's own noise sits on the diagonal. Without it, U is unbiased.
    own = regression.residual_gram(gram).diagonal()
    hollow = gram - np.diag(own)
    witness = hollow @ weights
    estimate = weights @ witness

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
    span = np.ptp(witness) / np.sqrt(estimate) if estimate > 0 else 0.0
    typical = np.array([np.median(own[labels == group]) for group in (0, 1)])
    stray = np.sqrt(np.max(squares * (own - typical[labels])))
    return Moments(estimate, degenerate, pooled, 4 * terms.sum(), max(dof, 1), span, stray)


@dataclass(frozen=True)
class KernelBounds:
    """The ``Moments`` of several kernels, and bounds for the largest of their distances."""

    estimate: Floats
    degenerate: Floats
    pooled: Floats
    linear: Floats
    dof: Floats
    span: Floats
    stray: Floats
    n_units: float  #: of the smaller group

    @classmethod
    def of(cls, grams: Iterable[Floats], regression: Regression) -> KernelBounds:
        columns = np.transpose([moments(gram, regression) for gram in grams])
        return cls(*columns, regression.n_units)  # type: ignore[call-arg]

    @property
    def variance(self) -> Floats:
        """The variance of U. The jackknife counts the degenerate part twice."""
        return self.degenerate + np.maximum(self.linear - 2 * self.degenerate, 0)

    def lower(self, alpha: float) -> float:
        # Units that the sample has missed may lie at the other group's end of the span.
        cap = root(self.estimate) - unseen_share(alpha, self.n_units) * self.span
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
        return float(np.minimum(np.maximum(root(wald), skewed), cap).max())

    def upper(self, alpha: float) -> float:
        quantile = -stdtrit(self.dof, alpha)
        # The variance of U grows in proportion to d², so it is taken at the bound itself. The
        # rate is the one seen so far, and at most that of a kernel of rank one. Groups that
        # happen to coincide show none, so it is at least a quarter of its mean under the null.
        scale = np.maximum(self.estimate, np.sqrt(self.degenerate))
        linear = np.maximum(self.linear, self.degenerate / 2)
        rate = np.minimum(linear / (scale + _TINY), np.sqrt(8 * self.degenerate))
        drift = quantile**2 * rate / 2
        reach = drift + np.sqrt(quantile**2 * self.variance + drift**2)
        smooth = root(np.maximum(self.estimate, 0) + reach)
        # U cannot see an event that happened once. Poisson's bound says how common it may be.
        rare = root(self.estimate) + gammainccinv(2, alpha) * self.stray
        return float(np.maximum(smooth, rare).max())
