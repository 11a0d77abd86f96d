"""A simultaneous band for the difference between mean curves."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sklearn_skd._inference.intervals import MIN_UNITS
from sklearn_skd._typing import Floats

_DRAWS, _BATCH = 2000, 100


def observed_mean(curves: Floats) -> Floats:
    """Return the mean of the curves that were observed at each point, or NaN if none was."""
    counts = np.count_nonzero(~np.isnan(curves), axis=0)
    return np.nansum(curves, axis=0) / np.where(counts, counts, np.nan)


def half_width(samples: Sequence[Floats], confidence_level: float) -> Floats:
    """Return the half-width of a band around a sum or difference of the samples' means.

    It covers all points at once. Its height is the largest t statistic over the points,
    simulated by flipping the signs of whole residual curves. Gaps (NaN) are left out, and
    where a sample has too few curves the half-width is NaN.
    """
    counts = np.array([np.count_nonzero(~np.isnan(sample), axis=0) for sample in samples])
    enough = counts.min(axis=0) >= MIN_UNITS
    counts = counts[:, enough]
    residuals = [np.nan_to_num(sample - observed_mean(sample))[:, enough] for sample in samples]
    squares = np.array([(part**2).sum(axis=0) for part in residuals])
    error = np.sqrt((squares / (counts * (counts - 1))).sum(axis=0))
    rng, largest = np.random.default_rng(0), []
    for _ in range(_DRAWS // _BATCH):
        total, variance = np.zeros((2, _BATCH, len(error)))
        for part, square, count in zip(residuals, squares, counts, strict=True):
            mean = rng.choice([-1.0, 1.0], (_BATCH, len(part))) @ part / count
            total += mean
            variance += (square / count - mean**2) / (count - 1)
        varying = variance > 1e-12 * error**2  # less than this is rounding
        ratios = np.divide(total**2, variance, out=np.zeros_like(total), where=varying)
        largest.append(ratios.max(axis=1, initial=0))
    widths = np.full(len(enough), np.nan)
    widths[enough] = error * np.sqrt(np.quantile(largest, confidence_level))
    return widths
