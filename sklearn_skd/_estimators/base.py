"""The fit that the three tests share. They differ only in their kernels and their scale."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from sklearn_skd._core.pvalues import Budget, cap_for, check_budget
from sklearn_skd._core.run import Recipe, run_test
from sklearn_skd._data.labels import read_study
from sklearn_skd._data.rows import (
    check_square,
    check_values,
    column_names,
    complete_rows,
    read_rows,
    refuse_flat,
)
from sklearn_skd._data.study import Study
from sklearn_skd._design.plan import Plan, make_plan
from sklearn_skd._estimators.caller import find_caller
from sklearn_skd._estimators.classifier import TwoSampleClassifier
from sklearn_skd._inference.intervals import (
    MIN_UNITS,
    ConfidenceInterval,
    MarginTestResult,
    Uncertainty,
)
from sklearn_skd._parameters import (
    check_n_jobs,
    check_option,
    check_positive,
    check_share,
)
from sklearn_skd._seeds import draw_seed
from sklearn_skd._typing import Floats, Matrix, Seed


class KernelTest(TwoSampleClassifier):
    """A two-sample test on a supremum of kernel distances."""

    def __init__(
        self,
        n_permutations: int | str,
        method: str,
        approximation: str | None,
        n_jobs: int | None,
        random_state: Seed,
        verbose: int,
    ) -> None:
        self.n_permutations = n_permutations
        self.method = method
        self.approximation = approximation
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _recipe(self, budget: Budget) -> Recipe:
        raise NotImplementedError

    def _is_precomputed(self) -> bool:
        return False

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        strata: ArrayLike | None = None,
        clusters: ArrayLike | None = None,
        covariates: ArrayLike | None = None,
        serial: bool = False,
    ) -> Self:
        """Test whether the groups come from one distribution.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            The pooled rows, or a precomputed matrix between them.
        y : array-like of shape (n_samples,)
            Each row's group. There may be two or more, of any sizes.
        strata : array-like of shape (n_samples,), default=None
            Rows are compared only within these blocks: batches, sites, matched pairs.
        clusters : array-like of shape (n_samples,), default=None
            Rows of one cluster, such as a subject's visits, are not independent. A cluster
            may lie in one group or in several.
        covariates : array-like or data frame of shape (n_samples, n_covariates), default=None
            The null is then that the groups do not differ among rows with equal covariates.
            The p-value is approximate.
        serial : bool, default=False
            Whether each group's rows are in time order, so that neighbours may be alike.
            The p-value is then approximate.

        Returns
        -------
        self : object
        """
        rows = self._validate(X, reset=True)
        study = self._read_study(X, y, strata, clusters, covariates, serial)
        return self._run(rows, self._plan(rows, study), column_names(self))

    def plan(self, X: ArrayLike, y: ArrayLike, **design: Any) -> Plan:
        """Return the units and the draws that ``fit`` would use, for several tests to share.

        Parameters
        ----------
        X, y, **design
            As in ``fit``.

        Returns
        -------
        plan : object
            For ``fit_plan``.
        """
        test = clone(self)
        return test._plan(test._validate(X, reset=True), test._read_study(X, y, **design))

    def fit_plan(self, X: ArrayLike, plan: Plan, names: Sequence[Hashable] | None = None) -> Self:
        """Test any measurements of a plan's rows, on that plan's draws.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
        plan : object
            From ``plan``. It holds the groups, the design, the seed and the route.
        names : sequence, default=None
            What to call the columns of an array.

        Returns
        -------
        self : object
        """
        rows, n_rows = self._validate(X, reset=True), plan.comparison.group_sizes.sum()
        if rows.shape[0] != n_rows:
            raise ValueError(f"X has {rows.shape[0]} rows, but the plan was made for {n_rows}.")
        return self._run(rows, plan, column_names(self) if names is None else names)

    @property
    def distance_(self) -> float:
        """The effect size."""
        check_is_fitted(self, "statistic_")
        return self.result_.distance

    @property
    def kernel_results_(self) -> dict[str, Any]:
        """One row for each kernel, ready for a data frame."""
        check_is_fitted(self, "statistic_")
        table = self.result_.kernel_table()
        return table | {"pvalue_adjusted": self._caller.adjust(table["pvalue_adjusted"])}

    def confidence_interval(self, confidence_level: float = 0.95) -> ConfidenceInterval:
        """Return bounds for ``distance_``.

        It covers two groups under any design, with at least 4 rows, pairs or clusters in each.

        Parameters
        ----------
        confidence_level : float, default=0.95

        Returns
        -------
        interval : tuple (low, high)
        """
        check_share("confidence_level", confidence_level)
        uncertainty, alpha = self._uncertainty(), (1 - confidence_level) / 2
        alpha /= self.n_candidates_
        return ConfidenceInterval(uncertainty.lower(alpha), uncertainty.upper(alpha))

    def equivalence_test(self, margin: float) -> MarginTestResult:
        """Test for almost homogeneity: a small p-value shows that distance < margin.

        Parameters
        ----------
        margin : float
            The largest distance that does not matter, on the scale of ``distance_``.

        Returns
        -------
        result : MarginTestResult
        """
        return self._margin_test(margin, "less")

    def relevance_test(self, margin: float) -> MarginTestResult:
        """Test for a difference that matters: a small p-value shows that distance > margin.

        Parameters
        ----------
        margin : float
            The largest distance that does not matter, on the scale of ``distance_``.

        Returns
        -------
        result : MarginTestResult
        """
        return self._margin_test(margin, "greater")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self._is_precomputed()
        tags.input_tags.sparse = not self._is_precomputed()
        return tags

    def check_params(self) -> None:
        check_budget(self.n_permutations)
        check_option("method", self.method, ("permutation", "asymptotic"))
        routes = "auto", None, "bundles", "bins", "landmarks"
        check_option("approximation", self.approximation, routes)
        check_n_jobs(self.n_jobs)

    def group_scores(self, X: ArrayLike) -> Floats:
        return self.result_.effects.witness(self._validate(X, reset=False))

    def _validate(self, X: ArrayLike, *, reset: bool) -> Matrix:
        """Return X as numbers. Several precomputed matrices are interleaved along each row."""
        if reset:
            self.check_params()
        if not self._is_precomputed():
            return read_rows(self, X, reset=reset)
        if reset:
            refuse_flat(X)
        if np.ma.is_masked(X):
            raise ValueError("X has masked (missing) values. Fill them, or drop their rows.")
        # scikit-learn's advice on NaN is not for a test.
        options = {"dtype": np.float64, "allow_nd": True, "ensure_all_finite": not reset}
        rows = validate_data(self, X, reset=reset, **options)
        stack = rows.reshape(*rows.shape[:2], -1)
        if reset:
            check_values(rows)
            check_square(stack)
            self._n_matrices = stack.shape[2]
        elif stack.shape[2] != self._n_matrices:
            raise ValueError(f"X holds {stack.shape[2]} kernels, but fit saw {self._n_matrices}.")
        return stack.reshape(len(stack), -1)

    def _read_study(self, X: ArrayLike, y: ArrayLike, *design: Any, **named: Any) -> Study:
        return read_study(X, y, *design, **named)

    def _plan(self, rows: Matrix, study: Study) -> Plan:
        complete = complete_rows(getattr(self, "encoder_", None), rows)
        seed = draw_seed(self.random_state)
        return make_plan(rows, study, seed, self.approximation, self.method, complete=complete)

    def _run(self, rows: Matrix, plan: Plan, names: Sequence[Hashable] | None) -> Self:
        caller = find_caller(self)
        budget = Budget.of(self.n_permutations, cap_for(caller.n_candidates, "holm"))
        result = run_test(rows, plan, self._recipe(budget), names, self.n_jobs, self.verbose)
        self._record(result, caller)
        self.approximation_ = result.approximation
        self.best_kernel_ = result.best_kernel
        self.is_characteristic_ = result.is_characteristic
        return self

    def _uncertainty(self) -> Uncertainty:
        check_is_fitted(self, "statistic_")
        self._caller.check()
        uncertainty = self.result_.effects.uncertainty
        if uncertainty is None:
            raise ValueError(
                f"Intervals and margin tests cover two groups, with at least {MIN_UNITS} rows, "
                "pairs or clusters in each, and a kernel that is not of rank one. This test has "
                f"{len(self.classes_)} groups of {self.group_sizes_.tolist()} rows, and "
                f"{self.result_.comparison.design}. For each pair of groups, use compare_groups."
            )
        return uncertainty

    def _margin_test(self, margin: float, alternative: str) -> MarginTestResult:
        margin = check_positive("margin", margin, zero=alternative == "greater")
        pvalue = self._uncertainty().pvalue(margin, alternative)
        pvalue = float(self._caller.adjust(pvalue))
        return MarginTestResult(pvalue, self.distance_, margin, alternative)
