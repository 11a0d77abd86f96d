"""How far apart the groups are, and where: distances, their uncertainty, and the witness."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sklearn_skd._arrays import dense
from sklearn_skd._inference import distance
from sklearn_skd._inference.intervals import MIN_UNITS, GroupSums, Uncertainty
from sklearn_skd._inference.summary import Summary
from sklearn_skd._inference.witness import Witness, fit_witness
from sklearn_skd._typing import Floats
from sklearn_skd.kernels._kernel import Kernel


@dataclass(frozen=True)
class Effects:
    """What a test says beyond its p-value."""

    distance: float
    kernel_distances: Floats
    uncertainty: Uncertainty | None  #: None where the design has no interval
    witness: Witness


def measure_effects(summary: Summary, best_columns: Sequence[int], best: int) -> Effects:
    """Measure every kernel's distance, and fit the witness of the ``best`` one."""
    bins, weights, n_full = summary.bins, summary.group_weights, len(summary.matrices)
    means = distance.block_means(summary.matrices, weights)
    squares = distance.squared_distances(means)
    if bins.blocks is not None:
        squares = distance.squared_distances_within(summary.matrices, bins.labels, bins.blocks)
    chosen = [dense(c[:, [j]]) for c, j in zip(summary.columns, best_columns, strict=True)]
    if chosen:
        squares = np.append(squares, distance.squared_mean_differences(np.hstack(chosen), weights))
    distances = np.sqrt(np.maximum(squares, 0))

    measuring, sizes, uncertainty = (
        measuring_kernels(summary.bank.full),
        np.bincount(bins.labels),
        None,
    )
    plain = bins.blocks is None and not bins.adjusted
    if measuring and plain and len(sizes) == 2 and sizes.min() >= MIN_UNITS:
        uncertainty = Uncertainty.of(GroupSums.of(summary.matrices[measuring], bins.labels))
    column = best_columns[best - n_full] if best >= n_full else 0
    witness = fit_witness(summary, best, column)
    return Effects(
        float(distances[measuring or slice(None)].max()), distances, uncertainty, witness
    )


def measuring_kernels(kernels: Sequence[Kernel]) -> list[int]:
    """Return the kernels over which ``distance_`` is taken: those without units, if any."""
    full = [i for i, kernel in enumerate(kernels) if not kernel.rank_one]
    pure = [i for i in full if kernels[i].unit is None]
    return [i for i in pure if kernels[i].view.measures_distance] or pure or full
