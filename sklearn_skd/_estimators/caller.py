"""What the pipelines and searches around a fit do to its p-value.

A test at the end of scikit-learn's ``Pipeline`` or search is handed rows and labels like any
other. Only the call stack shows that an earlier step saw the labels, or that the test was
chosen among many: scikit-learn's callback context holds neither the steps nor the grid.
"""

from __future__ import annotations

import copy
import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import VarianceThreshold
from sklearn.model_selection import (
    GridSearchCV,
    ParameterGrid,
    ParameterSampler,
    RandomizedSearchCV,
)
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import TargetEncoder

from sklearn_skd._steps import (
    USE_A_HOLDOUT,
    FittedElsewhere,
    SupervisedStepError,
    check_not_frozen,
    clone_step,
    fit_transform,
)

#: The transformers of these packages ignore y, all but TargetEncoder. Others are put to a trial.
_BLIND_PACKAGES = (
    "sklearn_skd.",
    "sklearn.cluster.",
    "sklearn.decomposition.",
    "sklearn.feature_extraction.",
    "sklearn.impute.",
    "sklearn.kernel_approximation",
    "sklearn.manifold.",
    "sklearn.preprocessing.",
    "sklearn.random_projection",
)
_ROUNDING = 1e-9  # two fits may differ by this share, as threads add in any order


class NoPValueError(SupervisedStepError, AttributeError):
    """There is no valid p-value. As an AttributeError, it lets ``dir`` and ``hasattr`` work."""


@dataclass(frozen=True)
class Caller:
    """How the labels were used before a test saw them."""

    n_candidates: int = 1  #: among how many the searches chose this test
    refusal: str | None = None  #: why no p-value is valid, if none is

    @property
    def note(self) -> str | None:
        """Say in words what was done to the p-value."""
        if self.refusal or self.n_candidates == 1:
            return self.refusal
        return f"multiplied by {self.n_candidates}, the number of candidates that the search tried"

    def check(self) -> None:
        if self.refusal:
            raise NoPValueError(self.refusal)

    def adjust(self, pvalues: Any) -> Any:
        """Apply Bonferroni's bound, which holds whichever candidate won. NaN if none holds."""
        return np.minimum(pvalues * (np.nan if self.refusal else self.n_candidates), 1)


def find_caller(test: Any) -> Caller:
    """Look at the estimators that are now fitting the test. Call it from within ``fit``."""
    n_candidates, inner = 1, test
    try:
        for outer, arguments in _running_fits():
            if isinstance(outer, Pipeline) and outer.steps[-1][1] is inner:
                _check_steps(outer, arguments.get("X"), arguments.get("y"))
            elif vars(outer).get("best_estimator_") is inner:
                n_candidates *= _count_candidates(outer)
            inner = outer
    except SupervisedStepError as error:
        return Caller(refusal=str(error))
    return Caller(n_candidates)


def _running_fits() -> Iterator[tuple[Any, dict[str, Any]]]:
    """Yield each estimator whose ``fit`` is under way, innermost first, with its variables."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_name == "fit" and isinstance(frame.f_locals.get("self"), BaseEstimator):
            yield frame.f_locals["self"], frame.f_locals


def _count_candidates(search: Any) -> int:
    if hasattr(search, "n_candidates_"):  # successive halving: the first round has them all
        return int(search.n_candidates_[0])
    if isinstance(search, GridSearchCV):
        return len(ParameterGrid(search.param_grid))
    if isinstance(search, RandomizedSearchCV):
        return len(ParameterSampler(search.param_distributions, search.n_iter))
    raise SupervisedStepError(
        f"{type(search).__name__} chose this test by the labels, among candidates that cannot be "
        "counted beforehand, so the p-value is invalid. Put the search in a HoldoutTwoSampleTest."
    )


def _check_steps(pipeline: Pipeline, X: Any, y: Any) -> None:
    """Raise unless the steps before the last are label-blind."""
    steps = [step for _, step in pipeline.steps[:-1]]
    check_not_frozen(steps)
    doubtful = [leaf for step in steps for leaf in _leaves(step) if not _is_known_blind(leaf)]
    if doubtful and not _ignores_labels(steps, X, y):
        raise SupervisedStepError(
            f"{' or '.join(map(repr, doubtful))} uses the labels: without them it fails, or gives "
            f"another output. {USE_A_HOLDOUT} (If it is only random, give it a random_state "
            "parameter.)"
        )


def _leaves(step: Any) -> Iterator[Any]:
    """Yield the transformers that a step is composed of."""
    if type(step) is Pipeline:
        members = [member for _, member in step.steps]
    elif type(step) is FeatureUnion:
        members = [member for _, member in step.transformer_list]
    elif type(step) is ColumnTransformer:
        members = [*(member for _, member, _ in step.transformers), step.remainder]
    else:
        members = []
        if not (step is None or isinstance(step, str)):
            yield step
    for member in members:
        yield from _leaves(member)


def _is_known_blind(step: Any) -> bool:
    kind = type(step)  # a subclass may do anything
    if kind in (FittedElsewhere, VarianceThreshold):
        return True
    return kind is not TargetEncoder and kind.__module__.startswith(_BLIND_PACKAGES)


def _ignores_labels(steps: list[Any], X: Any, y: Any) -> bool:
    """Whether copies of the steps give the same output with the labels as without."""

    def output(labels: Any) -> Any:
        values = copy.deepcopy(X)  # a step may work in place
        for step in steps:
            if not (step is None or isinstance(step, str)):
                values = fit_transform(clone_step(step, 0), values, labels)
        return values if issparse(values) else np.asarray(values)

    try:
        blind, seeing = output(None), output(y)
        if blind.shape != seeing.shape:
            return False
        if issparse(blind):
            return bool(abs(blind - seeing).max() <= _ROUNDING * abs(blind).max())
        if blind.dtype.kind != "f":  # as text, so that gaps equal gaps
            return np.array_equal(blind.astype(str), seeing.astype(str))
        rounding = _ROUNDING * np.nan_to_num(np.abs(blind)).max(axis=0)
        return bool(np.isclose(blind, seeing, rtol=0, atol=rounding, equal_nan=True).all())
    except Exception:
        return False
