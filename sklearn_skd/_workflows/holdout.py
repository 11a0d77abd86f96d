"""A test of any supervised model's scores on rows that it has not seen."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn import get_config
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from sklearn_skd._arrays import cross_table, varies_within
from sklearn_skd._core.pvalues import Budget, check_budget
from sklearn_skd._core.scores import run_on_scores
from sklearn_skd._data.design import slice_design
from sklearn_skd._data.frames import as_frame, as_named_matrix, count_rows, take_rows
from sklearn_skd._data.labels import read_study
from sklearn_skd._data.study import Study
from sklearn_skd._design.plan import make_plan
from sklearn_skd._estimators.caller import find_caller
from sklearn_skd._estimators.classifier import declared
from sklearn_skd._parameters import check_share
from sklearn_skd._seeds import SPLIT, stream
from sklearn_skd._steps import check_not_frozen, clone_step, parts
from sklearn_skd._typing import Floats, Seed
from sklearn_skd._workflows.meta import Wrapper
from sklearn_skd._workflows.pipelines import final_step, root_seed


class HoldoutTwoSampleTest(Wrapper):
    """Fit any classifier on one part of the rows, and test its scores on the other.

    This is the valid way to use feature selection, tuning or any other step that sees the
    labels. Clusters and matched pairs are never split between the parts.

    Parameters
    ----------
    estimator : classifier
        Anything with ``decision_function``, ``predict_proba`` or ``predict``: a
        supervised pipeline, a ``GridSearchCV``, or one of the tests.
    test_size : float, default=0.5
        The share of each group that is held out.
    n_permutations : int or "auto", default="auto"
        As in :class:`SupKernelTwoSampleTest`.
    random_state : int, Generator or RandomState, default=None
        Fixes the split, the permutations, and the parts of the estimator that have no seed.

    Attributes
    ----------
    pvalue_ : float
    statistic_ : float
        The ``score`` of the held-out rows: a z-score.
    estimator_ : estimator
        The model, fitted on the other rows.
    test_indices_ : ndarray
        The rows that were held out.
    null_distribution_ : ndarray of shape (n_permutations,)
    n_permutations_ : int
    classes_ : ndarray of shape (n_classes,)

    Examples
    --------
    >>> from sklearn.feature_selection import SelectKBest
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.pipeline import make_pipeline
    >>> X = np.random.default_rng(0).normal(size=(100, 500))
    >>> X[50:, :3] += 1.5
    >>> model = make_pipeline(SelectKBest(k=5), LogisticRegression())
    >>> HoldoutTwoSampleTest(model, random_state=0).fit(X, np.repeat([0, 1], 50)).pvalue_
    0.0001
    """

    def __init__(
        self,
        estimator: Any,
        test_size: float = 0.5,
        *,
        n_permutations: int | str = "auto",
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.test_size = test_size
        self.n_permutations = n_permutations
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        strata: ArrayLike | None = None,
        clusters: ArrayLike | None = None,
        covariates: ArrayLike | None = None,
        serial: bool = False,
    ) -> Self:
        """Fit the model on one part, and test on the other.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        strata, clusters : array-like of shape (n_samples,), default=None
            As in :meth:`SupKernelTwoSampleTest.fit`.
        covariates : array-like of shape (n_samples, n_covariates), default=None
            Likewise.
        serial : bool, default=False
            Likewise. Each group's later rows are the ones held out.

        Returns
        -------
        self : object
        """
        self.check_params()
        check_not_frozen(self.estimator)
        given, X = X, _indexable(X)
        if not count_rows(X):
            raise ValueError("X is empty. A test needs rows from two or more groups.")
        rows = read_study(given, y, strata, clusters, covariates, serial)
        seed = root_seed(self.estimator, self.random_state)
        held = _hold_out(rows, self.test_size, stream(seed, SPLIT), serial)
        self._train, self.test_indices_ = np.flatnonzero(~held), np.flatnonzero(held)
        self._note_features(X, reset=True)
        self.classes_ = rows.classes
        columns = declared(strata=rows.strata, clusters=rows.clusters, covariates=rows.covariates)
        design = slice_design(columns | declared(serial=serial), self._train)

        model = clone_step(self.estimator, seed)
        for step in filter(_scores_pairs, parts(model)):
            if not isinstance(step, FrozenEstimator):
                step.set_params(decision_function_shape="ovr")
        # Classifiers refuse labels such as doses of 0.5 or dates, so those go by their codes.
        kind = self.classes_.dtype.kind
        plain = kind in "biuSU" or all(isinstance(name, str) for name in self.classes_)
        whole = kind == "f" and not (self.classes_ % 1).any()
        self._targets = self.classes_ if plain or whole else np.arange(len(self.classes_))
        targets = self._targets[rows.labels[self._train]]
        train = self._against_training(take_rows(X, self._train))
        self.estimator_ = model.fit(train, targets, **_routed(model, design))

        scores = self._model_scores(take_rows(X, self.test_indices_))
        plan = make_plan(scores, rows.subset(self.test_indices_), seed, cautions=False)
        plan.warn_if_coarse(two_sided=False)
        result = run_on_scores(scores, plan, Budget.of(self.n_permutations))
        comparison = replace(
            result.comparison,
            group_sizes=np.bincount(rows.labels),
            design=f"{result.comparison.design}, held out from fitting",
            n_rows=result.comparison.n_rows + len(self._train),
        )
        self._record(replace(result, comparison=comparison), find_caller(self))
        return self

    def check_params(self) -> None:
        check_budget(self.n_permutations)
        check_share("test_size", self.test_size)

    def _against_training(self, X: Any) -> Any:
        """Keep, of a precomputed matrix, the columns of the training rows."""
        return np.asarray(X)[:, self._train] if get_tags(self).input_tags.pairwise else X

    def group_scores(self, X: ArrayLike) -> Floats:
        self._note_features(X, reset=False)
        return self._model_scores(_indexable(X) if as_named_matrix(X) else X)

    def _model_scores(self, X: Any) -> Floats:
        model, X = self.estimator_, self._against_training(X)
        chosen = final_step(model)
        while hasattr(chosen, "best_estimator_"):
            chosen = final_step(chosen.best_estimator_)
        by_pairs = _scores_pairs(chosen) and len(self.classes_) > 2
        if hasattr(model, "decision_function") and not by_pairs:
            scores = np.asarray(model.decision_function(X), dtype=float)
        elif hasattr(model, "predict_proba"):
            scores = np.asarray(model.predict_proba(X), dtype=float)
        else:
            return (model.predict(X)[:, None] == self._targets).astype(float)
        if not np.isfinite(scores).all():
            raise ValueError(f"{model!r} gives scores that are NaN or infinite. Regularise it.")
        scores = np.column_stack([-scores / 2, scores / 2]) if scores.ndim == 1 else scores
        known = list(getattr(model, "classes_", self._targets))
        if set(known) != set(self._targets) or scores.shape[1] != len(known):
            raise ValueError(
                f"{model!r} must give one score for each of the groups {self.classes_.tolist()}; "
                f"it gives {scores.shape[1]}, and knows {np.asarray(known).tolist()}."
            )
        return scores[:, [known.index(target) for target in self._targets]]


def _scores_pairs(model: Any) -> bool:
    """Whether a model's decision function has a column for each pair of groups, as SVC's can."""
    return getattr(model, "decision_function_shape", None) == "ovo"


def _indexable(X: Any) -> Any:
    if named := as_named_matrix(X):
        X = named.X
    if issparse(X):
        return X.tocsr()
    return X if as_frame(X) is not None or hasattr(X, "data_matrix") else np.asarray(X)


def _routed(model: Any, design: dict[str, Any]) -> dict[str, Any]:
    """Return the design under the names by which it reaches a test inside the model."""
    if get_config()["enable_metadata_routing"]:
        wanted = get_routing_for_object(model).consumes("fit", design)
        return {name: design[name] for name in wanted}
    prefix = ""
    while isinstance(model, Pipeline):
        prefix, model = f"{prefix}{model.steps[-1][0]}__", model[-1]
    return {prefix + name: v for name, v in design.items() if has_fit_parameter(model, name)}


def _hold_out(
    rows: Study, share: float, rng: np.random.Generator, serial: bool
) -> NDArray[np.bool_]:
    """Choose the held-out rows: that share of each group, in whole clusters and matched sets."""
    n_rows, n_groups = len(rows.labels), len(rows.classes)
    atoms = np.arange(n_rows) if rows.clusters is None else rows.clusters
    strata = np.zeros(n_rows, np.intp) if rows.strata is None else rows.strata
    cells = rows.labels * (strata.max() + 1) + strata
    # Clusters that reach across strata stay whole, and the strata are then split as they fall.
    if rows.strata is not None and not varies_within(atoms, strata).any():
        # A stratum too small to show two groups in both parts goes to one part, whole.
        first = np.unique(atoms, return_index=True)[1]
        table = cross_table(strata[first], rows.labels[first], n_groups)
        whole = (np.sort(table, axis=1)[:, -2] == 1)[strata]
        atoms, cells = np.where(whole, n_rows + strata, atoms), np.where(whole, -1, cells)
    _, first, atoms = np.unique(atoms, return_index=True, return_inverse=True)
    order = np.lexsort((rng.permutation(len(first)), cells[first]))
    held = np.empty(len(first), bool)
    held[order] = np.diff(np.floor(np.arange(len(first) + 1) * share + 0.5)) > 0
    if serial:
        # Rows drawn at random would have their neighbours in the other part. Take the last ones.
        in_time = np.lexsort((first, cells[first]))
        held[in_time] = held[np.lexsort((held, cells[first]))]
    held = held[atoms]
    if not cross_table(held.astype(np.intp), rows.labels, n_groups).all() or not held.any():
        raise ValueError(
            f"A class has too few samples or clusters to be in both parts at test_size={share}. "
            "Use a test that does not split the data, such as SupKernelTwoSampleTest."
        )
    return held
