"""Statistics: a batch of draws in, one value for each kernel and draw out."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from sklearn_skd._core.columns import ColumnEvidence, ColumnSet
from sklearn_skd._core.grams import ERROR_TAIL, DenseGrams
from sklearn_skd._core.moments import Evidence
from sklearn_skd._design.base import Design, Draws
from sklearn_skd._typing import Flags, Floats

# Float64 sums that differ by less than this share of their terms are taken as tied.
_TIE = 1e-14
# The same for a calibrated value, which has been through an inverse or a root.
_CALIBRATED_TIE = 1e-10
# The relative error of a plain float32 sum over the units, with room to spare.
_FLOAT32_SUM = 1e-5


class Statistic(Protocol):
    """What the permutation loop needs.

    It takes the largest of the kernels' values, unless there is a method ``join(values)``.
    """

    def kernel_values(self, draws: Draws, dtype: DTypeLike, wanted: Flags | None = None) -> Floats:
        """Return each kernel's value under each draw, as (kernels, draws).

        If some entries are marked as ``wanted``, the others need not be right.
        """

    def errors(self, observed: float) -> tuple[float, float]:
        """Bound the error near ``observed``: in float32, and in float64 (a tie)."""


class Calibrated:
    """Each kernel's evidence: the log of its weight over its tail probability.

    The kernels are the ``matrices``, which are centred in place, then the ``column_sets``.
    A set's weight is shared among its columns.
    """

    def __init__(
        self, matrices: Floats, column_sets: Sequence[ColumnSet], weights: Floats, design: Design
    ) -> None:
        centred = design.centre(matrices, unbiased=True)
        self._dense = dense = DenseGrams(centred, design, common_unit=False)
        self._columns = ColumnEvidence(column_sets, design)
        deviation, skewness = dense.moments()
        self._factors = 1 / deviation[:, None]
        self._log_weights = np.log(weights / weights.sum())[:, None]
        # A kernel that no draw changes has no evidence.
        self._idle = np.append(np.isinf(deviation), self._columns.tries == 0)
        self._evidence = Evidence(skewness)
        self._margin = dense.error * max(1.0, dense.typical / deviation.min(initial=np.inf))
        rounding = _TIE * (dense.live * centred.removed / dense.units).max(initial=0)
        self._tie = max(_CALIBRATED_TIE, rounding)

    def kernel_values(self, draws: Draws, dtype: DTypeLike, wanted: Flags | None = None) -> Floats:
        weights = draws.weights(dtype)
        scores = (self._dense.forms(weights) * self._factors).astype(dtype)
        values = np.concatenate([self._evidence(scores), self._columns(weights)])
        values[self._idle] = 0 if self._idle.all() else -np.inf
        values += self._log_weights.astype(dtype)
        return values

    @staticmethod
    def join(values: Floats) -> Floats:
        """Return the log of the sum of weight / p. Kernels that agree add to each other."""
        largest = values.max(axis=0)
        return largest + np.log(np.exp(values - largest).sum(axis=0))

    def errors(self, observed: float) -> tuple[float, float]:
        scale = 1 + abs(observed)
        return (self._margin + self._tie) * scale, self._tie * scale

    def best_columns(self) -> list[int]:
        """Return the column of each set that differs most between the groups."""
        return self._columns.best_columns()


class PlugIn:
    """Each kernel's weighted sum of squared distances between the groups' mean embeddings."""

    def __init__(self, matrices: Floats, design: Design) -> None:
        centred = design.centre(matrices, unbiased=False)
        self._design, self._offsets = design, centred.offsets[:, None]
        self._dense = dense = DenseGrams(centred, design, common_unit=True)
        self._diagonal, self._diagonal_unit = None, 0.0
        if centred.diagonal is not None and centred.diagonal.any():
            self._diagonal_unit = np.abs(centred.diagonal).max()
            self._diagonal = centred.diagonal / self._diagonal_unit
        total, largest = dense.typical * design.n_units, dense.norms.max()
        self._tie = _TIE * total * (largest + centred.removed.max())
        deviation = math.sqrt(2) * dense.typical * largest
        self._margin = self._tie + dense.error * deviation
        self._margin += _FLOAT32_SUM * total * self._diagonal_unit

    def kernel_values(self, draws: Draws, dtype: DTypeLike, wanted: Flags | None = None) -> Floats:
        values = self._dense.forms(draws.weights(dtype), wanted)
        values = values * self._dense.units[:, None] + self._offsets
        if self._diagonal is not None:
            squares = self._design.squares(draws, dtype)
            values += (self._diagonal.astype(dtype) @ squares.T) * self._diagonal_unit
        return values

    def errors(self, observed: float) -> tuple[float, float]:
        # Far out in the tail, the error is a share of the value rather than of the spread.
        far = self._dense.error / ERROR_TAIL * np.abs(observed - self._offsets).max()
        return self._margin + far, self._tie
