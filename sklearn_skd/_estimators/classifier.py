"""What every test shares as a classifier: predictions, and evidence on held-out rows."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sklearn_skd._data.labels import check_labels
from sklearn_skd._engine.centring import averager
from sklearn_skd._engine.design import Labels
from sklearn_skd._engine.layout import Layout, arrange
from sklearn_skd._engine.order import canonical_order
from sklearn_skd._engine.pvalues import Null
from sklearn_skd._engine.statistics import OwnScore
from sklearn_skd._estimators.caller import find_caller
from sklearn_skd._estimators.study import Labelled, Shared
from sklearn_skd._typing import Floats

_DESIGN = dict.fromkeys(("strata", "clusters", "covariates", "serial"), True)


class TwoSampleClassifier(ClassifierMixin, BaseEstimator):
    """A fitted test that can score new rows for each group."""

    __metadata_request__fit: ClassVar = {"strata": True, "clusters": True}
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

    def _check_params(self) -> None:
        """Check the parameters that do not depend on the data."""

    def _group_scores(self, X: ArrayLike) -> Floats:
        """Return each row's score for each group, as (rows, classes)."""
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
        scores = self._group_scores(X)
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
        return self.classes_[self._group_scores(X).argmax(axis=1)]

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
        design = declared(strata=strata, clusters=clusters, covariates=covariates, serial=serial)
        scores = self._group_scores(X)
        statistic, layout = own_score(scores, self.classes_, y, None, self.seed_, **design)
        return float(statistic.kernel_values(Labels(layout.labels[None]), float)[0, 0])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # The witness is chosen for its evidence, not for its accuracy.
        tags.classifier_tags.poor_score = True
        return tags

    def _take_shared(self) -> Shared:
        return self.__dict__.pop("_shared", None) or Shared()

    def _record(self, rows: Labelled, seed: int, null: Null, n_used: int) -> None:
        self.classes_ = rows.classes
        self.group_sizes_ = np.bincount(rows.labels)
        self.n_samples_used_ = n_used
        self.seed_ = seed
        self.pvalue_ = null.pvalue
        self._caller = find_caller(self)
        self.n_candidates_, self.pvalue_note_ = self._caller.n_candidates, self._caller.note
        self.statistic_ = null.observed
        self.null_distribution_ = null.values
        self.n_permutations_ = len(null.values)
        self._null, self._design = null, rows.describe()


def declared(**design: Any) -> dict[str, Any]:
    """Return the keywords of a design that are not at their defaults."""
    return {name: v for name, v in design.items() if v is not None and v is not False}


def own_score(
    scores: Floats,
    classes: NDArray[Any],
    y: ArrayLike,
    approximation: str | None,
    seed: int,
    strata: ArrayLike | None = None,
    clusters: ArrayLike | None = None,
    **design: Any,
) -> tuple[OwnScore, Layout]:
    """Return the statistic that sums each unit's score for its own group, and those units."""
    present, labels = check_labels(y, len(scores), few_rows=True)
    known = {label: index for index, label in enumerate(classes)}
    if unseen := [label for label in present.tolist() if label not in known]:
        raise ValueError(f"y holds {unseen}, which fit did not see. It saw {classes.tolist()}.")
    rows = Labelled.of(present, labels, strata, clusters, **design)
    scores = scores[:, [known[label] for label in present]]
    scores = scores - scores.mean(axis=1, keepdims=True)
    layout = arrange(
        canonical_order(scores), labels, rows.strata, rows.clusters, approximation, seed
    )
    means = averager(layout.unit_of_row) @ scores[layout.rows]
    return OwnScore(means[:, layout.groups], layout.labels, layout.strata), layout
