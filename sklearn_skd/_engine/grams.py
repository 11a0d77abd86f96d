"""Sums of Gram matrices under a batch of labellings. All the heavy arithmetic is here."""

from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.sparse import issparse

from sklearn_skd._typing import Floats, Matrix

#: Share of a matrix's norm that the float32 basis may leave out.
BASIS_ERROR = 2e-5
#: A centred matrix this much smaller than what was removed from it is rounding error.
ROUNDING = 1e-12
_COLUMN_CHUNK = 256


class DenseGrams:
    """Quadratic forms of a stack of symmetric matrices, each divided by its ``units``.

    Float64 weights get the plain product. Float32 weights get a fast one, on the upper
    block triangle of the fewest matrices that span the stack.
    """

    def __init__(self, matrices: Floats, removed_norms: Floats, *, common_unit: bool) -> None:
        self._matrices = matrices
        flat = matrices.reshape(len(matrices), matrices.shape[1] ** 2)
        self._overlaps = flat @ flat.T
        norms = np.sqrt(self._overlaps.diagonal())
        self.live = norms > ROUNDING * removed_norms
        self.norms = norms * self.live
        self.units = np.where(self.live, self.norms.max(initial=0) if common_unit else norms, 1.0)
        self._scales = self.live / self.units

    @cached_property
    def _basis(self) -> tuple[Floats, list[tuple[int, int, Floats]]]:
        n_kernels, n_units = self._matrices.shape[:2]
        values, vectors = np.linalg.eigh(self._overlaps * self._scales * self._scales[:, None])
        left_out = np.cumsum(vectors**2 * values, axis=1).max(axis=0, initial=0)
        vectors = vectors[:, left_out > BASIS_ERROR**2]
        mix = vectors.T * self._scales
        n_blocks = min(16, max(1, round(n_units * len(mix) ** 0.5 / 128)))
        edges = [n_units * i // n_blocks for i in range(n_blocks + 1)] if len(mix) else []
        blocks = []
        for start, stop in pairwise(edges):
            part = self._matrices[:, start:stop, :stop].reshape(n_kernels, -1)
            block = (mix @ part if n_kernels > 1 else mix * part).astype(np.float32)
            block = block.reshape(-1, stop)
            block[:, :start] *= 2
            blocks.append((start, stop, block))
        return vectors.astype(np.float32), blocks

    def sums(self, weights: Floats) -> Floats:
        """Return the sum over contrasts of ``w @ matrix @ w``, as (kernels, draws)."""
        n_contrasts, n_draws, n_units = weights.shape
        flat = weights.reshape(-1, n_units)
        if weights.dtype == np.float64:
            forms = np.empty((len(self._matrices), len(flat)))
            for form, matrix, scale in zip(forms, self._matrices, self._scales, strict=True):
                form[:] = np.vecdot(flat @ matrix, flat) * scale
        else:
            recombine, blocks = self._basis
            forms = np.zeros((recombine.shape[1], len(flat)), np.float32)
            for start, stop, block in blocks:
                products = (flat[:, :stop] @ block.T).reshape(len(flat), -1, stop - start)
                forms += np.einsum("bku,bu->kb", products, flat[:, start:stop])
            forms = recombine @ forms
        return forms.reshape(len(forms), n_contrasts, n_draws).sum(axis=1)


class ColumnGrams:
    """Rank-one kernels, one for each column of a matrix. A draw costs O(units) each."""

    def __init__(self, features: Matrix) -> None:
        self.n_columns = features.shape[1]
        columns = features.T.tocsr() if issparse(features) else features.T
        self._columns = {np.dtype(t): columns.astype(t, copy=False) for t in (np.float32, float)}

    def sums(self, weights: Floats, columns: slice = slice(None)) -> Floats:
        """Return the sum over contrasts of ``(w @ column)²``, as (columns, draws)."""
        features = self._columns[weights.dtype][columns]
        total = features @ weights[0].T
        total *= total
        for contrast in weights[1:]:
            total += (features @ contrast.T) ** 2
        return total

    def largest_sum(self, weights: Floats) -> Floats:
        """Return, for each draw, the largest sum over the columns."""
        largest = np.zeros(weights.shape[1], weights.dtype)
        for first in range(0, self.n_columns, _COLUMN_CHUNK):
            part = self.sums(weights, slice(first, first + _COLUMN_CHUNK))
            np.maximum(largest, part.max(axis=0), out=largest)
        return largest
