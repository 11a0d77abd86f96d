"""What a row's kernel values against the anchors, other than itself, say of it in one number."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sklearn_skd._typing import Floats, Ints
from sklearn_skd.kernels._rows import Pairs

_NEIGHBOURS = 3


def mean_similarity(pairs: Pairs, values: Floats) -> Floats:
    """Return each left row's mean value against the right rows."""
    own, n_right = _own_places(pairs), values.shape[1]
    # Subtracting a row's own value would leave only its rounding error, where it dominates.
    kept = values[own]
    values[own] = 0
    means = values @ np.full(n_right, 1 / n_right)
    values[own] = kept
    means[own[0]] *= n_right / max(n_right - 1, 1)
    return means


@dataclass(frozen=True)
class Isolation:
    """The log of a row's mean squared distance to its three nearest right rows, plus a floor."""

    floor: float

    def __call__(self, pairs: Pairs, values: Floats) -> Floats:
        count, distances = max(1, min(_NEIGHBOURS, values.shape[1] - 1)), values.copy()
        distances[_own_places(pairs)] = np.inf
        distances.partition(count - 1, axis=1)
        return np.log(distances[:, :count].mean(axis=1) / self.floor + 1)


def _own_places(pairs: Pairs) -> tuple[Ints, Ints]:
    """Return the pairs of a row with itself, unless it has no other."""
    left, right = pairs.left.index, pairs.right.index
    if left is None or right is None or len(right) == 1:
        return np.arange(0), np.arange(0)
    if left is right:
        return np.arange(len(left)), np.arange(len(left))
    return np.intersect1d(left, right, assume_unique=True, return_indices=True)[1:]
