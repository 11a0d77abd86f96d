"""One test for each column, or set of columns."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from sklearn_skd._core.pvalues import Budget, cap_for
from sklearn_skd._data.design import split_design
from sklearn_skd._data.encoder import warn_of_skipped
from sklearn_skd._data.frames import count_rows
from sklearn_skd._data.labels import read_groups, read_study
from sklearn_skd._data.pooling import pool
from sklearn_skd._estimators.base import KernelTest
from sklearn_skd._estimators.docstrings import fill
from sklearn_skd._typing import Ints, Seed
from sklearn_skd._workflows import outcomes
from sklearn_skd._workflows.feature_fits import fit_each
from sklearn_skd._workflows.feature_screen import can_screen, plan_screen, screen_columns
from sklearn_skd._workflows.feature_table import Table
from sklearn_skd._workflows.pipelines import final_step, seeded_clone
from sklearn_skd._workflows.steps import wants_raw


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

    All the tests see one set of permutations. With the default kernels, single columns are
    screened together, at the cost of a few matrix products, and ``n_jobs`` is not used. A number
    is then compared by its ranks, for a change of "location", "spread", "shape", "zeros", "mean"
    or "gaps", and a category by the shares of its levels. "looks_at" names the one with the most
    evidence, and many discoveries lower the cap on permutations. Sets of columns, other
    estimators and pipelines get one fit for each test.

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
    X = pool([X])
    table = Table.of(X)
    sets = table.resolve(feature_sets)
    skipped = table.encoder.skipped_ if table.encoder and not wants_raw(estimator) else {}
    # A set goes on without such a column, so the table cannot show that it was left out.
    in_sets = [column for columns in sets.values() if len(columns) > 1 for column in columns]
    if within := {column: skipped[column] for column in in_sets if column in skipped}:
        warn_of_skipped(within)
    estimator = seeded_clone(estimator, seed, cap_for(len(sets), correction))
    test, max_t = final_step(estimator), correction == "max_t"
    if max_t:
        if not isinstance(test, KernelTest):
            raise ValueError("correction='max_t' needs the supremum, median or energy test.")
        test.n_permutations = Budget.of(test.n_permutations).cap

    if can_screen(estimator, sets):
        results, adjusted = screen_columns(
            table,
            sets,
            plan_screen(table, study, test, seed),
            Budget.of(test.n_permutations),
            fdr=correction in ("fdr_bh", "fdr_by"),
            verbose=verbose,
        )
    else:
        plan = None
        if isinstance(test, KernelTest):
            plan = table.plan(study, seed, test.approximation, test.method, cautions=True)
        results, adjusted = fit_each(
            X,
            table,
            sets,
            estimator,
            labels,
            design,
            plan,
            max_t=max_t,
            n_jobs=n_jobs,
            verbose=verbose,
        )
    result = outcomes.tabulate(results, None if max_t else correction)
    if max_t:
        result["pvalue_adjusted"][[error is None for error in result["error"]]] = adjusted
    return result | _describe(table, sets, groups, labels)


def _describe(
    table: Table, sets: dict[Hashable, list[Hashable]], groups: Sequence[Any], labels: Ints
) -> dict[str, Any]:
    """Return the columns of the result that need no test."""
    single = {name: columns[0] for name, columns in sets.items() if len(columns) == 1}
    known = table.mean_differences(list(single.values()), labels)
    differences = [known.get(single[name], np.nan) if name in single else np.nan for name in sets]
    first, second = groups[0], groups[1] if len(groups) == 2 else None
    notes = table.encoder.notes_ if table.encoder else {}
    return {
        "mean_difference": np.array(differences),
        "group_a": [first] * len(sets),
        "group_b": [second] * len(sets),
        "higher_in": [second if d > 0 else first if d < 0 else None for d in differences],
        "note": [notes.get(single.get(name)) for name in sets],
    }
