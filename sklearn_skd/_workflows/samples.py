"""The one-call interface."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sklearn_skd._data.frames import take_column
from sklearn_skd._data.pooling import count_rows, pair_up, pool
from sklearn_skd._estimators.study import Shared
from sklearn_skd._parameters import check_option
from sklearn_skd._typing import Seed
from sklearn_skd._workflows.pipelines import (
    check_test,
    fit_test,
    root_seed,
    seeded_clone,
)
from sklearn_skd._workflows.result import TwoSampleResult
from sklearn_skd._workflows.steps import wants_raw


def two_sample_test(
    *samples: Any,
    estimator: Any = None,
    paired: bool = False,
    strata: Any = None,
    clusters: Any = None,
    random_state: Seed = None,
) -> TwoSampleResult:
    """Test whether two or more samples come from the same distribution.

    Parameters
    ----------
    *samples : array-like, sparse matrix, series or data frame
        One row for each observation. A 1-D sample is one feature. Frames are matched by
        their columns' names; categories are one-hot encoded, and gaps imputed and marked.
    estimator : test or Pipeline, default=None
        None is ``SupKernelTwoSampleTest()``. A pipeline's transformers are fitted on the
        pooled rows, without the labels.
    paired : bool, default=False
        Whether the i-th rows of all samples belong together.
    strata : str or list of array-like, default=None
        A column's name, or one array for each sample. Labels move only within a stratum.
    clusters : str or list of array-like, default=None
        Likewise. Rows of one cluster count as one unit.
    random_state : int, Generator or RandomState, default=None
        None leaves the seed to the estimator.

    Returns
    -------
    result : TwoSampleResult

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> before, after = rng.normal(size=(80, 5)), rng.normal(0.5, size=(60, 5))
    >>> two_sample_test(before, after, random_state=0).pvalue
    0.0001
    """
    if len(samples) < 2:
        raise ValueError(
            f"two_sample_test needs at least two samples (groups); got {len(samples)}."
        )
    check_option("paired", paired, (True, False))
    estimator = check_test(estimator)
    sizes = list(map(count_rows, samples))
    if 0 in sizes:
        raise ValueError(
            f"Sample {sizes.index(0) + 1} is empty. Each group needs at least one row."
        )
    samples, strata = _per_row(samples, sizes, strata, "strata")
    samples, clusters = _per_row(samples, sizes, clusters, "clusters")
    y = np.repeat(np.arange(len(sizes)), sizes)
    if paired:
        strata, clusters = pair_up(y, strata, clusters)
    X = pool(samples, raw=wants_raw(estimator))
    estimator = seeded_clone(estimator, root_seed(estimator, random_state))
    test = fit_test(estimator, X, y, {"strata": strata, "clusters": clusters}, Shared())
    distance = getattr(test, "distance_", math.nan)
    return TwoSampleResult(test.pvalue_, test.statistic_, distance, estimator)


def _per_row(samples: Sequence[Any], sizes: list[int], value: Any, role: str) -> tuple[Any, Any]:
    """Return the samples without a design column, and its pooled values."""
    if value is None:
        return samples, None
    if isinstance(value, str):
        samples, value = zip(*(take_column(sample, value, role) for sample in samples), strict=True)
    if not np.iterable(value) or [np.shape(part) for part in value] != [(n,) for n in sizes]:
        raise ValueError(
            f"{role} must be a column's name, or one array for each sample, of lengths {sizes}."
        )
    return samples, np.concatenate(list(map(np.asarray, value)))
