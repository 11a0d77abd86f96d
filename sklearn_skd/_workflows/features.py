"""One test for each column, or set of columns."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from scipy.sparse import issparse
from sklearn.utils import check_array
from tqdm import tqdm

from sklearn_skd._arrays import as_matrix
from sklearn_skd._core.pvalues import Budget, Null, best_standing, cap_for
from sklearn_skd._data.design import DesignKeywords, split_design
from sklearn_skd._data.encoder import TableEncoder, fit_quietly, warn_of_skipped
from sklearn_skd._data.frames import as_frame, as_named_matrix, count_rows, holds_text, select
from sklearn_skd._data.labels import read_groups, read_study
from sklearn_skd._data.pooling import pool
from sklearn_skd._data.rows import MAGNITUDE_LIMIT, complete_rows
from sklearn_skd._data.study import Study
from sklearn_skd._design.plan import Plan, make_plan
from sklearn_skd._estimators.base import KernelTest
from sklearn_skd._estimators.docstrings import fill
from sklearn_skd._typing import Floats, Ints, Matrix, Seed
from sklearn_skd._workflows import outcomes
from sklearn_skd._workflows.pipelines import final_step, fit_test, fit_transformers, seeded_clone
from sklearn_skd._workflows.steps import rows_for, wants_raw
from sklearn_skd._workflows.tasks import run_tasks

_MAX_CHUNK = 25

#: One test's columns and their names, or else the reason why it has none.
Block = tuple[Any, list[Hashable]] | str


@dataclass(frozen=True)
class Table:
    """All the columns as numbers."""

    values: Matrix
    names: list[Any]
    #: Where each column of X went. One that was left out has no place.
    spans: dict[Hashable, Sequence[int]]
    encoder: TableEncoder | None = None


@fill(parameters=outcomes.BATCH_PARAMETERS, table=outcomes.TABLE)
def compare_features(
    X: Any,
    y: Any,
    feature_sets: Mapping[Hashable, Sequence[Any]] | None = None,
    *,
    reference: Hashable | None = None,
    strata: Any = None,
    clusters: Any = None,
    covariates: Any = None,
    serial: bool = False,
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
    X : array-like, sparse matrix, data frame or AnnData of shape (n_samples, n_features)
    y : str or array-like of shape (n_samples,)
        Each row's group, or the name of the column that holds it.
    feature_sets : mapping, default=None
        Names to lists of columns (a frame's names, an array's positions), each tested
        jointly. None tests every column alone.
    reference : label, default=None
        The group that differences are taken from. None is the first category, or else the
        first label in sorted order.
    strata, clusters, covariates : str, list of str or array-like, default=None
        As in :meth:`SupKernelTwoSampleTest.fit`, or columns' names.
    serial : bool, default=False
        Whether each group's rows are in time order, so that neighbours may be alike.
    correction : {"fdr_bh", "fdr_by", "holm", "max_t", None}, default="fdr_bh"
        "max_t" bounds the chance of any false alarm, and gains from correlated columns.
        It cannot stop early, so "auto" permutations mean 9,999 for every test.
    {parameters}

    Returns
    -------
    {table}
        "mean_difference" is the mean in "group_b" less that in "group_a", the reference, and
        "higher_in" names the group with the higher mean. They are NaN and None, except for
        a single numeric column and two groups. "note" says if text was read as numbers. A
        column of identifiers, dates or free text fails alone.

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
    X, y, design = split_design(
        X, y, strata=strata, clusters=clusters, covariates=covariates, serial=serial, paired=paired
    )
    groups, labels = read_groups(y, count_rows(X), reference)
    study = read_study(labels, labels, few_rows=True, **design)
    X, raw = pool([X]), wants_raw(estimator)
    table = _read(X)
    sets = _resolve(feature_sets, table)
    skipped = table.encoder.skipped_ if table.encoder and not raw else {}
    # A set goes on without such a column, so the table cannot show that it was left out.
    if within := {
        c: skipped[c] for cs in sets.values() for c in cs if len(cs) > 1 and c in skipped
    }:
        warn_of_skipped(within)
    estimator = seeded_clone(estimator, seed, cap_for(len(sets), correction))
    test = final_step(estimator)
    plan = _plan(table, study, test, seed) if isinstance(test, KernelTest) else None
    if correction == "max_t":
        if plan is None:
            raise ValueError("correction='max_t' needs the supremum, median or energy test.")
        test.n_permutations = Budget.of(test.n_permutations).cap

    values = table.values.tocsc() if issparse(table.values) else table.values
    names, frame = list(sets), as_frame(X)

    def block(columns: list[Hashable]) -> Block:
        if raw and table.encoder:
            return X[:, columns] if frame is None else select(frame, columns).to_native(), columns
        places = [place for column in columns for place in table.spans[column]]
        if columns and not places:
            return f"Left out: {', '.join(skipped[column] for column in columns)}"
        return values[:, places], [table.names[place] for place in places]

    size = min(_MAX_CHUNK, math.ceil(len(names) / (8 * effective_n_jobs(n_jobs))))
    tasks = (
        (
            {name: block(sets[name]) for name in names[start : start + size]},
            estimator,
            labels,
            design,
            plan,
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
    differences = _mean_differences(table, labels)
    single = [columns[0] if len(columns) == 1 else None for columns in sets.values()]
    result["mean_difference"] = np.array([differences.get(name, np.nan) for name in single])
    first, second = groups[0], groups[1] if len(groups) == 2 else None
    notes = table.encoder.notes_ if table.encoder else {}
    return result | {
        "group_a": [first] * len(sets),
        "group_b": [second] * len(sets),
        "higher_in": [
            second if d > 0 else first if d < 0 else None for d in result["mean_difference"]
        ],
        "note": [notes.get(name) for name in single],
    }


def _read(X: Any) -> Table:
    frame, named = as_frame(X), as_named_matrix(X)
    if frame is None and not holds_text(X):
        values = named.X if named else X
        values = check_array(values, accept_sparse="csr", dtype=np.float64, ensure_all_finite=False)
        columns = named.var_names if named else list(range(values.shape[1]))
        return Table(as_matrix(values), columns, {c: [j] for j, c in enumerate(columns)})
    encoder = TableEncoder()
    values = fit_quietly(encoder, X)
    spans: dict[Hashable, Sequence[int]] = dict.fromkeys(
        range(X.shape[1]) if frame is None else frame.columns, ()
    )
    spans.update({name: column.outputs for name, column in encoder.columns_.items()})
    return Table(values, encoder.get_feature_names_out().tolist(), spans, encoder)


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


def _plan(table: Table, study: Study, test: KernelTest, seed: int) -> Plan:
    values, complete = table.values, complete_rows(table.encoder, table.values)
    # A column with values that no test accepts must fail alone.
    usable = abs(values).sum(axis=0) <= MAGNITUDE_LIMIT
    if not (usable.size and usable.all()):
        values = values[:, usable] if usable.any() else np.zeros((values.shape[0], 1))
    return make_plan(values, study, seed, test.approximation, test.method, complete=complete)


def _solve(
    blocks: dict[Hashable, Block],
    estimator: Any,
    labels: Ints,
    design: DesignKeywords,
    plan: Plan | None,
    keep: bool,
) -> list[tuple[outcomes.Outcome, Null | None]]:
    def fit(X: Matrix, names: list[Hashable]) -> Any:
        X = X.toarray() if issparse(X) and X.shape[1] == 1 else X
        test = seeded_clone(estimator, final_step(estimator).random_state)
        X = rows_for(test, X, None)
        if plan is None:
            return fit_test(test, X, labels, design)
        own = names if test is final_step(test) else None
        return final_step(test).fit_plan(fit_transformers(test, X), plan, own)

    results: list[tuple[outcomes.Outcome, Null | None]] = []
    for name, block in blocks.items():
        if isinstance(block, str):
            results.append((outcomes.Outcome(name, error=block), None))
            continue
        outcome, test = outcomes.attempt(name, partial(fit, *block))
        results.append((outcome, test.result_.null if keep and test else None))
    return results


def _mean_differences(table: Table, labels: Ints) -> dict[Hashable | None, float]:
    if labels.max() > 1:
        return {}
    second = labels == 1
    with np.errstate(invalid="ignore"):
        means: Floats = np.where(second, 1 / second.sum(), -1 / (~second).sum()) @ table.values
    if table.encoder is None:
        return dict(zip(table.spans, means, strict=True))
    numbers = {name: c for name, c in table.encoder.columns_.items() if not c.levels}
    differences: dict[Hashable | None, float] = {
        name: means[c.outputs[0]] for name, c in numbers.items()
    }
    for name, column in numbers.items():
        if column.gap_marker is not None:
            values, marker = as_matrix(table.values[:, list(column.outputs)], sparse=False).T
            parts = values[(marker == 0) & second], values[(marker == 0) & ~second]
            differences[name] = (
                parts[0].mean() - parts[1].mean() if all(map(len, parts)) else np.nan
            )
    return differences
