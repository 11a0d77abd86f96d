"""One test for each pair of groups."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from sklearn_skd._core.pvalues import adjust, cap_for
from sklearn_skd._data.design import slice_design, split_design
from sklearn_skd._data.frames import count_rows, take_rows
from sklearn_skd._data.labels import group_name, read_groups
from sklearn_skd._data.pooling import pool
from sklearn_skd._estimators.base import KernelTest
from sklearn_skd._estimators.docstrings import fill
from sklearn_skd._parameters import check_positive, check_share
from sklearn_skd._seeds import task_seed
from sklearn_skd._typing import Seed
from sklearn_skd._workflows import outcomes
from sklearn_skd._workflows.pipelines import final_step, fit_test, seeded_clone
from sklearn_skd._workflows.steps import prepare_rows
from sklearn_skd._workflows.tasks import run_tasks


@fill(parameters=outcomes.BATCH_PARAMETERS, table=outcomes.TABLE)
def compare_groups(
    X: Any,
    y: Any,
    reference: Hashable | None = None,
    *,
    strata: Any = None,
    clusters: Any = None,
    covariates: Any = None,
    serial: bool = False,
    correction: str | None = "fdr_bh",
    margin: float | None = None,
    confidence_level: float = 0.95,
    estimator: Any = None,
    paired: bool = False,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: int = 0,
) -> dict[str, Any]:
    """Find the groups that differ from a reference, or from each other.

    Parameters
    ----------
    X : array-like, sparse matrix, data frame or AnnData of shape (n_samples, n_features)
    y : str or array-like of shape (n_samples,)
        Each row's group, or the name of the column that holds it.
    reference : label, default=None
        The group to compare each other one with. None compares every pair, in the order of
        the categories, or else in sorted order. A day may be given as text, "2020-01-31".
    strata, clusters, covariates : str, list of str or array-like, default=None
        As in :meth:`SupKernelTwoSampleTest.fit`, or columns' names.
    serial : bool, default=False
        Whether each group's rows are in time order, so that neighbours may be alike.
    correction : {"fdr_bh", "fdr_by", "holm", None}, default="fdr_bh"
        Benjamini and Hochberg's, Benjamini and Yekutieli's, Holm's, or none.
    margin : float, default=None
        The largest distance that does not matter. Each pair is then tested against it.
    confidence_level : float, default=0.95
        Of each pair's own interval. The intervals are not corrected for their number.
    {parameters}

    Returns
    -------
    {table}
        A "name" reads "a vs b", and "group_a" and "group_b" hold those labels.
        "distance_low" and "distance_high" bound the distance. With a ``margin``, a small
        "pvalue_equivalence" shows that the distance is below it, and a small "pvalue_relevance"
        that it is above; each has its "..._adjusted". All these are NaN for a pair with fewer
        than 4 rows or clusters in a group.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> compare_groups(*load_iris(return_X_y=True), reference=0, random_state=0)["name"]
    ['0 vs 1', '0 vs 2']
    >>> table = compare_groups(*load_iris(return_X_y=True), margin=0.3, random_state=0)
    >>> table["pvalue_relevance_adjusted"] < 0.05
    array([ True,  True,  True])
    """
    estimator, seed = outcomes.prepare(
        estimator, correction, outcomes.CORRECTIONS, n_jobs, random_state
    )
    check_share("confidence_level", confidence_level)
    if margin is not None:
        margin = check_positive("margin", margin)
        if not isinstance(final_step(estimator), KernelTest):
            raise ValueError(
                f"{type(final_step(estimator)).__name__} has no interval for a distance, so it "
                "takes no margin. Use the supremum, median or energy test."
            )
    X, y, design = split_design(
        X, y, strata=strata, clusters=clusters, covariates=covariates, serial=serial, paired=paired
    )
    groups, labels = read_groups(y, count_rows(X), reference, numbered=True)
    X, _ = prepare_rows(estimator, pool([X]), once=True)
    pairs = (
        list(combinations(range(len(groups)), 2))
        if reference is None
        else [(0, other) for other in range(1, len(groups))]
    )
    members = [np.flatnonzero(labels == group) for group in range(len(groups))]
    precomputed, cap = get_tags(estimator).input_tags.pairwise, cap_for(len(pairs), correction)

    def tasks() -> Iterator[tuple[Any, ...]]:
        for index, (a, b) in enumerate(pairs):
            rows = np.concatenate([members[a], members[b]])
            part = np.asarray(X)[np.ix_(rows, rows)] if precomputed else take_rows(X, rows)
            yield (
                f"{group_name(groups[a])} vs {group_name(groups[b])}",
                seeded_clone(estimator, task_seed(seed, index), cap),
                part,
                labels[rows] == b,
                slice_design(design, rows),
            )

    solve = partial(_solve, confidence_level, margin)
    results, sizes = zip(
        *run_tasks(solve, tasks(), len(pairs), n_jobs, verbose, "Pairs"), strict=True
    )
    low, high, equivalence, relevance = np.transpose(sizes)
    table = outcomes.tabulate(results, correction) | {
        "group_a": [groups[a] for a, _ in pairs],
        "group_b": [groups[b] for _, b in pairs],
        "distance_low": low,
        "distance_high": high,
    }
    if margin is not None:
        for name, pvalues in (("pvalue_equivalence", equivalence), ("pvalue_relevance", relevance)):
            table |= {name: pvalues, f"{name}_adjusted": adjust(pvalues, correction)}
    return table


def _solve(
    confidence_level: float, margin: float | None, name: str, *arguments: Any
) -> tuple[outcomes.Outcome, list[float]]:
    """Return a pair's outcome, with its two bounds and its two p-values for the margin."""
    outcome, test = outcomes.attempt(name, lambda: fit_test(*arguments))
    numbers = [np.nan] * 4
    if isinstance(test, KernelTest) and test.result_.effects.uncertainty is not None:
        numbers[:2] = test.confidence_interval(confidence_level)
        if margin is not None:
            numbers[2:] = test.equivalence_test(margin).pvalue, test.relevance_test(margin).pvalue
    return outcome, numbers
