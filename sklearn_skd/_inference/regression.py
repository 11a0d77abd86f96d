"""The groups' means under any design, as a regression of the bins on groups and blocks.

A difference of two groups is then a weighted sum of the bins, and its noise can be read from
the residuals. Pairs, strata, clusters and covariates differ only in the regressors.
"""

from __future__ import annotations

import numpy as np

from sklearn_skd._arrays import summer
from sklearn_skd._design.centring import Projector
from sklearn_skd._inference.bins import Bins
from sklearn_skd._typing import Floats, Ints

# A bin with less freedom than this is fitted exactly, and has no residual.
_NO_FREEDOM = 1e-9
# With more groups than this, a sparse product averages them faster than a dense one.
_FEW_GROUPS = 16


class Regression:
    """Least squares, weighted by the bins' masses.

    Attributes
    ----------
    weights : array of shape (groups, bins)
        Each group's mean is this sum of the bins, up to a constant that all groups share.
    freedom : array of shape (bins,)
        One less each bin's leverage.
    """

    def __init__(self, bins: Bins) -> None:
        self.bins, self.n_groups = bins, len(bins.classes)
        self._roots = np.sqrt(bins.masses)[:, None]
        self._projector = bins.projector
        if self._projector is None and bins.blocks is not None:
            self._projector = Projector(bins.blocks, levels=self._roots[:, 0])
        members = (bins.labels[:, None] == np.arange(self.n_groups)).astype(float)
        if self._projector is None:
            shares = bins.masses / np.bincount(bins.labels, bins.masses)[bins.labels]
            self.weights, self.freedom = members.T * shares, 1 - shares
            few = self.n_groups <= _FEW_GROUPS
            self._average = self.weights if few else summer(bins.labels, shares)
            return
        # Frisch and Waugh: regress on what the blocks and covariates leave of the labels.
        self._regressors = self._projector(members * self._roots)
        inverse = np.linalg.pinv(self._regressors.T @ self._regressors, 1e-10, hermitian=True)
        solution = inverse @ self._regressors.T
        self.weights = self._average = solution * self._roots.T
        self.freedom = self._projector.diagonal - (self._regressors * solution.T).sum(axis=1)

    @property
    def is_plain(self) -> bool:
        """Whether there are neither blocks nor covariates to regress on."""
        return self._projector is None

    @property
    def own_weights(self) -> Floats:
        """Each bin's weight in the mean of its own group."""
        return self.weights[self.bins.labels, np.arange(len(self.freedom))]

    @property
    def n_units(self) -> float:
        """The effective number of independent units in the smallest group."""
        return float(self.effective_sizes(self.bins.n_units).min())

    def means(self, values: Floats) -> Floats:
        """Return the groups' means of ``values``, which has a row for each bin."""
        return self._average @ values

    def residuals(self, values: Floats) -> Floats:
        """Return residuals that are scaled up to the variance of the bins' own errors (HC2)."""
        if self._projector is None:
            left = values - self.means(values)[self.bins.labels]
        else:
            left = self._projector(values * self._roots) - self._regressors @ self.means(values)
            left /= self._roots
        left /= np.sqrt(np.where(self.freedom > _NO_FREEDOM, self.freedom, np.inf))[:, None]
        return left

    def residual_gram(self, gram: Floats) -> Floats:
        """Return the inner products of the residuals, in a kernel's feature space."""
        return self.residuals(np.ascontiguousarray(self.residuals(gram).T))

    def dof(self, contrast: Floats) -> Floats:
        """Return Satterthwaite's degrees of freedom for the variance of each weighted sum."""
        squares = contrast**2
        unsteady = squares**2 / np.maximum(self.freedom, _NO_FREEDOM)
        return np.maximum(squares.sum(axis=-1) ** 2 / (unsteady.sum(axis=-1) + 1e-300), 1)

    def effective_sizes(self, counts: Floats | Ints) -> Floats:
        """Return how many of each group's ``counts`` items count in full, given their weights."""
        labels, own = self.bins.labels, self.own_weights
        kish = np.bincount(labels, own) ** 2 / (np.bincount(labels, own**2) + 1e-300)
        return np.maximum(counts * kish / np.bincount(labels), 1)
