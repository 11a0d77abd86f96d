"""Gram matrices, dense or factored, summed under a batch of weights.

All the arithmetic that is repeated for each draw is here.
"""

from __future__ import annotations

from functools import cached_property
from itertools import pairwise

import numpy as np

from sklearn_skd._arrays import chunks
from sklearn_skd._core.moments import heavy_tail_shrinkage, permutation_moments
from sklearn_skd._design.base import ColumnMoments, Design, Features
from sklearn_skd._design.centring import ROUNDING, Centred
from sklearn_skd._typing import Flags, Floats

#: No draw is expected to be off by more than this many times the typical error.
ERROR_TAIL = 20
#: The relative error of a quadratic form in float32.
FLOAT32_ERROR = 1e-4
#: Weights for about this many cells are multiplied at a time.
BATCH_CELLS = 2**19
# With groups of one size, the share of a matrix's norm that the float32 basis may leave
# out. A draw's value is then off by about that share of the null's standard deviation.
_BASIS_ERROR = 1e-3
# A strip of a triangle needs about this many rows, in all its matrices, to keep BLAS at speed.
_STRIP_ROWS, _MAX_STRIPS = 80, 12


class DenseGrams:
    """A stack of symmetric matrices. Each one's forms are divided by its ``units``.

    Float64 weights get the plain product. Float32 weights get a fast one, on the upper
    block triangle of the fewest matrices that span the stack.
    """

    def __init__(self, centred: Centred, design: Design, *, common_unit: bool) -> None:
        self._matrices, self._design = centred.matrices, design
        flat = self._matrices.reshape(len(self), design.n_units**2)
        overlaps = flat @ flat.T
        norms = np.sqrt(overlaps.diagonal())
        if not np.isfinite(norms).all():
            raise ValueError(
                "The kernel or metric gives NaN or infinite values on these rows. "
                "Drop the rows on which it is undefined, or choose another."
            )
        self.live = norms > ROUNDING * centred.removed
        self.norms = norms * self.live
        self.units = np.where(self.live, self.norms.max(initial=0) if common_unit else norms, 1.0)
        self._scales = self.live / self.units
        squares = design.squares(design.observed, float)[0]
        #: About the standard deviation of the forms of a matrix of norm 1.
        self.typical = squares.mean()
        values, vectors = np.linalg.eigh(overlaps * self._scales * self._scales[:, None])
        errors = np.sqrt(np.cumsum(vectors**2 * values.clip(0), axis=1).max(axis=0, initial=0))
        # The more uneven the weights, the heavier the tails of what the basis leaves out.
        errors *= squares.max() / self.typical if self.typical else 1.0
        kept = errors > _BASIS_ERROR
        self._span = vectors[:, kept]
        #: Bounds the error of the fast product, in null standard deviations.
        self.error = ERROR_TAIL * errors[~kept].max(initial=FLOAT32_ERROR)

    def __len__(self) -> int:
        return len(self._matrices)

    def forms(self, weights: Floats, wanted: Flags | None = None) -> Floats:
        """Return the sum over contrasts of ``w @ matrix @ w``, as (kernels, draws).

        Entries that are not ``wanted`` may be left at 0.
        """
        n_contrasts, n_draws, n_units = weights.shape
        flat = weights.reshape(-1, n_units)
        if weights.dtype == np.float32:
            forms: Floats = np.zeros((self._span.shape[1], len(flat)), np.float32)
            for start, stop, strip in self._strips:
                shape = len(flat), -1, stop - start
                forms += np.einsum(
                    "bku,bu->kb", (flat[:, :stop] @ strip.T).reshape(shape), flat[:, start:stop]
                )
            forms = self._span.astype(np.float32) @ forms
        elif wanted is None:
            forms = np.vecdot(flat @ self._matrices, flat) * self._scales[:, None]
        else:
            forms = np.zeros((len(self), len(flat)))
            for i in np.flatnonzero(wanted.any(axis=1)):
                rows = np.tile(wanted[i], n_contrasts)
                forms[i, rows] = np.vecdot(flat[rows] @ self._matrices[i], flat[rows])
            forms *= self._scales[:, None]
        return forms.reshape(len(forms), n_contrasts, n_draws).sum(axis=1)

    def moments(self) -> tuple[Floats, Floats]:
        """Return the forms' null deviation (infinite if no draw changes them) and skewness."""
        similarity = self._design.label_similarity()
        if similarity is not None and self._design.n_units > 3:
            deviation, skewness = permutation_moments(self._matrices, self.norms, *similarity)
        else:
            pilot = self._design.pilot()
            parts = chunks(len(pilot), self._design.n_units * self._design.n_contrasts, BATCH_CELLS)
            forms = np.hstack([self.forms(pilot[p].weights(np.float32)) for p in parts])
            forms = forms.astype(float)
            deviation = np.sqrt((forms**2).mean(axis=1))
            deviation[deviation <= FLOAT32_ERROR * self.typical] = np.inf
            skewness = (forms**3).mean(axis=1) / deviation**3
        return np.where(self.live, deviation, np.inf), skewness

    @cached_property
    def _strips(self) -> list[tuple[int, int, Floats]]:
        """Return the basis matrices in strips of rows, each up to the diagonal."""
        n_kernels, n_units = self._matrices.shape[:2]
        mix = self._span.T * self._scales
        count = min(_MAX_STRIPS, max(1, round(n_units * len(mix) ** 0.5 / _STRIP_ROWS)))
        edges = [n_units * i // count for i in range(count + 1)] if len(mix) else []
        strips = []
        for start, stop in pairwise(edges):
            part = self._matrices[:, start:stop, :stop].swapaxes(0, 1)
            strip = np.empty((len(mix), stop - start, stop), np.float32)
            strip.swapaxes(0, 1)[:] = mix @ part if n_kernels > 1 else mix * part
            strip[..., :start] *= 2  # stands in for the other triangle
            strips.append((start, stop, strip.reshape(-1, stop)))
        return strips


def chi_square_factors(moments: ColumnMoments, dof: float, tries: Floats) -> Floats:
    """Return what makes each column's form about a chi-square, if it is one of ``tries``."""
    factors = np.sqrt(dof / np.where(moments.mean_square > 0, moments.mean_square, np.inf))
    if moments.kurtosis is not None:
        factors *= heavy_tail_shrinkage(moments.kurtosis, tries)
    return factors


def squared_sums(columns: Features, weights: Floats) -> Floats:
    """Square the weighted sums of (columns, units), and add them over the contrasts."""
    total = None
    for matrix in columns:
        features = matrix.astype(weights.dtype, copy=False)
        for contrast in weights:
            sums = features @ contrast.T
            sums *= sums
            total = sums if total is None else np.add(total, sums, out=total)
    assert total is not None
    return total
