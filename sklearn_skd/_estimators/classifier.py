"""What every test shares as a classifier: predictions, and evidence on held-out rows."""

from __future__ import annotations

from typing import Any, ClassVar

from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sklearn_skd._core.pvalues import Budget
from sklearn_skd._core.result import TestResult
from sklearn_skd._core.scores import run_on_scores
from sklearn_skd._data.labels import read_study
from sklearn_skd._design.plan import make_plan
from sklearn_skd._estimators.caller import Caller
from sklearn_skd._typing import Floats

_DESIGN = dict.fromkeys(("strata", "clusters", "covariates", "serial"), True)


class TwoSampleClassifier(ClassifierMixin, BaseEstimator):
    """A fitted test that can score new rows for each group."""

    __metadata_request__fit: ClassVar = _DESIGN
    # Pipeline.score always routes sample_weight, if only as None.
    __metadata_request__score: ClassVar = _DESIGN | {"sample_weight": None}

    @property
    def pvalue_(self) -> float:
        """The p-value, which pays for any search of scikit-learn's that chose this test.

        Reading it raises if an earlier step of a ``Pipeline`` used the labels.
        """
        check_is_fitted(self, "statistic_")
        self._caller.check()
        return float(self._caller.adjust(self._pvalue))

    @pvalue_.setter
    def pvalue_(self, value: float) -> None:
        self._pvalue = value

    def check_params(self) -> None:
        """Check the parameters that do not depend on the data."""

    def group_scores(self, X: ArrayLike) -> Floats:
        """Return each row's score for each group.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        scores : ndarray of shape (n_samples, n_classes)
        """
        raise NotImplementedError

    def decision_function(self, X: ArrayLike) -> Floats:
        """Evaluate the witness function.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            New rows. For precomputed input, their values against the training rows.

        Returns
        -------
        witness : ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two groups, positive where ``classes_[1]`` is denser. With more, each
            row's nearness to each group.
        """
        check_is_fitted(self, "statistic_")
        scores = self.group_scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the group that the witness points to.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        y : ndarray of shape (n_samples,)
        """
        check_is_fitted(self, "statistic_")
        return self.classes_[self.group_scores(X).argmax(axis=1)]

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        strata: ArrayLike | None = None,
        clusters: ArrayLike | None = None,
        covariates: ArrayLike | None = None,
        serial: bool = False,
    ) -> float:
        """Measure the evidence for a difference on rows that the test has not seen.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        strata, clusters : array-like of shape (n_samples,), default=None
            As in ``fit``.
        covariates : array-like of shape (n_samples, n_covariates), default=None
            Likewise.
        serial : bool, default=False
            Likewise.

        Returns
        -------
        z : float
            The sum of each row's witness for its own group, as a permutation z-score.
            It is about standard normal if the groups do not differ. It is not an accuracy.
        """
        check_is_fitted(self, "statistic_")
        scores = self.group_scores(X)
        study = read_study(X, y, strata, clusters, covariates, serial, few_rows=True)
        known = {label: index for index, label in enumerate(self.classes_)}
        if unseen := [label for label in study.classes.tolist() if label not in known]:
            raise ValueError(
                f"y holds {unseen}, which fit did not see. It saw {self.classes_.tolist()}."
            )
        scores = scores[:, [known[label] for label in study.classes]]
        plan = make_plan(scores, study, self.seed_, approximation=None, cautions=False)
        return run_on_scores(scores, plan, Budget(0, sequential=False)).null.observed

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # The witness is chosen for its evidence, not for its accuracy.
        tags.classifier_tags.poor_score = True
        return tags

    def _record(self, result: TestResult, caller: Caller) -> None:
        """Set the fitted attributes that every test has."""
        self.result_, self._caller = result, caller
        self.classes_ = result.comparison.classes
        self.group_sizes_ = result.comparison.group_sizes
        self.n_samples_used_ = result.comparison.n_rows
        self.seed_ = result.seed
        self.pvalue_ = result.null.pvalue
        self.n_candidates_, self.pvalue_note_ = caller.n_candidates, caller.note
        self.statistic_ = result.null.observed
        self.null_distribution_ = result.null.values
        self.n_permutations_ = len(result.null.values)


def declared(**design: Any) -> dict[str, Any]:
    """Return the keywords of a design that are not at their defaults."""
    return {name: v for name, v in design.items() if v is not None and v is not False}
