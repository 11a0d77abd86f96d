"""One test for each column, or set of columns."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from scipy.sparse import issparse
from sklearn.utils import check_array
from tqdm import tqdm

from sklearn_skd._data.frames import Table, as_frame, encode_frames
from sklearn_skd._data.pooling import pool, split_design
from sklearn_skd._engine.pvalues import DEFAULT_CAP, Null, best_standing, cap_for
from sklearn_skd._estimators.base import KernelTest
from sklearn_skd._estimators.docstrings import fill
from sklearn_skd._estimators.study import Labelled, Shared, Study
from sklearn_skd._estimators.validation import MAGNITUDE_LIMIT, check_labels
from sklearn_skd._typing import Floats, Ints, Matrix, Seed
from sklearn_skd._workflows import outcomes
from sklearn_skd._workflows.pipelines import final_step, fit_test, seeded_clone
from sklearn_skd._workflows.tasks import run_tasks
from sklearn_skd.kernels._rows import as_matrix

_MAX_CHUNK = 25

#: One test's columns, and their names.
Block = tuple[Matrix, list[Hashable]]


@fill(parameters=outcomes.BATCH_PARAMETERS, table=outcomes.TABLE)
def compare_features(
    X: Any,
    y: Any,
    feature_sets: Mapping[Hashable, Sequence[Any]] | None = None,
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
    """Find the columns whose distribution differs between the groups.

    All the tests see one set of permutations.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
    y : str or array-like of shape (n_samples,)
        Each row's group, or the name of the column that holds it.
    feature_sets : mapping, default=None
        Names to lists of columns (a frame's names, an array's positions), each tested
        jointly. None tests every column alone.
    strata, clusters : str or array-like of shape (n_samples,), default=None
        As in :meth:`SupKernelTwoSampleTest.fit`, or a column's name.
    correction : {"fdr_bh", "fdr_by", "holm", "max_t", None}, default="fdr_bh"
        "max_t" bounds the chance of any false alarm, and gains from correlated columns.
        It cannot stop early, so "auto" permutations mean 9,999 for every test.
    {parameters}

    Returns
    -------
    {table}
        "mean_difference" is the second group's mean less the first's, in sorted order of
        the labels, for a single numeric column and two groups. Otherwise it is NaN.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(60, 20))
    >>> X[30:, 7] += 2
    >>> table = compare_features(X, np.repeat([0, 1], 30), random_state=0)
    >>> np.flatnonzero(table["pvalue_adjusted"] < 0.01)
    array([7])
    """
    corrections = (*outcomes.CORRECTIONS, "max_t")
    estimator, seed = outcomes.prepare(estimator, correction, corrections, n_jobs, random_state)
    X, y, strata, clusters = split_design(X, y, strata, clusters, paired)
    table = _read(X)
    rows = Labelled.of(*check_labels(y, table.values.shape[0]), strata, clusters)
    sets = _resolve(feature_sets, table)
    estimator = seeded_clone(estimator, seed)
    test, shared = final_step(estimator), Shared(cap_for(len(sets), correction))
    if isinstance(test, KernelTest):
        shared = replace(shared, study=_plan(table.values, rows, test, seed))
    if correction == "max_t":
        if shared.study is None:
            raise ValueError("correction='max_t' needs the supremum, median or energy test.")
        if test.n_permutations == "auto":
            test.n_permutations = DEFAULT_CAP

    values = table.values.tocsc() if issparse(table.values) else table.values
    names = list(sets)

    def block(columns: list[Hashable]) -> Block:
        places = [place for column in columns for place in table.spans[column]]
        return values[:, places], [table.names[place] for place in places]

    size = min(_MAX_CHUNK, math.ceil(len(names) / (8 * effective_n_jobs(n_jobs))))
    tasks = (
        (
            {name: block(sets[name]) for name in names[start : start + size]},
            estimator,
            rows,
            shared,
            correction == "max_t",
        )
        for start in range(0, len(names), size)
    )
    results: list[outcomes.Outcome] = []

    def nulls() -> Iterator[Null]:
        with tqdm(total=len(names), desc="Features", disable=not verbose) as bar:
            for chunk in run_tasks(_solve, tasks, math.ceil(len(names) / size), n_jobs, 0, ""):
                bar.update(len(chunk))
                results.extend(outcome for outcome, _ in chunk)
                yield from (null for _, null in chunk if null is not None)

    combined, standings = best_standing(nulls())
    result = outcomes.tabulate(results, None if correction == "max_t" else correction)
    if len(standings):
        ran = [error is None for error in result["error"]]
        result["pvalue_adjusted"][ran] = combined.tail(standings)
    differences = _mean_differences(table, rows.labels)
    single = [columns[0] if len(columns) == 1 else None for columns in sets.values()]
    result["mean_difference"] = np.array([differences.get(name, np.nan) for name in single])
    return result


def _read(X: Any) -> Table:
    frame = as_frame(X)
    if frame is not None:
        return encode_frames([frame])
    values = check_array(pool([X]), accept_sparse="csr", dtype=np.float64, ensure_all_finite=False)
    columns = list(range(values.shape[1]))
    return Table(as_matrix(values), columns, {j: [j] for j in columns}, {}, set())


def _resolve(feature_sets: Any, table: Table) -> dict[Hashable, list[Hashable]]:
    """Return each test's columns, by the names that the table knows."""
    columns = list(table.spans)
    if feature_sets is None:
        return {name: [name] for name in columns}
    if not isinstance(feature_sets, Mapping) or not feature_sets:
        raise ValueError("feature_sets must be a dict from names to lists of columns, or None.")

    def find(name: Hashable, column: Any) -> Hashable:
        if not isinstance(column, bool | np.bool_):
            if column in table.spans:
                return column
            if isinstance(column, int | np.integer) and -len(columns) <= column < len(columns):
                return columns[column]
        raise ValueError(f"The set {name!r} lists the column {column!r}, which X does not have.")

    return {
        name: [find(name, c) for c in ([members] if np.isscalar(members) else members)]
        for name, members in feature_sets.items()
    }


def _plan(values: Matrix, rows: Labelled, test: KernelTest, seed: int) -> Study:
    # A column with values that no test accepts must fail alone.
    usable = abs(values).sum(axis=0) <= MAGNITUDE_LIMIT
    if not usable.all():
        values = values[:, usable] if usable.any() else np.zeros((values.shape[0], 1))
    return Study.plan(values, rows, test.approximation, test.method, seed)


def _solve(
    blocks: dict[Hashable, Block], estimator: Any, rows: Labelled, shared: Shared, keep: bool
) -> list[tuple[outcomes.Outcome, Null | None]]:
    def fit(X: Matrix, names: list[Hashable]) -> Any:
        X = X.toarray() if issparse(X) and X.shape[1] == 1 else X
        test = seeded_clone(estimator, final_step(estimator).random_state)
        own = replace(shared, names=names if test is final_step(test) else None)
        return fit_test(
            test, X, rows.labels, {"strata": rows.strata, "clusters": rows.clusters}, own
        )

    results = []
    for name, block in blocks.items():
        outcome, test = outcomes.attempt(name, partial(fit, *block))
        results.append((outcome, test._null if keep and test else None))
    return results


def _mean_differences(table: Table, labels: Ints) -> dict[Hashable | None, float]:
    if labels.max() > 1:
        return {}
    second = labels == 1
    with np.errstate(invalid="ignore"):
        means: Floats = np.where(second, 1 / second.sum(), -1 / (~second).sum()) @ table.values
    differences = {k: means[v[0]] for k, v in table.spans.items() if k not in table.categorical}
    for name, present in table.present.items():
        column = table.values[:, table.spans[name][0]]
        parts = column[present & second], column[present & ~second]
        differences[name] = parts[0].mean() - parts[1].mean() if all(map(len, parts)) else np.nan
    return differences
