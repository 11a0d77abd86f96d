"""Random signs on the labels' residuals: the score test of Hemerik, Goeman and Finos (2020).

It needs no model of the labels, and lets the units' variances differ. It is approximate.
"""

from __future__ import annotations

import numpy as np

from sklearn_skd._arrays import chunks, dense
from sklearn_skd._design.base import (
    ColumnMoments,
    Design,
    Draws,
    Features,
    Weights,
    effective_dof,
)
from sklearn_skd._design.centring import ROUNDING, Centred, Projector, frobenius_norms
from sklearn_skd._seeds import RELABELLINGS, stream
from sklearn_skd._typing import Floats

# A unit whose residual keeps less of its variance than this is fitted exactly.
_FITTED = 1e-8


def random_signs(start: int, size: int, n_units: int, seed: int) -> Floats:
    """Return rows ``start`` to ``start + size`` of an endless matrix of signs."""
    words = -(-n_units // 64)
    source = stream(seed, RELABELLINGS).bit_generator
    source.advance(start * words)  # type: ignore[attr-defined]
    bits = np.unpackbits(source.random_raw((size, words)).view(np.uint8), axis=1, count=n_units)
    return 2.0 * bits - 1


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
        self.errors = self.residuals * inflation[:, None]
        self._total = np.vdot(self.residuals, self.residuals)
        self.dof = effective_dof(self.residuals.T @ self.residuals)

    @property
    def observed(self) -> Draws:
        return Weights(self.residuals.T[:, None])

    def draw(self, start: int, size: int, seed: int) -> Draws:
        signs = random_signs(start, size, self.n_units, seed).T
        weights = np.stack([self.projector(signs * error[:, None]).T for error in self.errors.T])
        # Each draw gets the length of the observed residuals, as a permutation would.
        lengths = np.einsum("cbu,cbu->b", weights, weights)
        weights *= np.sqrt(self._total / np.maximum(lengths, ROUNDING * self._total))[:, None]
        return Weights(weights)

    def centre(self, grams: Floats, *, unbiased: bool) -> Centred:
        removed, offsets = frobenius_norms(grams), np.empty(len(grams))
        for index, gram in enumerate(grams):
            mean_diagonal = np.trace(self.projector(gram)) / self.projector.diagonal.sum()
            offsets[index] = self._total * mean_diagonal
            gram[:] = self.projector.hollow(gram)
        return Centred(grams, removed, offsets)

    def column_moments(self, features: Features) -> ColumnMoments:
        (columns,) = features
        squares, variance = (self.errors**2).sum(axis=1), np.empty(columns.shape[1])
        for part in chunks(columns.shape[1], self.n_units, 2**22):
            values = dense(columns[:, part])
            spread = squares @ self.projector(values) ** 2
            variance[part] = np.where(spread > ROUNDING**1.5 * (squares @ values**2), spread, 0)
        if isinstance(columns, np.ndarray):  # sparse columns are left to the weights' own centring
            columns = self.projector(columns)
        return ColumnMoments([columns], variance)
