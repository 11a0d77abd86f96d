"""One problem of a batch, and the table of them all."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sklearn_skd._core.pvalues import adjust
from sklearn_skd._parameters import check_n_jobs, check_option
from sklearn_skd._steps import SupervisedStepError
from sklearn_skd._typing import Seed
from sklearn_skd._workflows.pipelines import check_test, final_step, root_seed

CORRECTIONS = ("fdr_bh", "fdr_by", "holm", None)

BATCH_PARAMETERS = """\
estimator : test or Pipeline, default=None
    None is ``SupKernelTwoSampleTest()``. With "auto" permutations, each test stops early,
    under a cap of 50 times the number of tests (9,999 at least).
paired : bool, default=False
    Whether the i-th rows of all groups belong together.
n_jobs : int, default=None
    The joblib workers that share the tests. The results do not depend on it.
random_state : int, Generator or RandomState, default=None
    None leaves the seed to the estimator.
verbose : int, default=0
    Above 0, show a progress bar."""

TABLE = """\
table : dict of sequences
    One row per test, ready for a data frame: "name", "sizes", "statistic", "distance",
    "pvalue", "pvalue_adjusted", "n_permutations", "looks_at" and "error". A test that
    fails has NaN and its message there, and is left out of the correction."""


@dataclass(frozen=True)
class Outcome:
    """What a worker sends back."""

    name: Hashable
    sizes: tuple[int, ...] = ()
    statistic: float = math.nan
    distance: float = math.nan
    pvalue: float = math.nan
    n_permutations: int = 0
    looks_at: str | None = None
    error: str | None = None


def attempt(name: Hashable, fit: Callable[[], Any]) -> tuple[Outcome, Any]:
    """Run one fit. Return its outcome and the fitted test, or its error and None."""
    try:
        test = fit()
    except SupervisedStepError:
        raise
    except Exception as error:
        return Outcome(name, error=f"{type(error).__name__}: {error}"), None
    kernel = getattr(test, "best_kernel_", None)
    return Outcome(
        name,
        tuple(test.group_sizes_.tolist()),
        test.statistic_,
        getattr(test, "distance_", math.nan),
        test.pvalue_,
        test.n_permutations_,
        kernel and kernel.description,
    ), test


def prepare(
    estimator: Any,
    correction: str | None,
    corrections: tuple[str | None, ...],
    n_jobs: int | None,
    random_state: Seed,
) -> tuple[Any, int]:
    """Check what concerns the whole batch. Return the estimator and the seed."""
    check_option("correction", correction, corrections)
    check_n_jobs(n_jobs)
    estimator = check_test(estimator)
    final_step(estimator).check_params()
    return estimator, root_seed(estimator, random_state)


def tabulate(outcomes: Sequence[Outcome], correction: str | None) -> dict[str, Any]:
    def column(name: str) -> list[Any]:
        return [getattr(outcome, name) for outcome in outcomes]

    table: dict[str, Any] = {"name": column("name"), "sizes": column("sizes")}
    table |= {name: np.array(column(name), float) for name in ("statistic", "distance", "pvalue")}
    return table | {
        "pvalue_adjusted": adjust(table["pvalue"], correction),
        "n_permutations": np.array(column("n_permutations"), int),
        "looks_at": column("looks_at"),
        "error": column("error"),
    }
