"""What is known of each row, apart from its measurements."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sklearn_skd._typing import Floats, Ints


@dataclass(frozen=True)
class OutcomeKernel:
    """A kernel on an outcome: the inner product of some of its features."""

    name: str
    weight: float
    features: slice


@dataclass(frozen=True)
class Study:
    """Each row's group, stratum and cluster as codes from 0, and its covariates as numbers."""

    classes: NDArray[Any]  #: the name of each group
    labels: Ints
    strata: Ints | None = None
    stratum_names: NDArray[Any] | None = None
    clusters: Ints | None = None
    covariates: Floats | None = None  #: (rows, columns); a category is one indicator a level
    serial: bool = False  #: whether each group's rows are in time order
    #: For an outcome that is not a group: the features of each class, as (classes, features).
    outcome: Floats | None = None
    outcome_kernels: tuple[OutcomeKernel, ...] = ()

    def subset(self, rows: Ints) -> Study:
        """Return the study of some of the rows. Strata are numbered afresh; groups are not."""
        strata, names = self.strata, self.stratum_names
        if strata is not None:
            present, strata = np.unique(strata[rows], return_inverse=True)
            names = None if names is None else names[present]
        return replace(
            self,
            labels=self.labels[rows],
            strata=strata,
            stratum_names=names,
            clusters=None if self.clusters is None else self.clusters[rows],
            covariates=None if self.covariates is None else self.covariates[rows],
        )
