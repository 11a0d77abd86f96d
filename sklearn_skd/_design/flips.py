"""Draws for a test at equal covariates. They change the labels' residuals, and are approximate.

Random signs give the score test of Hemerik, Goeman and Finos (2020). It needs no model of the
labels, and lets the units' variances differ. But a group of k units has only 2^k signs, so
where a group is small, residuals are swapped between like units instead.
"""

from __future__ import annotations

from itertools import cycle

import numpy as np

from sklearn_skd._arrays import averager, chunks, combine, dense, rank_within, renumber
from sklearn_skd._design.base import (
    ColumnMoments,
    Design,
    Draws,
    Features,
    Weights,
    effective_dof,
)
from sklearn_skd._design.centring import ROUNDING, Centred, Projector, frobenius_norms
from sklearn_skd._design.labellings import Labellings
from sklearn_skd._design.units import Units
from sklearn_skd._seeds import random_words
from sklearn_skd._typing import Floats, Ints

# A unit whose residual keeps less of its variance than this is fitted exactly.
_FITTED = 1e-8
# A group with at most a fifth of the units has skewed residuals, which signs would make
# symmetric: a rare event's absence from it would pass for precision. Those are swapped instead.
_SMALL_SHARE = 5
# A neighbourhood is halved only if each half keeps this many units. One unit's label then
# has enough places to go for a p-value of 0.05.
_MIN_NEIGHBOURS = 20


def random_signs(start: int, size: int, n_units: int, seed: int) -> Floats:
    """Return rows ``start`` to ``start + size`` of an endless matrix of signs."""
    words = -(-n_units // 64)
    bits = random_words(start, size, words, seed).view(np.uint8)
    return 2.0 * np.unpackbits(bits, axis=1, count=n_units) - 1


class Flips(Design):
    """The weights are the residuals of the labels' contrasts, given strata and covariates."""

    def __init__(self, values: Floats, projector: Projector) -> None:
        self.projector = projector
        self.n_units, self.n_contrasts = values.shape
        #: (units, contrasts)
        self.residuals = projector(values)
        # A residual varies less than the error behind it, by the unit's leverage.
        kept = projector.diagonal
        inflation = (kept > _FITTED) / np.sqrt(np.maximum(kept, _FITTED))
        #: (units, contrasts)
        self.errors = self.residuals * inflation[:, None]
        #: The mean over the draws of each unit's squared errors.
        self.variances = (self.errors**2).sum(axis=1)
        self._total = np.vdot(self.residuals, self.residuals)
        self.dof = effective_dof(self.residuals.T @ self.residuals)

    @property
    def observed(self) -> Draws:
        return Weights(self.residuals.T[:, None])

    def draw(self, start: int, size: int, seed: int) -> Draws:
        errors = self.drawn_errors(slice(None), start, size, seed)
        weights = np.stack([self.projector(contrast).T for contrast in errors])
        # Each draw gets the length of the observed residuals, as a permutation would.
        lengths = np.einsum("cbu,cbu->b", weights, weights)
        weights *= np.sqrt(self._total / np.maximum(lengths, ROUNDING * self._total))[:, None]
        return Weights(weights)

    def drawn_errors(self, units: slice, start: int, size: int, seed: int) -> list[Floats]:
        """Draw the errors of some whole strata: for each contrast, as (units, draws)."""
        errors, strata = self.errors[units], renumber(self.projector.strata[units])
        signs = random_signs(start, size, len(errors), seed).T
        # A pair's residuals are opposites, with one degree of freedom. They share one sign.
        paired = np.flatnonzero(np.bincount(strata)[strata] == 2)
        first, second = paired[np.argsort(strata[paired], kind="stable")].reshape(-1, 2).T
        signs[second] = signs[first] = signs[first] / np.sqrt(2)
        return [signs * error[:, None] for error in errors.T]

    def centre(self, grams: Floats, *, unbiased: bool) -> Centred:
        removed, offsets = frobenius_norms(grams), np.empty(len(grams))
        for index, gram in enumerate(grams):
            mean_diagonal = np.trace(self.projector(gram)) / self.projector.diagonal.sum()
            offsets[index] = self._total * mean_diagonal
            gram[:] = self.projector.hollow(gram)
        return Centred(grams, removed, offsets)

    def column_moments(self, features: Features) -> ColumnMoments:
        (columns,) = features
        squares, variance = self.variances, np.empty(columns.shape[1])
        for part in chunks(columns.shape[1], self.n_units, 2**22):
            values = dense(columns[:, part])
            spread = squares @ self.projector(values) ** 2
            variance[part] = np.where(spread > ROUNDING**1.5 * (squares @ values**2), spread, 0)
        if isinstance(columns, np.ndarray):  # sparse columns are left to the weights' own centring
            columns = self.projector(columns)
        return ColumnMoments([columns], variance)


class Swaps(Flips):
    """The errors are permuted within neighbourhoods of like units, and keep their signs."""

    def __init__(self, values: Floats, projector: Projector, neighbourhoods: Ints) -> None:
        super().__init__(values, projector)
        self._neighbourhoods = neighbourhoods
        self.variances = (averager(neighbourhoods) @ self.variances)[neighbourhoods]

    def drawn_errors(self, units: slice, start: int, size: int, seed: int) -> list[Floats]:
        cells = renumber(self._neighbourhoods[units]).astype(np.uint64)
        # Random keys that start with the neighbourhood's number sort each one's units at random.
        keys = random_words(start, size, len(cells), seed) >> 24 | cells << 40
        sources = np.empty((len(cells), size), np.intp)
        sources[np.argsort(cells, kind="stable")] = keys.argsort(axis=1).T
        return [error[sources] for error in self.errors[units].T]


def find_neighbourhoods(
    members: Floats, projector: Projector, units: Units, grouped: bool
) -> Ints | None:
    """Cut the strata into cells of units with like chances of each group; None if signs will do.

    ``members`` has a column for each group or feature of an outcome. The first matters most.
    """
    counts = np.bincount(units.labels)
    # An outcome's small group is all the units that do not have its commonest value.
    few = int(counts.min() if grouped else len(units) - counts.max())
    if len(units) < _SMALL_SHARE * few:
        return None
    # A small cluster's mean is noisier than a large one's, so sizes stay within a factor of 2.
    cells = combine(projector.strata, np.log2(units.sizes.max() / units.sizes).astype(np.intp))
    for chances in cycle((members - projector(members)).T):
        counts = np.bincount(cells)[cells]
        if counts.max() < 2 * _MIN_NEIGHBOURS:
            break
        order = np.argsort(chances.round(9), kind="stable")
        ranks = np.empty_like(order)
        ranks[order] = rank_within(cells[order])
        upper = (2 * ranks >= counts) & (counts >= 2 * _MIN_NEIGHBOURS)
        cells = combine(cells, upper.astype(np.intp))
    return cells if Labellings(units.labels, cells).count > 2 ** min(few, 64) else None
