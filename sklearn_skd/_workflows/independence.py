"""The one-call test against an outcome that is not a group."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from sklearn.utils import get_tags

from sklearn_skd._data.design import DesignKeywords, split_design
from sklearn_skd._data.encoder import TableEncoder, describe_skipped
from sklearn_skd._data.frames import count_rows
from sklearn_skd._data.outcome import read_outcome
from sklearn_skd._data.pooling import pool
from sklearn_skd._estimators.base import KernelTest
from sklearn_skd._estimators.independence import SupKernelIndependenceTest
from sklearn_skd._typing import Floats, Seed
from sklearn_skd._version import __version__
from sklearn_skd._workflows.pipelines import final_step, fit_transformers, root_seed, seeded_clone
from sklearn_skd._workflows.steps import prepare_rows

_ALPHA = 0.05  # the printed verdict's level


@dataclass(frozen=True, repr=False)
class IndependenceResult:
    """What :func:`independence_test` returns. Print it for a summary.

    Attributes
    ----------
    pvalue : float
    statistic : float
    estimator : estimator
        The fitted test or pipeline.
    encoder : TableEncoder or None
        What turned the table into numbers.
    """

    pvalue: float
    statistic: float
    estimator: Any
    encoder: TableEncoder | None = None

    @property
    def distance(self) -> float:
        """The effect size, as :class:`SupKernelIndependenceTest` defines it."""
        return float(final_step(self.estimator).distance_)

    @property
    def approximate(self) -> bool:
        """Whether the p-value is approximate, and not exact under the declared design."""
        return bool(final_step(self.estimator).result_.comparison.approximate)

    @property
    def skipped(self) -> dict[Hashable, str]:
        """The reason for each column that was left out."""
        encoder = self.encoder or getattr(final_step(self.estimator), "encoder_", None)
        return dict(getattr(encoder, "skipped_", {}))

    def to_dict(self) -> dict[str, Any]:
        """Return the summary as values that JSON can hold.

        Returns
        -------
        summary : dict
            A number that is NaN becomes None.
        """
        test = final_step(self.estimator)
        result = test.result_
        numbers = {"pvalue": self.pvalue, "statistic": self.statistic, "distance": self.distance}
        return {
            "test": type(test).__name__,
            "n_samples": int(result.comparison.group_sizes.sum()),
            "n_samples_used": test.n_samples_used_,
            "design": result.comparison.design,
            **{name: value if math.isfinite(value) else None for name, value in numbers.items()},
            "pvalue_at_floor": result.null.at_floor,
            "approximate": self.approximate,
            "method": result.method,
            "n_permutations": test.n_permutations_,
            "approximation": result.approximation,
            "best_kernel": result.best_kernel.name,
            "looks_at": result.best_kernel.description,
            "outcome_kernel": result.outcome_kernel,
            "skipped": {str(name): reason for name, reason in self.skipped.items()},
            "seed": test.seed_,
            "version": __version__,
        }

    def __repr__(self) -> str:
        facts = self.to_dict()
        rows = f"{facts['n_samples']:,}"
        if facts["n_samples_used"] < facts["n_samples"]:
            rows += f" ({facts['n_samples_used']:,} compared)"
        basis = f"{'approximate' if self.approximate else 'exact'}, "
        basis += f"from {facts['n_permutations']:,} draws"
        if facts["approximation"]:
            basis += f", by {facts['approximation']}"
        if facts["pvalue_at_floor"] and self.pvalue < 1:
            basis += "; at its floor: it cannot be lower"
        lines = {
            "rows": rows,
            "design": facts["design"],
            "p-value": f"{self.pvalue:.3g} ({basis})",
            "distance": f"{self.distance:.3g}",
        }
        if self.pvalue <= _ALPHA:
            lines |= {"in X": facts["looks_at"], "in y": facts["outcome_kernel"]}
        if self.skipped:
            lines["left out"] = describe_skipped(self.skipped)
        if not math.isnan(self.pvalue):
            answer = "a dependence was" if self.pvalue <= _ALPHA else "no dependence was"
            lines = {"verdict": f"{answer} found, at the {_ALPHA:.0%} level"} | lines
        return "\n".join([facts["test"], *(f"  {k:<12} {v}" for k, v in lines.items())])


def independence_test(
    X: Any,
    y: Any,
    *,
    estimator: Any = None,
    strata: Any = None,
    clusters: Any = None,
    covariates: Any = None,
    serial: bool = False,
    random_state: Seed = None,
) -> IndependenceResult:
    """Test whether the rows depend on a dose, an age or any other outcome.

    Parameters
    ----------
    X : array-like, sparse matrix, series, data frame or AnnData
        One row for each observation. A 1-D array is one feature.
    y : str, list of str, array-like or data frame
        Columns' names, or a value or a row of values for each row: numbers, dates or
        ordered categories. Other categories become indicators.
    estimator : test or Pipeline, default=None
        None is ``SupKernelIndependenceTest()``. The energy and median tests lend their
        metric or kernel, and look for a trend in y.
    strata, clusters, covariates : str, list of str or array-like, default=None
        Columns' names, or the values, as in :meth:`SupKernelIndependenceTest.fit`.
    serial : bool, default=False
        Whether the rows are in time order, so that neighbours may be alike.
    random_state : int, Generator or RandomState, default=None
        None leaves the seed to the estimator.

    Returns
    -------
    result : IndependenceResult

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> dose = rng.uniform(0, 2, 80)
    >>> X = rng.normal(size=(80, 5)) + dose[:, None]
    >>> independence_test(X, dose, random_state=0).pvalue
    0.0001
    """
    estimator = SupKernelIndependenceTest() if estimator is None else estimator
    if not isinstance(final_step(estimator), KernelTest):
        raise ValueError(
            "estimator must be a SupKernelIndependenceTest, an energy or a median test, or a "
            f"Pipeline that ends in one; got {estimator!r}."
        )
    X, y, design = split_design(
        X, y, strata=strata, clusters=clusters, covariates=covariates, serial=serial
    )
    outcome = read_outcome(y, count_rows(X))
    X, encoder = prepare_rows(estimator, pool([X]), once=True)
    estimator = seeded_clone(estimator, root_seed(estimator, random_state))
    test = fit_outcome(final_step(estimator), fit_transformers(estimator, X), outcome, design)
    return IndependenceResult(test.pvalue_, test.statistic_, estimator, encoder)


def fit_outcome(test: KernelTest, X: Any, outcome: Floats, design: DesignKeywords) -> KernelTest:
    """Fit any kernel test against an outcome, in place."""
    if isinstance(test, SupKernelIndependenceTest):
        return test.fit(X, outcome, **design)
    planner = SupKernelIndependenceTest(
        "precomputed" if get_tags(test).input_tags.pairwise else "auto",
        method=test.method,
        approximation=test.approximation,
        random_state=test.random_state,
    )
    return test.fit_plan(X, planner.plan(X, outcome, **design))
