"""How far apart the groups are, and where: distances, their uncertainty, and the witness."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sklearn_skd._arrays import dense
from sklearn_skd._inference.distance import feature_distance, kernel_distance
from sklearn_skd._inference.intervals import Uncertainty
from sklearn_skd._inference.regression import Regression
from sklearn_skd._inference.size import EffectSize, kernel_size
from sklearn_skd._inference.summary import Summary
from sklearn_skd._inference.witness import Witness, fit_witness
from sklearn_skd._typing import Floats
from sklearn_skd.kernels._kernel import Kernel


@dataclass(frozen=True)
class KernelEffects:
    """What the test's own kernels say."""

    distances: Floats
    witness: Witness
    size: EffectSize | None  #: None where the default scale takes its place


class Effects:
    """What a test says beyond its p-value. Each part is worked out when it is first read.

    ``default_size`` measures the default distance, if the test has that scale. ``best`` is the
    kernel of the witness, and ``best_columns`` are those of the kernels of rank one.
    """

    def __init__(
        self,
        summarise: Callable[[], Summary],
        default_size: Callable[[], EffectSize] | None,
        best_columns: Sequence[int],
        best: int,
    ) -> None:
        self._summarise, self._default_size = summarise, default_size
        self._best_columns, self._best = best_columns, best

    @property
    def distance(self) -> float:
        return self._size.distance

    @property
    def uncertainty(self) -> Uncertainty | None:
        """None where there is no interval."""
        return self._size.uncertainty

    @property
    def kernel_distances(self) -> Floats:
        return self._of_kernels.distances

    @property
    def witness(self) -> Witness:
        return self._of_kernels.witness

    def settle(self) -> None:
        """Work everything out now, and let go of the data that it came from."""
        _ = self._size, self._of_kernels
        del self._summarise, self._default_size

    @cached_property
    def _size(self) -> EffectSize:
        size = self._default_size() if self._default_size else self._of_kernels.size
        assert size is not None
        return size

    @cached_property
    def _of_kernels(self) -> KernelEffects:
        summary = self._summarise()
        regression, full = Regression(summary.bins), summary.bank.full
        shrink = regression.n_groups > 2  # two groups keep the plain unbiased estimate
        chosen = zip(summary.columns, self._best_columns, strict=True)
        distances = np.array(
            [kernel_distance(gram, regression, shrink=shrink) for gram in summary.matrices]
            + [feature_distance(dense(c[:, [j]]), regression, shrink=shrink) for c, j in chosen]
        )
        size, measuring = None, measuring_kernels(full)
        if not measuring:
            size = EffectSize(float(distances.max()), None)
        elif not self._default_size:
            distance = float(distances[measuring].max())
            bounded = all(full[index].unit is None for index in measuring)
            grams = [summary.matrices[index] for index in measuring]
            size = kernel_size(distance, grams, regression, bounded=bounded)
        column = self._best_columns[self._best - len(full)] if self._best >= len(full) else 0
        return KernelEffects(distances, fit_witness(summary, self._best, column), size)


def measuring_kernels(kernels: Sequence[Kernel]) -> list[int]:
    """Return the kernels whose distances can be compared: those without units, if any."""
    full = [i for i, kernel in enumerate(kernels) if not kernel.rank_one]
    pure = [i for i in full if kernels[i].unit is None]
    return [i for i in pure if kernels[i].view.measures_distance] or pure or full
