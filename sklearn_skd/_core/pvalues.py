"""All the p-value arithmetic."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import false_discovery_control, rankdata

from sklearn_skd._memory import check_memory
from sklearn_skd._parameters import check_count
from sklearn_skd._typing import Floats

#: Besag and Clifford's h: the p-value's relative error is about 1 / sqrt(h).
EXCEEDANCES = 100
DEFAULT_CAP = 9_999


@dataclass(frozen=True)
class Budget:
    """How many relabellings to draw at most, and whether to stop early."""

    cap: int
    sequential: bool

    @classmethod
    def of(cls, n_permutations: int | str | Budget, cap: int = DEFAULT_CAP) -> Budget:
        """Read a test's parameter. ``cap`` is what "auto" stands for."""
        if isinstance(n_permutations, Budget):
            return n_permutations
        return cls(cap, True) if n_permutations == "auto" else cls(int(n_permutations), False)


def check_budget(n_permutations: int | str | Budget) -> None:
    if not isinstance(n_permutations, Budget):
        check_count("n_permutations", n_permutations, 0, "auto")
    cap = Budget.of(n_permutations).cap
    check_memory(32.0 * cap, f"{cap} permutations", "Use fewer")  # the null, and copies of it


@dataclass(frozen=True)
class Null:
    """The observed statistic and its resampled values. Ties with it are exactly equal."""

    observed: float
    values: Floats
    exhaustive: bool = False  #: the values are every relabelling's, the observed one included
    stopped: bool = False  #: the last value is the exceedance that ended the sampling

    @property
    def pvalue(self) -> float:
        return float(self.tail([self.observed])[0])

    @property
    def at_floor(self) -> bool:
        """Whether no other labelling of these data, or no luckier draws, give a lower p."""
        if not len(self.values):
            return False
        top = self.values.max()
        return bool(top <= self.observed if self.exhaustive else top < self.observed)

    def tail(self, thresholds: ArrayLike) -> Floats:
        """Return the p-value that each threshold would have as the observed value."""
        counts = np.count_nonzero(self.values >= np.asarray(thresholds)[:, None], axis=1)
        if not len(self.values):
            return np.full(len(counts), np.nan)
        extra = 0 if self.exhaustive or self.stopped else 1
        return (counts + extra) / (len(self.values) + extra)

    def standing(self) -> Floats:
        """Rank the observed value and the draws on a scale that any statistic shares.

        The whole part is minus the number of values at least as large. The fraction grows
        with the standardised value, and breaks ties between statistics.
        """
        values = np.concatenate([[self.observed], self.values])
        pool = values[self.exhaustive :]
        if pool.min() == pool.max():
            return np.full(len(values), -len(values) - 1.0)
        scores = (values - pool.mean()) / pool.std()
        fraction = np.round(0.5 + np.arctan(scores / 4) / np.pi, 5)
        return fraction - rankdata(-values, method="max")


def best_standing(nulls: Iterable[Null]) -> tuple[Null, Floats]:
    """Combine statistics that saw the same draws by their best rank under each.

    Returns the combined null, and each statistic's observed standing.
    """
    best, observed, exhaustive = np.full(1, -np.inf), [], False
    for null in nulls:
        standing, exhaustive = null.standing(), null.exhaustive
        best = np.maximum(best, standing)
        observed.append(standing[0])
    return Null(float(best[0]), best[1:], exhaustive), np.array(observed)


def cap_for(n_tests: int, correction: str | None) -> int:
    """Return a cap at which one lone true difference can reach an adjusted p of 0.02."""
    if correction in (None, "max_t"):
        return DEFAULT_CAP
    penalty = np.log(max(n_tests, 1)) + 1 if correction == "fdr_by" else 1
    return max(DEFAULT_CAP, int(50 * n_tests * penalty) - 1)


def adjust(pvalues: Floats, correction: str | None) -> Floats:
    """Correct for multiple testing. NaN marks a test that did not run, and stays NaN."""
    adjusted, ran = pvalues.copy(), np.flatnonzero(~np.isnan(pvalues))
    if correction == "holm":
        ran = ran[np.argsort(pvalues[ran])]
        steps = pvalues[ran] * np.arange(len(ran), 0, -1)
        adjusted[ran] = np.minimum(np.maximum.accumulate(steps), 1)
    elif correction is not None and len(ran):
        adjusted[ran] = false_discovery_control(pvalues[ran], method=correction[-2:])
    return adjusted
