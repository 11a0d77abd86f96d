"""The fit that the three tests share. They differ only in their kernels and their scale."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from sklearn_skd._data.labels import check_labels, match_rows
from sklearn_skd._data.rows import (
    check_square,
    check_values,
    column_names,
    complete_rows,
    read_rows,
    refuse_flat,
)
from sklearn_skd._engine.calibration import Calibrated
from sklearn_skd._engine.design import pair_contrasts
from sklearn_skd._engine.pvalues import Budget
from sklearn_skd._engine.resampling import resample
from sklearn_skd._engine.seeds import draw_seed
from sklearn_skd._engine.statistics import PlugIn
from sklearn_skd._estimators import validation
from sklearn_skd._estimators.classifier import TwoSampleClassifier
from sklearn_skd._estimators.embedding import Embedding
from sklearn_skd._estimators.study import Labelled, Study
from sklearn_skd._inference.intervals import (
    MIN_UNITS,
    ConfidenceInterval,
    MarginTestResult,
    Uncertainty,
)
from sklearn_skd._parameters import (
    check_count,
    check_n_jobs,
    check_option,
    check_positive,
    check_share,
)
from sklearn_skd._typing import Floats, Ints, Matrix, Seed
from sklearn_skd.kernels import Kernel, KernelFamily
from sklearn_skd.kernels._rows import as_matrix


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

    def _families(self) -> list[KernelFamily]:
        raise NotImplementedError

    def _is_precomputed(self) -> bool:
        return False

    def _calibrates(self) -> bool:
        return False

    def _pair_weights(self, rows: Ints) -> Floats:
        """Weigh each pair of groups' squared distance in the plug-in statistic."""
        products = rows * rows[:, None]
        return 2 * products / (products.sum() - products.trace())

    def _report(self, squares: Floats) -> Floats:
        """Put the plug-in statistic on the scale that users see."""
        return np.sqrt(np.maximum(squares, 0))

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        strata: ArrayLike | None = None,
        clusters: ArrayLike | None = None,
    ) -> Self:
        """Test whether the groups come from one distribution.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The pooled rows, or a precomputed matrix between them.
        y : array-like of shape (n_samples,)
            Each row's group. There may be two or more, of any sizes.
        strata : array-like of shape (n_samples,), default=None
            Labels are permuted only within these blocks: batches, sites, matched pairs.
        clusters : array-like of shape (n_samples,), default=None
            Rows of one cluster, such as a subject's visits, count as one unit. A cluster
            has one label and one stratum.

        Returns
        -------
        self : object
        """
        shared = self._take_shared()
        y, strata = match_rows(y, X, "y"), match_rows(strata, X, "strata")
        clusters = match_rows(clusters, X, "clusters")
        X = self._validate(X, reset=True)
        families = self._families()
        study = shared.study.following(X) if shared.study else self._plan(X, y, strata, clusters)
        embedding = Embedding(X, families, study.layout, study.seed, shared.squared)
        names = column_names(self) if shared.names is None else shared.names
        self._test(embedding, study, Budget.of(self.n_permutations, shared.cap), names)
        return self

    def confidence_interval(self, confidence_level: float = 0.95) -> ConfidenceInterval:
        """Return bounds for ``distance_``.

        It covers two groups of independent rows or clusters, at least 4 in each.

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

    def _check_params(self) -> None:
        check_count("n_permutations", self.n_permutations, 0, "auto")
        check_option("method", self.method, ("permutation", "asymptotic"))
        check_option("approximation", self.approximation, ("auto", None, "bins", "landmarks"))
        check_n_jobs(self.n_jobs)
        if self.n_permutations != "auto":
            request = f"{self.n_permutations} permutations"
            validation.check_memory(32.0 * int(self.n_permutations), request, "Use fewer")

    def _validate(self, X: ArrayLike, *, reset: bool) -> Matrix:
        """Return X in float64. Several precomputed matrices are interleaved along each row."""
        if reset:
            self._check_params()
        if not self._is_precomputed():
            return read_rows(self, X, reset=reset).astype(np.float64, copy=False)
        if reset:
            refuse_flat(X)
        if np.ma.is_masked(X):
            raise ValueError("X has masked (missing) values. Fill them, or drop their rows.")
        precomputed = self._is_precomputed()
        rows = validate_data(
            self,
            X,
            reset=reset,
            dtype=np.float64,
            accept_sparse=False if precomputed else "csr",
            allow_nd=precomputed,
            ensure_all_finite=not reset,  # scikit-learn's advice on NaN is not for a test
        )
        if reset:
            check_values(rows)
        if precomputed:
            stack = rows.reshape(*rows.shape[:2], -1)
            if reset:
                check_square(stack)
                self._n_matrices = stack.shape[2]
            elif stack.shape[2] != self._n_matrices:
                raise ValueError(
                    f"X holds {stack.shape[2]} kernels, but fit saw {self._n_matrices}."
                )
            rows = stack.reshape(len(stack), -1)
        return as_matrix(rows)

    def _plan(self, X: Matrix, y: Any, strata: Any, clusters: Any) -> Study:
        rows = Labelled.of(*check_labels(y, X.shape[0]), strata, clusters)
        complete = complete_rows(getattr(self, "encoder_", None), X)
        return Study.plan(
            X, rows, self.approximation, self.method, draw_seed(self.random_state), complete
        )

    def _test(self, embedding: Embedding, study: Study, budget: Budget, names: Any) -> None:
        """Resample the statistic, and set the fitted attributes."""
        layout, kernels = study.layout, embedding.kernels
        sizes, tried = np.bincount(layout.labels), list(range(len(kernels)))
        columns = [0] * len(embedding.column_sets)
        run = partial(resample, budget=budget, n_jobs=self.n_jobs, verbose=self.verbose)
        # With one row in a group, or three in all, the unbiased statistic is 0 / 0.
        degenerate = embedding.measuring and (np.sort(sizes)[-2] < 2 or sizes.sum() < 4)
        if self._calibrates() and not degenerate:
            weights = np.array([kernel.weight for kernel in kernels])
            statistic = Calibrated(
                embedding.centred, embedding.column_sets, weights, layout.labels, layout.strata
            )
            null, values = run(statistic, study.design)
            columns = [statistic.best_column(i) for i in range(len(columns))]
        else:
            centred = embedding.centred
            if self._calibrates():
                tried, centred = embedding.measuring, centred[embedding.measuring]
            else:
                _check_comparable(kernels)
            contrasts = pair_contrasts(sizes, self._pair_weights(layout.group_rows))
            null, values = run(PlugIn(centred, contrasts, sizes), study.design)
            values = self._report(values)
            null = replace(null, observed=float(values.max()), values=self._report(null.values))
        self._record(study.rows, study.seed, null, len(layout.rows))
        self.approximation_ = layout.approximation
        # Of kernels that differ by rounding alone, the first is the best.
        tied = np.isclose(values, values.max(), rtol=1e-9, atol=0)
        self._describe(embedding, columns, tried[int(tied.argmax())], names)
        statistics, adjusted = np.full((2, len(kernels)), np.nan)
        statistics[tried], adjusted[tried] = values, self._caller.adjust(null.tail(values))
        self.kernel_results_.update(statistic=statistics, pvalue_adjusted=adjusted)

    def _describe(self, embedding: Embedding, columns: list[int], best: int, names: Any) -> None:
        """Say what each kernel looks at and how far apart it puts the groups."""
        kernels = embedding.kernels
        sets = zip(kernels[embedding.n_full :], embedding.column_sets, columns, strict=True)
        for kernel, features, column in sets:
            if kernel.formula is None and features.shape[1] > 1:
                named = names is not None and kernel.view._keeps_columns
                kernel.params["column"] = names[column] if named else column
                kernel.description += f" of column {kernel.params['column']!r}"
        distances = embedding.distances(columns)
        self.distance_ = float(distances[embedding.measuring or slice(None)].max())
        self.best_kernel_ = kernels[best]
        self.kernel_results_: dict[str, Any] = {
            "name": [kernel.name for kernel in kernels],
            "description": [kernel.description for kernel in kernels],
            "family": [kernel.family for kernel in kernels],
            "params": [kernel.params for kernel in kernels],
            "median_gamma": np.array([kernel.median_gamma for kernel in kernels]),
            "distance": distances,
        }
        answers = {kernel.is_characteristic for kernel in kernels}
        self.is_characteristic_ = True if True in answers else None if None in answers else False
        column = columns[best - embedding.n_full] if kernels[best].rank_one else 0
        self._witness = embedding.witness(best, column, precomputed=self._is_precomputed())
        self._group_sums = embedding.group_sums

    def _group_scores(self, X: ArrayLike) -> Floats:
        return self._witness(self._validate(X, reset=False))

    def _uncertainty(self) -> Uncertainty:
        check_is_fitted(self, "statistic_")
        self._caller.check()
        if self._group_sums is None:
            raise ValueError(
                "Intervals and margin tests cover two groups, without strata or pairs, with at "
                f"least {MIN_UNITS} rows or clusters in each, and a kernel that is not of rank "
                f"one. This test has {len(self.classes_)} groups of {self.group_sizes_.tolist()} "
                f"rows, and {self._design}. Fit two groups at a time, and each stratum apart."
            )
        return Uncertainty.of(self._group_sums)

    def _margin_test(self, margin: float, alternative: str) -> MarginTestResult:
        margin = check_positive("margin", margin, zero=alternative == "greater")
        pvalue = self._uncertainty().pvalue(margin, alternative)
        pvalue = float(self._caller.adjust(pvalue))
        return MarginTestResult(pvalue, self.distance_, margin, alternative)


def _check_comparable(kernels: list[Kernel]) -> None:
    first = kernels[0]
    if any(k.rank_one or k.unit != first.unit or k.weight != first.weight for k in kernels):
        raise ValueError(
            "calibrate=False takes the largest raw distance, which has no meaning over kernels "
            "of different units or weights, or of rank one. Use calibrate=True, or kernels of "
            "one kind, such as kernel='rbf'."
        )
