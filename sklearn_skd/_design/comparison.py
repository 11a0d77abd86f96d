"""What a test compared, in words and numbers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sklearn_skd._arrays import combine, varies_within
from sklearn_skd._data.study import Study
from sklearn_skd._design.units import Units
from sklearn_skd._typing import Ints


@dataclass(frozen=True)
class Comparison:
    """The groups, what was assumed about their rows, and what could not be compared."""

    classes: NDArray[Any]
    group_sizes: Ints  #: all the rows of each group, compared or not
    design: str
    approximate: bool  #: whether the p-value rests on more than the design's symmetry
    n_rows: int  #: the rows that were compared
    strata_not_compared: tuple[Any, ...] = ()
    groups_not_compared: tuple[Any, ...] = ()

    @classmethod
    def of(cls, study: Study, units: Units, *, approximate: bool) -> Comparison:
        strata: list[Any] = []
        if study.strata is not None:
            used = np.bincount(study.strata[units.rows], minlength=study.strata.max() + 1)
            names = np.arange(len(used)) if study.stratum_names is None else study.stratum_names
            strata = names[used == 0].tolist()
        absent = np.ones(len(study.classes), bool)
        absent[units.groups] = False
        return cls(
            study.classes,
            np.bincount(study.labels),
            _in_words(study, units),
            approximate,
            len(units.rows),
            tuple(strata),
            tuple(study.classes[absent].tolist()) if study.outcome is None else (),
        )


def _in_words(study: Study, units: Units) -> str:
    words = "independent rows"
    if study.serial:
        words = f"rows in time order, in {len(units)} stretches"
    elif study.clusters is not None:
        clusters = study.clusters[units.rows]
        shared = np.count_nonzero(varies_within(clusters, study.labels[units.rows]))
        detail = f"; {shared} in several groups" if shared else ""
        words = f"independent clusters ({len(np.unique(clusters))}{detail})"
    if study.strata is not None:
        strata = study.strata[units.rows]
        n_strata, n_groups = len(np.unique(strata)), len(units.groups)
        cells = combine(strata, study.labels[units.rows]).max() + 1
        sets = f"{n_strata} matched {'pairs' if n_groups == 2 else 'sets'}"
        if study.clusters is None and cells == len(strata) == n_strata * n_groups:
            words = f"{sets}, as {words}" if study.serial else sets
        else:
            words += f" {'across' if units.crossed else 'within'} {n_strata} strata"
    return words if study.covariates is None else f"{words}, at equal covariates"
