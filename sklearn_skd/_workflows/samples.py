"""The one-call interface."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sklearn_skd._data.design import split_samples
from sklearn_skd._data.labels import group_name
from sklearn_skd._data.pooling import pool
from sklearn_skd._typing import Seed
from sklearn_skd._workflows.pipelines import check_test, fit_test, root_seed, seeded_clone
from sklearn_skd._workflows.result import TwoSampleResult
from sklearn_skd._workflows.steps import prepare_rows


def two_sample_test(
    *samples: Any,
    estimator: Any = None,
    paired: bool = False,
    strata: Any = None,
    clusters: Any = None,
    covariates: Any = None,
    serial: bool = False,
    names: Sequence[Any] | None = None,
    random_state: Seed = None,
) -> TwoSampleResult:
    """Test whether two or more samples come from the same distribution.

    Parameters
    ----------
    *samples : array-like, sparse matrix, series, data frame or AnnData
        One row for each observation. A 1-D sample is one feature. Frames are matched by
        their columns' names, and read by a :class:`TableEncoder`.
    estimator : test or Pipeline, default=None
        None is ``SupKernelTwoSampleTest()``. A pipeline's transformers are fitted on the
        pooled rows, without the labels.
    paired : bool, default=False
        Whether the i-th rows of all samples belong together.
    strata : str, list of str or list of array-like, default=None
        Columns' names, or one array for each sample. Labels move only within a stratum.
    clusters : str, list of str or list of array-like, default=None
        Likewise. Rows of one cluster count as one unit.
    covariates : str, list of str or list of array-like, default=None
        Likewise. The question is then whether rows with equal covariates differ.
    serial : bool, default=False
        Whether each sample's rows are in time order, so that neighbours may be alike.
    names : sequence, default=None
        What to call the samples in the result and its plots.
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
    estimator, names = check_test(estimator), _check_names(names, len(samples))
    parts, y, design = split_samples(
        samples,
        strata=strata,
        clusters=clusters,
        covariates=covariates,
        serial=serial,
        paired=paired,
    )
    pooled = pool(parts)
    X, encoder = prepare_rows(estimator, pooled)
    estimator = seeded_clone(estimator, root_seed(estimator, random_state))
    test = fit_test(estimator, X, y, design)
    return TwoSampleResult(test.pvalue_, test.statistic_, estimator, names, encoder, pooled)


def _check_names(names: Any, n_samples: int) -> tuple[str, ...] | None:
    if names is None:
        return None
    texts = (
        tuple(map(group_name, names)) if np.iterable(names) and not isinstance(names, str) else ()
    )
    if len(set(texts)) != n_samples or len(texts) != n_samples:
        raise ValueError(
            f"names must hold a different name for each of the {n_samples} samples; got {names!r}."
        )
    return texts
