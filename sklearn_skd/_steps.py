"""The user's own steps: how they are seeded, and fitted without the labels."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import TargetEncoder
from sklearn.utils import get_tags

USE_A_HOLDOUT = (
    "A step that has seen the labels makes the p-value invalid: put it in a "
    "HoldoutTwoSampleTest, which fits it on one part of the rows and tests the other."
)


class SupervisedStepError(ValueError):
    """A step that must be label-blind asks for the labels, or may have seen them."""


class FittedElsewhere(FrozenEstimator):
    """Freeze a fitted step, and declare that it saw none of the rows under test.

    A step that was fitted on the labels, or on one of the samples, gives false alarms, and
    nothing in a ``FrozenEstimator`` tells what it was fitted on. So the tests refuse one,
    and take this in its place.

    Parameters
    ----------
    estimator : estimator
        Fitted, with or without labels, on other rows than those that will be tested.

    Examples
    --------
    >>> from sklearn.decomposition import PCA
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn_skd import EnergyTwoSampleTest, two_sample_test
    >>> archive, before, after = np.random.default_rng(0).normal(size=(3, 50, 5))
    >>> test = make_pipeline(FittedElsewhere(PCA(2).fit(archive)), EnergyTwoSampleTest())
    >>> two_sample_test(before, after + 3, estimator=test, random_state=0).pvalue
    0.0001
    """


def parts(value: Any) -> Iterator[Any]:
    """Yield an estimator and all that its parameters hold, but not what is inside a frozen one."""
    yield value
    if isinstance(value, dict):
        inner = value.values()
    elif isinstance(value, list | tuple):
        inner = value  # type: ignore[assignment]
    elif hasattr(value, "get_params") and not isinstance(value, type | FrozenEstimator):
        inner = value.get_params(deep=False).values()
    else:
        return
    for item in inner:
        yield from parts(item)


def check_not_frozen(estimator: Any) -> None:
    """Refuse a step that was fitted beforehand, unless it is declared to be on other rows."""
    for part in parts(estimator):
        if isinstance(part, FrozenEstimator) and not isinstance(part, FittedElsewhere):
            raise SupervisedStepError(
                f"{part!r} was fitted beforehand. If it saw the labels, or just one of the "
                "samples, the p-value is invalid: pass the step unfrozen, in a "
                "HoldoutTwoSampleTest if it needs the labels. If it saw none of these rows, say "
                "so with sklearn_skd.FittedElsewhere in place of FrozenEstimator."
            )


def seed_unseeded(estimator: Any, seed: int) -> Any:
    """Give a seed to each part that would otherwise draw from NumPy's global state."""
    seed %= 2**32
    for part in parts(estimator):
        if isinstance(part, type | FrozenEstimator):
            continue
        if isinstance(part, TargetEncoder) and part.random_state == "deprecated":
            # It shuffles the folds that it makes itself, and takes a seed only in a splitter.
            if isinstance(part.cv, int) and part.shuffle == "deprecated":
                part.cv = StratifiedKFold(part.cv, shuffle=True, random_state=seed)
            elif isinstance(part.cv, int) and part.shuffle:
                part.random_state = seed
        elif getattr(part, "random_state", seed) is None:
            if hasattr(part, "set_params") and "random_state" in part.get_params(deep=False):
                part.set_params(random_state=seed)
            else:  # a splitter
                part.random_state = seed
    return estimator


def clone_step(transformer: Any, seed: int) -> Any:
    """Return a seeded copy to fit. A frozen step stays as it is."""
    return seed_unseeded(clone(transformer), seed)


def fit_transform(transformer: Any, X: Any, y: Any) -> Any:
    if hasattr(transformer, "fit_transform"):
        return transformer.fit_transform(X, y)
    return transformer.fit(X, y).transform(X)


def fit_blind(transformer: Any, X: Any) -> Any:
    """Fit and transform without labels. If it needs some, say what to use instead."""
    check_not_frozen(transformer)
    try:
        return fit_transform(transformer, X, None)
    except (TypeError, ValueError, AttributeError, IndexError) as error:
        if not _needs_labels(transformer, X):
            raise
        raise SupervisedStepError(f"{transformer!r} needs the labels. {USE_A_HOLDOUT}") from error


def _needs_labels(transformer: Any, X: Any) -> bool:
    """Whether it was for want of labels that a step failed, and not for a fault in X."""
    if hasattr(transformer, "__sklearn_tags__") and get_tags(transformer).target_tags.required:
        return True
    # Tags do not tell: SelectKBest, for one, declares its labels optional. So try with some.
    try:
        n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
        fit_transform(clone_step(transformer, 0), X, np.arange(n_rows) % 2)
    except Exception:
        return False
    return True
