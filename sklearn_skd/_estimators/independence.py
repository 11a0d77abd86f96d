"""The supremum test against an outcome that is not a group."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from sklearn_skd._core.result import TestResult
from sklearn_skd._data.frames import n_rows_of
from sklearn_skd._data.labels import add_design, match_rows
from sklearn_skd._data.outcome import read_outcome
from sklearn_skd._data.study import Study
from sklearn_skd._design.outcome import describe_outcome
from sklearn_skd._estimators.caller import Caller
from sklearn_skd._estimators.docstrings import TEST_PARAMETERS, fill
from sklearn_skd._estimators.supremum import SupKernelTwoSampleTest
from sklearn_skd._typing import Floats

_never = available_if(lambda _: False)


@fill(parameters=TEST_PARAMETERS)
class SupKernelIndependenceTest(SupKernelTwoSampleTest):
    """Test whether the rows depend on a dose, an age or any other outcome.

    The statistic is the Hilbert-Schmidt independence criterion (HSIC), calibrated over a family
    of kernels on X and three on y: for a trend, for the extremes against the middle, and for
    any smooth shape. There are no groups, so there is no ``predict`` and no interval.

    Parameters
    ----------
    kernel : str, KernelFamily or list of them, default="auto"
        The kernels on X, as in :class:`SupKernelTwoSampleTest`.
    gammas : array-like, default=None
        Likewise.
    n_gammas : int, default=None
        Likewise.
    smoothing : float, default=0.0
        Likewise.
    calibrate : bool, default=True
        False takes the largest raw HSIC, with the trend's kernel on y alone.
    {parameters}

    Attributes
    ----------
    pvalue_ : float
    statistic_ : float
    best_kernel_ : Kernel
        The kernel on X with the most evidence.
    outcome_kernel_ : {"trend", "extremes", "any shape"}
        The kernel on y with the most evidence.
    distance_ : float
        The two-sample distance between two halves of the rows: for a trend, those of low and of
        high y; for the extremes, the middle and both ends. It is descriptive. Several columns,
        and any shape, are halved along their leading component.
    kernel_results_, null_distribution_, n_permutations_, approximation_, n_samples_used_ : object
        As in :class:`SupKernelTwoSampleTest`.
    result_, seed_, n_candidates_, pvalue_note_, n_features_in_, feature_names_in_ : object
        Likewise.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 5))
    >>> y = X[:, 0] * rng.normal(size=100)
    >>> test = SupKernelIndependenceTest(random_state=0).fit(X, y)
    >>> test.pvalue_ < 0.001, test.outcome_kernel_
    (True, 'extremes')
    """

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        strata: ArrayLike | None = None,
        clusters: ArrayLike | None = None,
        covariates: ArrayLike | None = None,
        serial: bool = False,
    ) -> Self:
        """Test whether X and y are independent.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            The rows, or a precomputed matrix between them.
        y : array-like or data frame of shape (n_samples,) or (n_samples, n_outcomes)
            Numbers, dates or ordered categories. Other categories become indicators.
        strata : array-like of shape (n_samples,), default=None
            Rows are compared only within these blocks.
        clusters : array-like of shape (n_samples,), default=None
            Rows of one cluster are not independent. If y varies mainly between the clusters,
            they are compared as wholes. Otherwise rows are compared within each cluster.
        covariates : array-like or data frame of shape (n_samples, n_covariates), default=None
            The null is then independence among rows with equal covariates. The p-value is
            approximate.
        serial : bool, default=False
            Whether the rows are in time order. The p-value is then approximate.

        Returns
        -------
        self : object
        """
        return super().fit(X, y, strata, clusters, covariates, serial)

    def decision_function(self, X: ArrayLike) -> Floats:
        """Evaluate the witness function between the two halves that ``distance_`` compares.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        witness : ndarray of shape (n_samples,)
            For a trend, positive where y tends to be high. For the extremes, where it tends
            to be far from its middle.
        """
        check_is_fitted(self, "statistic_")
        scores = self.group_scores(X)
        return scores[:, 1] - scores[:, 0]

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        strata: ArrayLike | None = None,
        clusters: ArrayLike | None = None,
        covariates: ArrayLike | None = None,
        serial: bool = False,
    ) -> float:
        """Measure the evidence that a test with these parameters finds in other rows.

        Parameters
        ----------
        X, y, strata, clusters, covariates, serial
            As in ``fit``. Precomputed values are those against the training rows, which do not
            suffice.

        Returns
        -------
        statistic : float
            The ``statistic_`` of these rows. It is not an R².
        """
        check_is_fitted(self, "statistic_")
        self._validate(X, reset=False)
        test = clone(self).set_params(n_permutations=0, random_state=self.seed_)
        return float(test.fit(X, y, strata, clusters, covariates, serial).statistic_)

    predict = _never(SupKernelTwoSampleTest.predict)
    confidence_interval = _never(SupKernelTwoSampleTest.confidence_interval)
    equivalence_test = _never(SupKernelTwoSampleTest.equivalence_test)
    relevance_test = _never(SupKernelTwoSampleTest.relevance_test)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        target = replace(tags.target_tags, multi_output=True)
        return replace(tags, estimator_type=None, classifier_tags=None, target_tags=target)

    def _read_study(self, X: ArrayLike, y: ArrayLike, *design: Any, **named: Any) -> Study:
        outcome = read_outcome(match_rows(y, X, "y"), n_rows_of(X))
        return add_design(describe_outcome(outcome), X, *design, **named)

    def _record(self, result: TestResult, caller: Caller) -> None:
        super()._record(result, caller)
        del self.classes_, self.group_sizes_
        self.outcome_kernel_ = result.outcome_kernel
