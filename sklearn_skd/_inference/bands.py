"""A simultaneous band for the difference between mean curves."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sklearn_skd._typing import Floats

_DRAWS, _BATCH = 2000, 100


def half_width(samples: Sequence[Floats], confidence_level: float) -> Floats:
    """Return the half-width of a band around a sum or difference of the samples' means.

    It covers all points at once. Its height is the largest t statistic over the points,
    simulated by flipping the signs of whole residual curves.
    """
    residuals = [sample - sample.mean(axis=0) for sample in samples]
    squares = [(part**2).sum(axis=0) for part in residuals]
    error = np.sqrt(
        sum(s / (len(r) * (len(r) - 1)) for r, s in zip(residuals, squares, strict=True))
    )
    rng, largest = np.random.default_rng(0), []
    for _ in range(_DRAWS // _BATCH):
        total, variance = np.zeros((2, _BATCH, len(error)))
        for part, square in zip(residuals, squares, strict=True):
            mean = rng.choice([-1.0, 1.0], (_BATCH, len(part))) @ part / len(part)
            total += mean
            variance += (square / len(part) - mean**2) / (len(part) - 1)
        varying = variance > 1e-12 * error**2
        ratios = np.divide(total**2, variance, out=np.zeros_like(total), where=varying)
        largest.append(ratios.max(axis=1))
    return error * np.sqrt(np.quantile(largest, confidence_level))
