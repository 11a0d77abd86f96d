"""Automatic grids of ``gamma``, from the pooled rows' distances."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sklearn_skd._typing import Floats
from sklearn_skd._warnings import warn
from sklearn_skd.exceptions import KernelScaleWarning
from sklearn_skd.kernels._measures import Measure
from sklearn_skd.kernels._rows import Pairs

LAST_STEP = 7
_PROBES = 128


class Scales(NamedTuple):
    """A typical row's distances to the others."""

    median: float
    near: float  #: to its second-nearest distinct row
    #: The median, unless that spans a gap between two clouds of rows. A grid that grew with
    #: the gap would make the distance between two groups fall as they move apart.
    bulk: float

    def gamma_at(self, step: float) -> float:
        """Return a point of the geometric grid that runs from coarse (0) to fine (7)."""
        coarse, fine = 1 / (4 * self.bulk), max(2 / self.bulk, 1 / self.near)
        return float(coarse * (fine / coarse) ** (step / LAST_STEP))


@dataclass(frozen=True)
class ScalesOf:
    """The typical values of a measure."""

    measure: Measure

    def __call__(self, pairs: Pairs) -> Scales:
        return _typical_scales(pairs.get(self.measure))


def _typical_scales(distances: Floats) -> Scales:
    ranked = np.sort(distances[:: -(-len(distances) // _PROBES)], axis=1)
    last, probes = ranked.shape[1] - 1, np.arange(len(ranked))
    # Copies of a row, exact or but for rounding, say nothing about scale.
    copies = np.argmax(ranked > 1e-20 * ranked[:, [last * 3 // 4]], axis=1)
    places = [(copies + last + 1) // 2, copies + 1, (3 * copies + last + 3) // 4]
    middle = np.sort(ranked[probes, np.minimum(places, last)], axis=1)[:, len(ranked) // 2]
    median, near, quartile = middle.tolist()
    return Scales(median, near, min(median, 6 * quartile)) if near > 0 else Scales(1.0, 1.0, 1.0)


def median_gamma(pairs: Pairs, measure: Measure, power: int) -> float:
    """Return the median heuristic's gamma, for a measure that is a distance to that power."""
    distances = pairs.get(measure)
    values = distances[np.tri(len(distances), k=-1, dtype=bool)] ** (1 / power)
    median = np.median(values)
    if median == 0:
        median = np.median(values[values > 0]) if values.any() else 1.0
    return float(median**-power)


def warn_if_off_scale(gammas: list[float], scales: Scales, damping: float) -> None:
    """Warn if at every gamma the rows all look unrelated, or all look alike."""
    if min(gammas) * scales.near > 15:
        symptom = "every row looks unrelated to every other"
    elif min(gammas) * damping > 30:
        symptom = "smoothing damps every value to nearly 0, as the rows lie far from the origin"
    elif max(gammas) * scales.median < 1e-5:
        symptom = "all rows look alike, and only their means are compared"
    else:
        return
    warn(
        f"The grid of gamma, {min(gammas):.3g} to {max(gammas):.3g}, misses the scale of the "
        f"data, for which the median heuristic gives {1 / scales.median:.3g}: {symptom}. "
        "Rescale the data, or use the automatic grid (gammas=None, smoothing=0).",
        KernelScaleWarning,
    )
