"""Many unrelated problems."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sized
from typing import Any

import numpy as np

from sklearn_skd._core.pvalues import cap_for
from sklearn_skd._data.design import split_design
from sklearn_skd._data.frames import count_rows
from sklearn_skd._data.labels import read_groups
from sklearn_skd._data.pooling import pool
from sklearn_skd._estimators.docstrings import fill
from sklearn_skd._seeds import task_seed
from sklearn_skd._typing import Seed
from sklearn_skd._workflows import outcomes
from sklearn_skd._workflows.pipelines import fit_test, seeded_clone
from sklearn_skd._workflows.steps import prepare_rows
from sklearn_skd._workflows.tasks import run_tasks

#: Of a stream's problems that reach their cap, this many are kept for a higher one.
_MAX_KEPT = 100


@fill(parameters=outcomes.BATCH_PARAMETERS, table=outcomes.TABLE)
def batch_test(
    problems: Iterable[Any] | Mapping[Hashable, Any],
    *,
    strata: Any = None,
    clusters: Any = None,
    covariates: Any = None,
    serial: bool = False,
    correction: str | None = "fdr_bh",
    estimator: Any = None,
    paired: bool = False,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: int = 0,
) -> dict[str, Any]:
    """Run one test for each problem, and correct for their number.

    Parameters
    ----------
    problems : iterable or mapping
        Each is ``(X, y)``, ``(X, y, strata)`` or ``(X, y, strata, clusters)``. An iterable
        is consumed lazily. A mapping's keys name the rows of the table.
    strata, clusters, covariates : str, list of str, array-like or mapping, default=None
        For problems that bring none: columns' names, one array for all, or arrays by the
        problems' names (a mapping) or positions (a list).
    serial : bool, default=False
        Whether each group's rows are in time order, so that neighbours may be alike.
    correction : {"fdr_bh", "fdr_by", "holm", None}, default="fdr_bh"
        Benjamini and Hochberg's, Benjamini and Yekutieli's, Holm's, or none.
    {parameters}

    Returns
    -------
    {table}

    Examples
    --------
    >>> rng, y = np.random.default_rng(0), np.repeat([0, 1], 30)
    >>> problems = {shift: (rng.normal(shift * y), y) for shift in (0, 2)}
    >>> batch_test(problems, random_state=0)["pvalue_adjusted"] < 0.05
    array([False,  True])
    """
    estimator, seed = outcomes.prepare(
        estimator, correction, outcomes.CORRECTIONS, n_jobs, random_state
    )
    total = len(problems) if isinstance(problems, Sized) else None
    named = problems.items() if isinstance(problems, Mapping) else enumerate(problems)
    pending: dict[int, tuple[Any, ...]] = {}
    common = {"strata": strata, "clusters": clusters, "covariates": covariates}

    def tasks() -> Iterator[tuple[Any, ...]]:
        for index, (name, problem) in enumerate(named):
            design = {role: _own(value, name, role) for role, value in common.items()}
            design |= {"serial": serial, "paired": paired}
            cap = cap_for(total or index + 1, correction)
            pending[index] = name, problem, design, estimator, task_seed(seed, index), cap
            yield pending[index]

    results: list[outcomes.Outcome] = []
    capped: dict[int, tuple[Any, ...]] = {}
    for index, outcome in enumerate(run_tasks(_solve, tasks(), total, n_jobs, verbose, "Problems")):
        results.append(outcome)
        task = pending.pop(index)
        if total is None and outcome.n_permutations == task[-1] and len(capped) < _MAX_KEPT:
            capped[index] = task
    # A stream's length, and with it the cap, is known only now.
    cap = cap_for(len(results), correction)
    again = {index: (*task[:-1], cap) for index, task in capped.items() if task[-1] < cap}
    redone = run_tasks(_solve, again.values(), len(again), n_jobs, 0, "")
    for index, outcome in zip(again, redone, strict=True):
        results[index] = outcome
    return outcomes.tabulate(results, correction)


def _own(design: Any, name: Hashable, role: str) -> Any:
    """Return one problem's strata, clusters or covariates."""
    nested = isinstance(design, list | tuple) and len(design) and np.ndim(design[0]) > 0
    if not (nested or isinstance(design, Mapping)):
        return design
    try:
        return design[name]
    except (KeyError, IndexError, TypeError):
        raise ValueError(f"{role} has no entry for the problem {name!r}.") from None


def _solve(
    name: Hashable, problem: Any, design: dict[str, Any], estimator: Any, seed: int, cap: int
) -> outcomes.Outcome:
    def fit() -> Any:
        if not isinstance(problem, tuple | list) or not 2 <= len(problem) <= 4:
            raise ValueError("A problem is a tuple (X, y), which strata and clusters may follow.")
        X, y, *own = problem
        brought = zip(("strata", "clusters"), own, strict=False)
        given = design | {role: value for role, value in brought if value is not None}
        X, y, keywords = split_design(X, y, **given)
        labels = read_groups(y, count_rows(X))[1]
        X, _ = prepare_rows(estimator, pool([X]))
        return fit_test(seeded_clone(estimator, seed, cap), X, labels, keywords)

    return outcomes.attempt(name, fit)[0]
