"""A grid search whose p-value is valid."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline

from sklearn_skd._engine.pvalues import best_standing
from sklearn_skd._estimators.base import KernelTest
from sklearn_skd._estimators.study import Shared, Study
from sklearn_skd._parameters import check_n_jobs
from sklearn_skd._typing import Floats, Seed
from sklearn_skd._workflows.meta import Wrapper
from sklearn_skd._workflows.pipelines import (
    check_test,
    final_step,
    fit_test,
    plan_study,
    root_seed,
    seeded_clone,
)
from sklearn_skd._workflows.tasks import run_tasks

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
        cap = self._take_shared().cap
        self._check_params()
        grid = list(ParameterGrid(self.param_grid))
        seed = root_seed(check_test(self.estimator), self.random_state)
        candidates = self._candidates(grid, seed, cap)
        design = {
            "strata": strata,
            "clusters": clusters,
            "covariates": covariates,
            "serial": serial,
        }
        study = plan_study(candidates[0], X, y, design)
        self._note_features(X, reset=True)

        fit, tasks = partial(_fit, X, y, study), zip(candidates)
        fitted = list(run_tasks(fit, tasks, len(grid), self.n_jobs, self.verbose, "Candidates"))
        tests = list(map(final_step, fitted))
        null, standings = best_standing(test._null for test in tests)
        self._record(study.rows, seed, null, tests[0].n_samples_used_)
        self.best_index_ = int(standings.argmax())
        self.best_params_, self.best_estimator_ = grid[self.best_index_], fitted[self.best_index_]
        best = tests[self.best_index_]
        self.distance_, self.best_kernel_ = best.distance_, best.best_kernel_
        answers = {test.is_characteristic_ for test in tests}
        self.is_characteristic_ = True if True in answers else None if None in answers else False
        self.results_ = {
            "params": grid,
            "statistic": np.array([test.statistic_ for test in tests]),
            "distance": np.array([test.distance_ for test in tests]),
            "pvalue": self._caller.adjust(np.array([test._null.pvalue for test in tests])),
            "pvalue_adjusted": self._caller.adjust(null.tail(standings)),
        }
        return self

    def _check_params(self) -> None:
        check_n_jobs(self.n_jobs)

    def _candidates(self, grid: list[dict[str, Any]], seed: int, cap: int) -> list[Any]:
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
            if test.n_permutations == "auto":
                test.n_permutations = cap
        return candidates

    def _group_scores(self, X: ArrayLike) -> Floats:
        self._note_features(X, reset=False)
        estimator = self.best_estimator_
        while isinstance(estimator, Pipeline):
            X, estimator = estimator[:-1].transform(X) if len(estimator) > 1 else X, estimator[-1]
        return estimator._group_scores(X)


def _fit(X: Any, y: Any, study: Study, candidate: Any) -> Any:
    fit_test(candidate, X, y, {}, Shared(study=study))
    return candidate
