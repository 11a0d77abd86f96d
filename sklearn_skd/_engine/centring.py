"""U-centring: what is left of a Gram matrix once no single unit can explain it."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from sklearn_skd._typing import Floats, Ints


@dataclass(frozen=True)
class Centred:
    """Gram matrices, split as ``K[i, j] = C[i, j] + a[i] + a[j] + (i == j) * delta[i]``."""

    matrices: Floats  #: C, with zero diagonal and row sums: (kernels, units, units)
    additive: Floats  #: a: (kernels, units)
    diagonal: Floats  #: delta: (kernels, units)

    def __getitem__(self, kernels: slice | list[int]) -> "Centred":
        return Centred(self.matrices[kernels], self.additive[kernels], self.diagonal[kernels])

    @property
    def row_means(self) -> Floats:
        """Each unit's mean similarity to the other units."""
        n_units = self.additive.shape[1]
        total = self.additive.sum(axis=1, keepdims=True)
        return ((n_units - 2) * self.additive + total) / (n_units - 1)

    @property
    def removed_norms(self) -> Floats:
        """About the Frobenius norm of ``K - C``, which sets the rounding error of C."""
        n_units = self.additive.shape[1]
        return np.sqrt((2 * n_units * self.additive**2 + self.diagonal**2).sum(axis=1))


def u_centre(grams: Floats) -> Centred:
    """U-centre a stack of symmetric matrices, in place."""
    n_units = grams.shape[1]
    diagonals = np.einsum("kii->ki", grams)
    original = diagonals.copy()
    diagonals[:] = 0
    sums = grams @ np.ones(n_units)
    additive = sums / 2
    if n_units > 2:
        additive = (sums - additive.sum(axis=1, keepdims=True) / (n_units - 1)) / (n_units - 2)
    for gram, part in zip(grams, additive, strict=True):
        gram -= part
        gram -= part[:, None]
    diagonals[:] = 0
    return Centred(grams, additive, original - 2 * additive)


def averager(codes: Ints) -> csr_array:
    """Return the matrix that averages the items of each code."""
    counts = np.bincount(codes)
    items = np.argsort(codes, kind="stable")
    return csr_array((1 / counts[codes[items]], items, np.concatenate([[0], counts.cumsum()])))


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
