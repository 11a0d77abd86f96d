"""U-centring: what is left of a Gram matrix once no single unit can explain it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sklearn_skd._arrays import averager, summer
from sklearn_skd._typing import Floats, Ints

#: A centred matrix this much smaller than what was removed from it is rounding error.
ROUNDING = 1e-12
# Keeps the equations for the diagonal solvable where a stratum holds just two units.
_RIDGE = 1e-9


@dataclass(frozen=True)
class Centred:
    """Gram matrices K, split up for weights w that a design can draw.

    Summed over the contrasts, ``w @ K @ w = w @ matrices @ w + diagonal @ w² + offsets``.
    """

    matrices: Floats  #: (kernels, units, units)
    removed: Floats  #: about the norm of what was taken out, which sets the rounding error
    offsets: Floats  #: (kernels,)
    diagonal: Floats | None = None  #: (kernels, units), where it is not a constant


def u_centre(grams: Floats) -> tuple[Floats, Floats]:
    """Give a stack of symmetric matrices a zero diagonal and zero row sums, in place.

    Returns ``a`` and ``d``, with ``K[i, j] = centred[i, j] + a[i] + a[j] + (i == j) * d[i]``.
    """
    n_units = grams.shape[1]
    diagonals = np.einsum("kii->ki", grams)
    original = diagonals.copy()
    diagonals[:] = 0
    sums = grams @ np.ones(n_units)
    additive = sums / 2
    if n_units > 2:
        additive = (sums - additive.sum(axis=1, keepdims=True) / (n_units - 1)) / (n_units - 2)
    grams -= additive[:, None]
    grams -= additive[:, :, None]
    diagonals[:] = 0
    return additive, original - 2 * additive


def centre_within(grams: Floats, strata: Ints) -> None:
    """Centre each block of two strata, in place, so that its permutation mean is zero."""
    average = averager(strata)
    for gram in grams:
        gram -= (average @ gram)[strata]
        gram -= (average @ gram.T)[strata].T
    sizes = np.bincount(strata)
    order = np.argsort(strata, kind="stable")
    for size in np.unique(sizes[sizes > 0]):
        members = order[sizes[strata[order]] == size].reshape(-1, size)
        index = (slice(None), members[:, :, None], members[:, None, :])
        blocks = np.ascontiguousarray(grams[index])
        u_centre(blocks.reshape(-1, size, size))
        grams[index] = blocks


def frobenius_norms(grams: Floats) -> Floats:
    return np.sqrt(np.einsum("kij,kij->k", grams, grams))


class Projector:
    """M, which takes the residuals of a regression on the strata and on a basis.

    Each stratum's regressor is ``levels`` on its units: a constant, unless given. ``basis``
    has orthonormal columns, and is orthogonal to those regressors.
    """

    def __init__(
        self, strata: Ints, basis: Floats | None = None, levels: Floats | None = None
    ) -> None:
        levels = np.ones(len(strata)) if levels is None else levels
        self._levels = levels / np.sqrt(np.bincount(strata, levels**2))[strata]
        self.strata, self._sums, self.basis = strata, summer(strata, self._levels), basis

    def __call__(self, values: Floats) -> Floats:
        """Return the residuals of ``values``, which has a row for each unit."""
        values = values - self._levels[:, None] * (self._sums @ values)[self.strata]
        if self.basis is not None:
            values -= self.basis @ (self.basis.T @ values)
        return values

    @cached_property
    def diagonal(self) -> Floats:
        """One less each unit's leverage."""
        explained = 0 if self.basis is None else np.einsum("ij,ij->i", self.basis, self.basis)
        return 1 - self._levels**2 - explained

    def hollow(self, gram: Floats) -> Floats:
        """Return ``M (K + D) M``, with the diagonal matrix D that leaves its diagonal zero.

        This is U-centring for any regression: the units' own noise, which sits on the diagonal
        of K, is gone from every entry, however it varies between the units.
        """
        residual = self(self(gram).T)
        matrix, equations = self._equations
        own = np.linalg.solve(equations, residual.diagonal())
        residual -= self(own[:, None] * matrix)
        np.fill_diagonal(residual, 0)
        return residual

    @cached_property
    def _equations(self) -> tuple[Floats, Floats]:
        identity = np.eye(len(self.strata))
        matrix = self(identity)
        return matrix, matrix**2 + _RIDGE * identity
