"""One test for each pair of groups."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from sklearn_skd._data.pooling import count_rows, pool, split_design, take_rows
from sklearn_skd._engine.layout import MAX_SINGLE_UNITS
from sklearn_skd._engine.pvalues import cap_for
from sklearn_skd._engine.seeds import task_seed
from sklearn_skd._estimators.base import KernelTest
from sklearn_skd._estimators.docstrings import fill
from sklearn_skd._estimators.study import Shared
from sklearn_skd._estimators.validation import check_labels, encode
from sklearn_skd._typing import Floats, Seed
from sklearn_skd._workflows import outcomes
from sklearn_skd._workflows.pipelines import fit_test, seeded_clone
from sklearn_skd._workflows.steps import wants_raw
from sklearn_skd._workflows.tasks import run_tasks
from sklearn_skd.kernels._rows import squared_distances

# With fewer columns, computing distances again is quicker than rearranging known ones.
_REUSE_COLUMNS = 500


@fill(parameters=outcomes.BATCH_PARAMETERS, table=outcomes.TABLE)
def compare_groups(
    X: Any,
    y: Any,
    reference: Hashable | None = None,
    *,
    strata: Any = None,
    clusters: Any = None,
    correction: str | None = "fdr_bh",
    estimator: Any = None,
    paired: bool = False,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: int = 0,
) -> dict[str, Any]:
    """Find the groups that differ from a reference, or from each other.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
    y : str or array-like of shape (n_samples,)
        Each row's group, or the name of the column that holds it.
    reference : label, default=None
        The group to compare each other one with. None compares every pair.
    strata, clusters : str or array-like of shape (n_samples,), default=None
        As in :meth:`SupKernelTwoSampleTest.fit`, or a column's name.
    correction : {"fdr_bh", "fdr_by", "holm", None}, default="fdr_bh"
        Benjamini and Hochberg's, Benjamini and Yekutieli's, Holm's, or none.
    {parameters}

    Returns
    -------
    {table}
        A "name" reads "a vs b", and "group_a" and "group_b" hold those labels.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> compare_groups(*load_iris(return_X_y=True), reference=0, random_state=0)["name"]
    ['0 vs 1', '0 vs 2']
    """
    estimator, seed = outcomes.prepare(
        estimator, correction, outcomes.CORRECTIONS, n_jobs, random_state
    )
    X, y, strata, clusters = split_design(X, y, strata, clusters, paired)
    X = pool([X], raw=wants_raw(estimator))
    classes, labels = check_labels(y, count_rows(X))
    groups = classes.tolist()
    pairs = _pairs(groups, reference)
    members = [np.flatnonzero(labels == group) for group in range(len(groups))]
    design = []
    for name, values in (("strata", strata), ("clusters", clusters)):
        distinct, codes = (None, None) if values is None else encode(values, name, len(labels))
        design.append(None if distinct is None else distinct[codes])
    precomputed, cap = get_tags(estimator).input_tags.pairwise, cap_for(len(pairs), correction)

    def tasks() -> Iterator[tuple[Any, ...]]:
        known: dict[int, Floats | None] = {}
        for index, (a, b) in enumerate(pairs):
            rows = np.concatenate([members[a], members[b]])
            part = np.asarray(X)[np.ix_(rows, rows)] if precomputed else take_rows(X, rows)
            if a not in known:
                known = {
                    a: None if precomputed else _own_distances(estimator, take_rows(X, members[a]))
                }
            yield (
                f"{groups[a]} vs {groups[b]}",
                seeded_clone(estimator, task_seed(seed, index)),
                part,
                labels[rows] == b,
                {
                    name: None if values is None else values[rows]
                    for name, values in zip(("strata", "clusters"), design, strict=True)
                },
                Shared(cap, squared=known[a]),
            )

    results = list(run_tasks(_solve, tasks(), len(pairs), n_jobs, verbose, "Pairs"))
    return outcomes.tabulate(results, correction) | {
        "group_a": [groups[a] for a, _ in pairs],
        "group_b": [groups[b] for _, b in pairs],
    }


def _pairs(groups: list[Any], reference: Hashable | None) -> list[tuple[int, int]]:
    if len(groups) < 2:
        raise ValueError("y holds only one class. A comparison needs two or more groups.")
    if reference is None:
        return list(combinations(range(len(groups)), 2))
    if reference not in groups:
        raise ValueError(f"reference={reference!r} is not a group of y, which has {groups[:20]}.")
    first = groups.index(reference)
    return [(first, other) for other in range(len(groups)) if other != first]


def _own_distances(estimator: Any, rows: Any) -> Floats | None:
    """Return a group's squared distances, if its tests can share them."""
    if not isinstance(estimator, KernelTest) or hasattr(rows, "tocsr"):
        return None
    if len(rows) > MAX_SINGLE_UNITS or rows.shape[1] < _REUSE_COLUMNS:
        return None
    values = np.asarray(rows, dtype=float)
    if not np.isfinite(values).all():
        return None
    values = values - np.median(values, axis=0)
    return squared_distances(values, values)


def _solve(name: str, *arguments: Any) -> outcomes.Outcome:
    return outcomes.attempt(name, lambda: fit_test(*arguments))[0]
