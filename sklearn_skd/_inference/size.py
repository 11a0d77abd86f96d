"""The effect size with its uncertainty: on the default scale, or on that of a test's kernels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from sklearn_skd._design.units import Units
from sklearn_skd._inference.bins import Bins
from sklearn_skd._inference.cells import rank_cells
from sklearn_skd._inference.columns import measure_shares
from sklearn_skd._inference.distance import kernel_distance
from sklearn_skd._inference.intervals import MIN_UNITS, Bounds, Uncertainty
from sklearn_skd._inference.joint import joint_gram
from sklearn_skd._inference.kernel_bounds import KernelBounds
from sklearn_skd._inference.regression import Regression
from sklearn_skd._inference.share_bounds import ShareBounds
from sklearn_skd._typing import Floats, Ints, Matrix
from sklearn_skd.kernels._default import default_families
from sklearn_skd.kernels._family import Grid


@dataclass(frozen=True)
class EffectSize:
    """A distance, and its bounds where there are two groups with enough units."""

    distance: float
    uncertainty: Uncertainty | None


def has_default_scale(grids: Sequence[Grid]) -> bool:
    """Say whether these are the default's families, whatever their weights, grids and company."""
    return _default_kinds() <= set(map(_kind, grids))


def default_size(X: Matrix, rows: Ints, units: Units, bins: Bins) -> EffectSize:
    """Return the larger of the columns' largest distance, and that of all columns together.

    ``X[rows]`` are the units' rows.
    """
    regression = Regression(bins)
    cells = rank_cells(X, rows, bins.labels[bins.of_row]).informative()
    n_looks, has_interval = cells.n_looks.sum(), _has_interval(regression)
    distance, batches = 0.0, []
    for shares in measure_shares(cells, regression):
        distance = max(distance, float(shares.distances(n_looks).max()))
        if has_interval:
            batches.append(ShareBounds.of(shares))
    parts: list[Bounds] = [ShareBounds.join(batches)] if batches else []
    if len(cells.base) > 1:
        gram, own_bins = joint_gram(cells, bins, units.blocks.repeat(units.sizes))
        joint = regression if own_bins is bins else Regression(own_bins)
        distance = max(distance, min(kernel_distance(gram, joint, shrink=True), 1.0))
        if has_interval:
            parts.append(KernelBounds.of([gram], joint))
    if not has_interval:
        return EffectSize(distance, None)
    n_units = regression.n_units
    return EffectSize(distance, Uncertainty(distance, tuple(parts), n_units, 1.0, bounded=True))


def kernel_size(
    distance: float, grams: Sequence[Floats], regression: Regression, *, bounded: bool
) -> EffectSize:
    """Give bounds to the largest distance of these kernels. ``bounded`` ones lie in [0, 1]."""
    if not _has_interval(regression):
        return EffectSize(distance, None)
    bins, diameter = regression.bins, math.sqrt(2)
    if not bounded:
        # Only the data can give a scale. Means of k units lie √k times closer than units do.
        diameter = max(_diameter(gram) for gram in grams) or math.inf
        diameter *= np.max(bins.n_units / np.bincount(bins.labels)) ** 0.5
    parts = (KernelBounds.of(grams, regression),)
    n_units = regression.n_units
    return EffectSize(distance, Uncertainty(distance, parts, n_units, diameter, bounded))


def _has_interval(regression: Regression) -> bool:
    enough = np.bincount(regression.bins.labels).min() >= MIN_UNITS
    n_residuals = round(regression.freedom.sum())  # four pairs leave three
    return bool(regression.n_groups == 2 and enough and n_residuals >= MIN_UNITS - 1)


def _diameter(gram: Floats) -> float:
    """Return the largest distance between two bins in the kernel's feature space."""
    own = gram.diagonal()
    return math.sqrt(max((own + own[:, None] - 2 * gram).max(), 0))


def _kind(grid: Grid) -> tuple[object, ...]:
    return grid.metric, type(grid.view), grid.whiten is None


@cache
def _default_kinds() -> frozenset[tuple[object, ...]]:
    return frozenset(_kind(family.expand()) for family in default_families())
