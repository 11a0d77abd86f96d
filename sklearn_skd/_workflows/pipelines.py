"""Fitting a test, or a pipeline that ends in one, so that the p-value stays valid."""

from __future__ import annotations

import copy
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline

from sklearn_skd._core.pvalues import Budget
from sklearn_skd._estimators.classifier import TwoSampleClassifier, declared
from sklearn_skd._estimators.independence import SupKernelIndependenceTest
from sklearn_skd._estimators.supremum import SupKernelTwoSampleTest
from sklearn_skd._seeds import draw_seed
from sklearn_skd._steps import fit_blind, seed_unseeded
from sklearn_skd._typing import Seed


def final_step(estimator: Any) -> Any:
    while isinstance(estimator, Pipeline):
        estimator = estimator[-1]
    return estimator


def check_test(estimator: Any, *, of_groups: bool = True) -> Any:
    """Return the estimator, or the default for None, if it ends in a test (of groups)."""
    if estimator is None:
        return SupKernelTwoSampleTest()
    if of_groups and isinstance(final_step(estimator), SupKernelIndependenceTest):
        raise ValueError(
            "SupKernelIndependenceTest compares no groups. Use it in independence_test or "
            "compare_factors, or pass a SupKernelTwoSampleTest here."
        )
    if not isinstance(final_step(estimator), TwoSampleClassifier):
        raise ValueError(
            f"estimator must be a two-sample test, or a Pipeline that ends in one; got "
            f"{estimator!r}. For a classifier, use HoldoutTwoSampleTest; for a search, "
            "GridSearchTwoSampleTest."
        )
    return estimator


def root_seed(estimator: Any, random_state: Seed) -> int:
    """Return a workflow's seed: its own, or else that of its test."""
    if random_state is None:
        random_state = copy.deepcopy(getattr(final_step(estimator), "random_state", None))
    return draw_seed(random_state)


def seeded_clone(estimator: Any, seed: int, cap: int | None = None) -> Any:
    """Return a copy with this seed, whose "auto" permutations stop at ``cap``."""
    estimator = clone(estimator)
    test = final_step(estimator)
    test.random_state = seed
    if cap is not None:
        # A search draws what its candidates do.
        test = test if hasattr(test, "n_permutations") else final_step(test.estimator)
        if getattr(test, "n_permutations", None) == "auto":
            test.n_permutations = Budget(cap, sequential=True)
    return seed_unseeded(estimator, seed) if isinstance(estimator, Pipeline) else estimator


def fit_transformers(estimator: Any, X: Any) -> Any:
    """Fit, in place and without labels, the steps before the test. Return their output."""
    while isinstance(estimator, Pipeline):
        for _, step in estimator.steps[:-1]:
            if step not in (None, "passthrough"):
                X = fit_blind(step, X)
        estimator = estimator[-1]
    return X


def fit_test(test: Any, X: Any, y: Any, design: dict[str, Any]) -> Any:
    """Fit a test, or a pipeline that ends in one, in place. Return the test.

    The design holds keywords of ``fit``: strata, clusters, covariates and serial.
    """
    X, test = fit_transformers(test, X), final_step(test)
    return test.fit(X, y, **declared(**design))
