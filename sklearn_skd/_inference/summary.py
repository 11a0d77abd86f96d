"""The bins as every kernel sees them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sklearn_skd._inference.bins import Bins
from sklearn_skd._typing import Floats, Matrix
from sklearn_skd.kernels._bank import KernelBank


@dataclass(frozen=True)
class Summary:
    """All that distances, intervals and the witness are worked out from."""

    bank: KernelBank
    bins: Bins
    #: Each full kernel's mean over the rows of two bins, unbiased: (kernels, bins, bins).
    matrices: Floats
    #: Each rank-one kernel's columns, as means over the bins.
    columns: list[Matrix]
    #: Each full kernel's mean values against the landmarks. None if every row is an anchor.
    similarities: list[Floats] | None = None

    @property
    def group_weights(self) -> Floats:
        """The weights that average the bins of each group, as (bins, groups)."""
        masses = np.eye(len(self.bins.classes))[self.bins.labels] * self.bins.masses[:, None]
        return masses / masses.sum(axis=0)
