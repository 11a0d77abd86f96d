"""Statistics: a batch of labellings in, one value per kernel and draw out."""

from __future__ import annotations

import math
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from sklearn_skd._engine.centring import Centred, averager
from sklearn_skd._engine.design import Draws
from sklearn_skd._engine.grams import DenseGrams
from sklearn_skd._typing import Flags, Floats, Ints


class Statistic(Protocol):
    """What the permutation loop needs. It takes the supremum over the kernels."""

    def kernel_values(self, draws: Draws, dtype: DTypeLike, wanted: Flags | None = None) -> Floats:
        """Return each kernel's value under each draw, as (kernels, draws).

        If some entries are marked as ``wanted``, the others need not be right.
        """

    def errors(self, observed: float) -> tuple[float, float]:
        """Bound the error near ``observed``: in float32, and in float64 (a tie)."""


class PlugIn:
    """Each kernel's weighted sum of squared distances between the groups' mean embeddings."""

    def __init__(self, centred: Centred, contrasts: Floats, sizes: Ints) -> None:
        removed = centred.removed_norms
        self._contrasts = contrasts
        squares = (contrasts**2).sum(axis=0)
        self._dense = DenseGrams(centred.matrices, removed, squares.repeat(sizes), common_unit=True)
        total = squares @ sizes
        mean = centred.diagonal.mean(axis=1, keepdims=True)
        self._offsets = total * mean
        # With groups of one size, every unit weighs the same and the diagonal is a constant.
        diagonal = (centred.diagonal - mean) * (sizes.min() < sizes.max())
        self._diagonal_unit = np.abs(diagonal).max()
        self._diagonal = diagonal / (self._diagonal_unit or 1.0)
        largest = self._dense.norms.max()
        self._tie = 1e-14 * total * (largest + removed.max())
        self._margin = self._tie + total * (
            1.5 * self._dense.error * largest / sizes.sum() + 1e-5 * self._diagonal_unit
        )

    def kernel_values(self, draws: Draws, dtype: DTypeLike, wanted: Flags | None = None) -> Floats:
        values = self._dense.sums(draws.weights(self._contrasts, dtype), wanted)
        values = values * self._dense.units[:, None] + self._offsets
        if self._diagonal_unit:
            squares = draws.squares(self._contrasts, dtype)
            values += (self._diagonal.astype(dtype) @ squares.T) * self._diagonal_unit
        return values

    def errors(self, observed: float) -> tuple[float, float]:
        # Far out in the tail, the error is a share of the value rather than of the spread.
        far = self._dense.error / 20 * np.abs(observed - self._offsets).max()
        return self._margin + far, self._tie


class OwnScore:
    """The sum of each unit's score for its own group, as a permutation z-score."""

    def __init__(self, scores: Floats, labels: Ints, strata: Ints) -> None:
        average = averager(strata)
        shares = (average @ np.eye(scores.shape[1])[labels])[strata]
        centred = scores - (average @ scores)[strata]
        centred -= (centred * shares).sum(axis=1, keepdims=True)
        sizes = np.bincount(strata)[strata]
        # Hoeffding's variance of a sum over a random permutation, stratum by stratum.
        deviation = math.sqrt(
            (centred**2 * shares).sum(axis=1) @ (sizes / np.maximum(sizes - 1, 1))
        )
        live = deviation > 1e-12 * np.abs(scores).max()
        self._scores = centred / deviation if live else np.zeros_like(centred)

    def kernel_values(self, draws: Draws, dtype: DTypeLike, wanted: Flags | None = None) -> Floats:
        indicators = np.eye(self._scores.shape[1])
        total = np.zeros(len(draws))
        for indicator, scores in zip(indicators, self._scores.T.astype(dtype), strict=True):
            total += draws.weights(indicator[None], dtype)[0] @ scores
        return total[None]

    def errors(self, observed: float) -> tuple[float, float]:
        return 1e-3 * (1 + abs(observed)), 1e-10 * (1 + abs(observed))
