"""A grid search whose p-value is valid."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline

from sklearn_skd._core.pvalues import Budget, best_standing
from sklearn_skd._core.result import TestResult
from sklearn_skd._data.encoder import warn_of_skipped
from sklearn_skd._data.frames import as_named_matrix
from sklearn_skd._data.labels import match_rows
from sklearn_skd._design.plan import Plan
from sklearn_skd._estimators.base import KernelTest
from sklearn_skd._estimators.caller import find_caller
from sklearn_skd._parameters import check_n_jobs
from sklearn_skd._typing import Floats, Seed
from sklearn_skd._workflows.meta import Wrapper
from sklearn_skd._workflows.pipelines import (
    check_test,
    final_step,
    fit_transformers,
    root_seed,
    seeded_clone,
)
from sklearn_skd._workflows.steps import steps_of
from sklearn_skd._workflows.tasks import run_tasks
from sklearn_skd.exceptions import SkippedColumnsWarning
from sklearn_skd.kernels._family import any_characteristic

_COMMON = ("n_permutations", "method", "approximation")


class GridSearchTwoSampleTest(Wrapper):
    """Try every candidate on the same permutations, and pay for the search in the p-value.

    No data are split off. The statistic is the best permutation rank among the candidates.

    Parameters
    ----------
    estimator : test or Pipeline
        One of the three tests, or a pipeline of label-blind steps that ends in one.
    param_grid : dict or list of dicts
        As in ``GridSearchCV``. The candidates must agree on ``n_permutations``,
        ``method`` and ``approximation``. "auto" permutations mean 9,999 here.
    n_jobs : int, default=None
        The joblib workers that share the candidates.
    random_state : int, Generator or RandomState, default=None
        None leaves the seed to the estimator.
    verbose : int, default=0
        Above 0, show a progress bar.

    Attributes
    ----------
    pvalue_ : float
        For the whole search. ``best_estimator_.pvalue_`` is not a valid p-value.
    statistic_ : float
        Minus the best candidate's permutation rank, plus a fraction that breaks ties.
    distance_ : float
        The best candidate's.
    best_kernel_ : Kernel
        The best candidate's.
    is_characteristic_ : bool or None
        Whether some candidate can see every kind of change. None if that is not known.
    best_params_ : dict
    best_index_ : int
    best_estimator_ : estimator
        The best candidate, fitted. It gives the witness.
    results_ : dict of sequences
        One row per candidate: "params", "statistic", "distance", its own "pvalue", and
        "pvalue_adjusted" for the search.
    null_distribution_ : ndarray of shape (n_permutations,)
    n_permutations_ : int
    classes_ : ndarray of shape (n_classes,)

    Examples
    --------
    >>> from sklearn_skd import SupKernelTwoSampleTest
    >>> X = np.random.default_rng(0).normal(size=(120, 3))
    >>> X[60:] *= 2
    >>> search = GridSearchTwoSampleTest(
    ...     SupKernelTwoSampleTest(), {"kernel": ["linear", "rbf"]}, random_state=0
    ... ).fit(X, np.repeat([0, 1], 60))
    >>> search.best_params_, search.pvalue_ < 0.001
    ({'kernel': 'rbf'}, True)
    """

    def __init__(
        self,
        estimator: Any,
        param_grid: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        *,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        strata: ArrayLike | None = None,
        clusters: ArrayLike | None = None,
        covariates: ArrayLike | None = None,
        serial: bool = False,
    ) -> Self:
        """Test whether the groups differ, by any of the candidates.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        strata, clusters : array-like of shape (n_samples,), default=None
            As in :meth:`SupKernelTwoSampleTest.fit`.
        covariates : array-like of shape (n_samples, n_covariates), default=None
            Likewise.
        serial : bool, default=False
            Likewise.

        Returns
        -------
        self : object
        """
        self.check_params()
        grid = list(ParameterGrid(self.param_grid))
        seed = root_seed(check_test(self.estimator), self.random_state)
        candidates = self._candidates(grid, seed)
        # A step may drop the index by which labels are matched to rows.
        given = {"y": y, "strata": strata, "clusters": clusters, "covariates": covariates}
        design = {role: match_rows(values, X, role) for role, values in given.items()}
        self._note_features(X, reset=True)
        first = clone(candidates[0])
        with warnings.catch_warnings(action="ignore", category=SkippedColumnsWarning):
            plan = final_step(first).plan(_transformed(first, X), serial=serial, **design)
            fit, tasks = partial(_fit, X, plan), zip(candidates)
            fitted = list(run_tasks(fit, tasks, len(grid), self.n_jobs, self.verbose, "Candidates"))
        _warn_once_of_skipped(fitted)

        tests = list(map(final_step, fitted))
        null, standings = best_standing(test.result_.null for test in tests)
        self.best_index_ = int(standings.argmax())
        self.best_params_, self.best_estimator_ = grid[self.best_index_], fitted[self.best_index_]
        best = tests[self.best_index_]
        result = TestResult(null, plan.comparison, seed, plan.approximation, plan.method)
        self._record(result, find_caller(self))
        self.distance_, self.best_kernel_ = best.distance_, best.best_kernel_
        self.is_characteristic_ = any_characteristic(test.is_characteristic_ for test in tests)
        self.results_ = {
            "params": grid,
            "statistic": np.array([test.statistic_ for test in tests]),
            "distance": np.array([test.distance_ for test in tests]),
            "pvalue": self._caller.adjust(np.array([test.result_.null.pvalue for test in tests])),
            "pvalue_adjusted": self._caller.adjust(null.tail(standings)),
        }
        return self

    def check_params(self) -> None:
        check_n_jobs(self.n_jobs)

    def _candidates(self, grid: list[dict[str, Any]], seed: int) -> list[Any]:
        candidates = [
            seeded_clone(clone(self.estimator).set_params(**clone(params, safe=False)), seed)
            for params in grid
        ]
        tests = list(map(final_step, candidates))
        if not tests or not all(isinstance(test, KernelTest) for test in tests):
            raise ValueError(
                "A search needs at least one candidate, and each must be the supremum, median "
                "or energy test, or a Pipeline that ends in one."
            )
        for name in _COMMON:
            if len({getattr(test, name) for test in tests}) > 1:
                raise ValueError(
                    f"The candidates share their permutations, so they must agree on {name}. "
                    "Take it out of param_grid."
                )
        for test in tests:
            test.n_permutations = Budget.of(test.n_permutations).cap  # none may stop early
        return candidates

    def group_scores(self, X: ArrayLike) -> Floats:
        self._note_features(X, reset=False)
        estimator = self.best_estimator_
        while isinstance(estimator, Pipeline):
            X, estimator = estimator[:-1].transform(X) if len(estimator) > 1 else X, estimator[-1]
        return estimator.group_scores(X)


def _warn_once_of_skipped(candidates: list[Any]) -> None:
    """Name the columns that any of the fitted candidates left out."""
    skipped: dict[Hashable, str] = {}
    for candidate in candidates:
        for step in steps_of(candidate):
            skipped |= getattr(getattr(step, "encoder_", step), "skipped_", {})
    if skipped:
        warn_of_skipped(skipped)


def _transformed(candidate: Any, X: Any) -> Any:
    """Fit a candidate's steps, none of which reads an AnnData, and return their output."""
    named = as_named_matrix(X) if isinstance(candidate, Pipeline) else None
    return fit_transformers(candidate, named.X if named else X)


def _fit(X: Any, plan: Plan, candidate: Any) -> Any:
    final_step(candidate).fit_plan(_transformed(candidate, X), plan)
    return candidate
