"""Sums of Gram matrices under a batch of labellings. All the heavy arithmetic is here."""

from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.sparse import issparse

from sklearn_skd._typing import Flags, Floats, Matrix

#: With groups of one size, the share of a matrix's norm that the float32 basis may leave
#: out. A draw's value is then off by about that share of the null's standard deviation.
_BASIS_ERROR = 1e-3
#: No draw is expected to be off by more than this many times the typical error.
_ERROR_TAIL = 20
_FLOAT32_ERROR = 1e-4
#: A centred matrix this much smaller than what was removed from it is rounding error.
ROUNDING = 1e-12
_COLUMN_CHUNK = 256


class DenseGrams:
    """Quadratic forms of a stack of symmetric matrices, each divided by its ``units``.

    Float64 weights get the plain product. Float32 weights get a fast one, on the upper
    block triangle of the fewest matrices that span the stack. ``squares`` are the squared
    weights of any one labelling: the more uneven, the heavier the tails of that error.
    """

    def __init__(
        self, matrices: Floats, removed_norms: Floats, squares: Floats, *, common_unit: bool
    ) -> None:
        self._matrices = matrices
        flat = matrices.reshape(len(matrices), matrices.shape[1] ** 2)
        overlaps = flat @ flat.T
        norms = np.sqrt(overlaps.diagonal())
        self.live = norms > ROUNDING * removed_norms
        self.norms = norms * self.live
        self.units = np.where(self.live, self.norms.max(initial=0) if common_unit else norms, 1.0)
        self._scales = self.live / self.units
        values, vectors = np.linalg.eigh(overlaps * self._scales * self._scales[:, None])
        errors = np.sqrt(np.cumsum(vectors**2 * values, axis=1).max(axis=0, initial=0))
        errors *= squares.max() / squares.mean() if squares.any() else 1.0
        kept = errors > _BASIS_ERROR
        self._span = vectors[:, kept]
        #: Bounds the error of the fast product, in null standard deviations.
        self.error = _ERROR_TAIL * errors[~kept].max(initial=_FLOAT32_ERROR)

    @cached_property
    def _blocks(self) -> list[tuple[int, int, Floats]]:
        """Return the basis matrices in strips of rows, each up to the diagonal."""
        n_kernels, n_units = self._matrices.shape[:2]
        mix = self._span.T * self._scales
        n_blocks = min(12, max(1, round(n_units * len(mix) ** 0.5 / 80)))
        edges = [n_units * i // n_blocks for i in range(n_blocks + 1)] if len(mix) else []
        blocks = []
        for start, stop in pairwise(edges):
            part = self._matrices[:, start:stop, :stop].swapaxes(0, 1)
            block = np.empty((len(mix), stop - start, stop), np.float32)
            block.swapaxes(0, 1)[:] = mix @ part if n_kernels > 1 else mix * part
            block[..., :start] *= 2
            blocks.append((start, stop, block.reshape(-1, stop)))
        return blocks

    def sums(self, weights: Floats, wanted: Flags | None = None) -> Floats:
        """Return the sum over contrasts of ``w @ matrix @ w``, as (kernels, draws).

        Entries that are not ``wanted`` may be left at 0.
        """
        n_contrasts, n_draws, n_units = weights.shape
        flat = weights.reshape(-1, n_units)
        if weights.dtype == np.float64:
            forms = np.zeros((len(self._matrices), len(flat)))
            for i, matrix in enumerate(self._matrices):
                rows = slice(None) if wanted is None else np.tile(wanted[i], n_contrasts)
                forms[i, rows] = np.vecdot(flat[rows] @ matrix, flat[rows]) * self._scales[i]
        else:
            forms = np.zeros((self._span.shape[1], len(flat)), np.float32)
            for start, stop, block in self._blocks:
                shape = len(flat), -1, stop - start
                forms += np.einsum(
                    "bku,bu->kb", (flat[:, :stop] @ block.T).reshape(shape), flat[:, start:stop]
                )
            forms = self._span.astype(np.float32) @ forms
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
