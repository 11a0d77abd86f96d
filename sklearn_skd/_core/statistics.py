"""Statistics: a batch of draws in, one value for each kernel and draw out."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from sklearn_skd._core.grams import ERROR_TAIL, ColumnGrams, DenseGrams, Grams
from sklearn_skd._core.moments import Evidence
from sklearn_skd._design.base import Design, Draws, Features
from sklearn_skd._typing import Flags, Floats, Matrix

# Float64 sums that differ by less than this share of their terms are taken as tied.
_TIE = 1e-14
# The same for a calibrated value, which has been through an inverse or a root.
_CALIBRATED_TIE = 1e-10
# The relative error of a plain float32 sum over the units, with room to spare.
_FLOAT32_SUM = 1e-5
# Narrow sets of columns share one product, up to this width each.
_NARROW = 64


class Statistic(Protocol):
    """What the permutation loop needs. It takes the supremum over the kernels."""

    def kernel_values(self, draws: Draws, dtype: DTypeLike, wanted: Flags | None = None) -> Floats:
        """Return each kernel's value under each draw, as (kernels, draws).

        If some entries are marked as ``wanted``, the others need not be right.
        """

    def errors(self, observed: float) -> tuple[float, float]:
        """Bound the error near ``observed``: in float32, and in float64 (a tie)."""


class Calibrated:
    """Each kernel's evidence: the log of its weight over its tail probability.

    The kernels are the ``matrices``, which are centred in place, then the ``column_sets``.
    A set stands for the largest of its columns' kernels, with its weight shared among them.
    """

    def __init__(
        self, matrices: Floats, column_sets: Sequence[Features], weights: Floats, design: Design
    ) -> None:
        centred = design.centre(matrices, unbiased=True)
        dense = DenseGrams(centred, design, common_unit=False)
        self._columns = [ColumnGrams(*pack, design) for pack in _packs(column_sets)]
        self._grams: list[Grams] = [dense, *self._columns]
        moments = [grams.moments() for grams in self._grams]
        mean, deviation, skewness, tries = (
            np.concatenate([getattr(part, name) for part in moments])
            for name in ("mean", "deviation", "skewness", "tries")
        )
        self._means, self._factors = mean[:, None], 1 / deviation[:, None]
        log_weights = np.log(weights / weights.sum() / tries)
        if np.isfinite(deviation).any():  # a kernel that no draw changes has no evidence
            log_weights[np.isinf(deviation)] = -np.inf
        self._evidence = Evidence(skewness, log_weights)
        narrowest = moments[0].deviation.min(initial=np.inf)
        self._margin = dense.error * max(1.0, dense.typical / narrowest)
        rounding = _TIE * (dense.live * centred.removed / dense.units).max(initial=0)
        self._tie = max(_CALIBRATED_TIE, rounding)
        self._observed = design.observed

    def kernel_values(self, draws: Draws, dtype: DTypeLike, wanted: Flags | None = None) -> Floats:
        weights, start = draws.weights(dtype), 0
        scores = np.empty((len(self._means), len(draws)), dtype)
        for grams in self._grams:
            part = slice(start, start := start + len(grams))
            scores[part] = grams.forms(weights, None if wanted is None else wanted[part])
        scores -= self._means.astype(dtype)
        scores *= self._factors.astype(dtype)
        return self._evidence(scores)

    def errors(self, observed: float) -> tuple[float, float]:
        scale = 1 + abs(observed)
        return (self._margin + self._tie) * scale, self._tie * scale

    def best_columns(self) -> list[int]:
        """Return the column of each set that differs most between the groups."""
        weights = self._observed.weights(float)
        return [int(best) for grams in self._columns for best in grams.best_columns(weights)]


def _packs(column_sets: Sequence[Features]) -> Iterator[tuple[Features, list[int]]]:
    """Put neighbouring narrow sets side by side. Yield their features and their widths."""
    waiting: list[Features] = []
    for features in [*column_sets, None]:
        if features is not None and _is_narrow(features[0]):
            waiting.append(features)
            continue
        if waiting:
            widths = [narrow[0].shape[1] for narrow in waiting]
            yield [np.hstack(parts) for parts in zip(*waiting, strict=True)], widths
            waiting = []
        if features is not None:
            yield features, [features[0].shape[1]]


def _is_narrow(columns: Matrix) -> bool:
    return isinstance(columns, np.ndarray) and columns.shape[1] <= _NARROW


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
