"""The result of a test, which printing, tables, plots and the estimators all read."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from sklearn_skd._core.pvalues import Null
from sklearn_skd._design.comparison import Comparison
from sklearn_skd._inference.effects import Effects
from sklearn_skd._typing import Floats
from sklearn_skd.kernels._family import any_characteristic
from sklearn_skd.kernels._kernel import Kernel


@dataclass(frozen=True, eq=False)
class TestResult:
    """The null, one record for each kernel, the design in words, and the rows compared."""

    __test__: ClassVar = False  # tells pytest that this is no test case

    null: Null
    comparison: Comparison
    seed: int
    approximation: str | None = None
    method: str = "permutation"
    kernels: tuple[Kernel, ...] = ()
    #: Each kernel's observed statistic. NaN for one that was not tried.
    kernel_statistics: Floats | None = None
    best_index: int = 0
    #: The distances and the witness, which a small test leaves until they are read.
    measured: Effects | None = None
    outcome_kernel: str | None = None  #: the kernel on an outcome that has the most evidence

    @property
    def effects(self) -> Effects:
        if self.measured is None:
            raise ValueError("This test has no kernels, and so no distances.")
        return self.measured

    @property
    def distance(self) -> float:
        return math.nan if self.measured is None else self.effects.distance

    @property
    def best_kernel(self) -> Kernel | None:
        return self.kernels[self.best_index] if self.kernels else None

    @property
    def is_characteristic(self) -> bool | None:
        answers = [kernel.is_characteristic for kernel in self.kernels]
        return any_characteristic(answers) if answers else None

    def kernel_table(self) -> dict[str, Any]:
        """Return one row for each kernel, as a dict of columns."""
        statistics = np.array(self.kernel_statistics, dtype=float)
        names = "name", "description", "family", "params"
        return {
            **{name: [getattr(kernel, name) for kernel in self.kernels] for name in names},
            "median_gamma": np.array([kernel.median_gamma for kernel in self.kernels]),
            "distance": self.effects.kernel_distances,
            "statistic": statistics,
            "pvalue_adjusted": np.where(np.isnan(statistics), np.nan, self.null.tail(statistics)),
        }
