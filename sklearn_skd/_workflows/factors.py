"""A test of each factor of a study, with the others as covariates."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags

from sklearn_skd._data.columns import declared_order, factorize
from sklearn_skd._data.design import DesignKeywords, slice_design, split_design
from sklearn_skd._data.encoder import TableEncoder, fit_quietly
from sklearn_skd._data.frames import as_frame, as_named_matrix, count_rows, holds_text, take_rows
from sklearn_skd._data.labels import as_labels, encode, names_columns, take_columns
from sklearn_skd._data.outcome import is_ordered, read_outcome, split_columns
from sklearn_skd._data.pooling import pool
from sklearn_skd._design.overlap import NoOverlapError
from sklearn_skd._estimators.base import KernelTest
from sklearn_skd._estimators.energy import EnergyTwoSampleTest
from sklearn_skd._inference.explained import marginal_share
from sklearn_skd._memory import check_memory
from sklearn_skd._typing import Floats, Ints, Matrix, Seed
from sklearn_skd._workflows.independence import fit_outcome
from sklearn_skd._workflows.pipelines import (
    check_test,
    final_step,
    fit_transformers,
    root_seed,
    seeded_clone,
)
from sklearn_skd._workflows.steps import prepare_rows


@dataclass(frozen=True)
class _Factor:
    """One column of the factors."""

    present: Ints  #: the rows in which it has a value
    codes: Ints  #: of those rows' distinct values, in sorted order
    numeric: bool
    regressors: Floats  #: for all the rows: its value or its indicators, and a mark for a gap


def compare_factors(
    X: Any,
    factors: Any,
    estimator: Any = None,
    random_state: Seed = None,
    *,
    strata: Any = None,
    clusters: Any = None,
    covariates: Any = None,
    serial: bool = False,
) -> dict[str, Any]:
    """Test each factor with the others as covariates, as vegan's ``adonis2(by="margin")`` does.

    Parameters
    ----------
    X : array-like, sparse matrix, data frame or AnnData
        One row for each observation, or a precomputed matrix for a test that takes one.
    factors : data frame, dict of columns, array-like, or list of str
        One column for each factor, or the names of columns of X. Text and categories are
        groups. Numbers and dates are outcomes, as in :func:`independence_test`. A row with a
        gap is left out of that factor's own test, and marked in the others.
    estimator : test or Pipeline, default=None
        None is ``SupKernelTwoSampleTest()``. A search or a holdout test compares the lowest,
        middle and highest third of a numeric factor.
    random_state : int, Generator or RandomState, default=None
        None leaves the seed to the estimator.
    strata, clusters, covariates : str, list of str or array-like, default=None
        Columns' names, or the values. These covariates are adjusted for, and not tested.
    serial : bool, default=False
        Whether the rows are in time order, so that neighbours may be alike.

    Returns
    -------
    table : dict of columns
        A row for each factor: "name", "explained", "pvalue", "approximate", "n_rows" and
        "note". "explained" is adonis2's R²: the share of the sum of squares that the factor
        adds to a linear model of the others. Its distances are the energy test's metric, or else
        Euclidean. The p-values are not corrected for the number of factors. One is NaN, with the
        reason in "note", where the other factors leave no overlap.

    Examples
    --------
    >>> import pandas as pd
    >>> rng = np.random.default_rng(0)
    >>> age = rng.uniform(20, 80, 100)
    >>> diet = np.where(age + rng.normal(0, 20, 100) > 50, "plain", "rich")
    >>> X = rng.normal(size=(100, 5)) + age[:, None] / 20
    >>> table = compare_factors(X, pd.DataFrame({"age": age, "diet": diet}), random_state=0)
    >>> table["name"], table["pvalue"] < 0.05
    (['age', 'diet'], array([ True, False]))
    """
    estimator, names = check_test(estimator, of_groups=False), None
    if names_columns(factors, X):
        names, factors = factors, take_columns(X, factors, "covariates")[1]
    rest, factors, design = split_design(
        X, factors, strata=strata, clusters=clusters, covariates=covariates, serial=serial
    )
    if names is not None:
        rest = take_columns(rest, names, "covariates")[0]
    n_rows = count_rows(rest)
    read = {name: _read_factor(name, c, n_rows) for name, c in split_columns(factors).items()}
    estimator = seeded_clone(estimator, root_seed(estimator, random_state))
    rows = fit_transformers(estimator, prepare_rows(estimator, pool([rest]), once=True)[0])
    test, numbers = final_step(estimator), _as_numbers(rows)
    pairwise = get_tags(test).input_tags.pairwise

    records = []
    for name, factor in read.items():
        kept = factor.present
        parts = [other.regressors for other in read.values() if other is not factor]
        others = np.hstack([design.get("covariates", np.empty((n_rows, 0))), *parts])
        own = slice_design(design | ({"covariates": others} if others.size else {}), kept)
        values = numbers[kept][:, kept] if pairwise else numbers[kept]
        record = _test(clone(test), values if pairwise else take_rows(rows, kept), factor, own)
        share = _explained(test, values, factor.regressors[kept], others[kept])
        records.append({"name": name, "explained": share, **record})
    table: dict[str, Any] = {key: [record[key] for record in records] for key in records[0]}
    return table | {key: np.array(table[key]) for key in table if key not in ("name", "note")}


def _read_factor(name: Hashable, column: Any, n_rows: int) -> _Factor:
    values = as_labels(column)
    if len(values) != n_rows:
        raise ValueError(f"factors has {len(values)} rows, but X has {n_rows}.")
    present = np.flatnonzero(factorize(values.tolist())[1] >= 0)
    levels, codes = encode(values[present], f"The factor {name!r}", len(present))
    if len(levels) < 2:
        raise ValueError(f"The factor {name!r} has fewer than two values. Drop it.")
    numeric = len(levels) > 2 and declared_order(column) is None and is_ordered(column, levels)
    width = 1 if numeric else len(levels)
    cure = "Pass a category of many levels as strata or clusters"
    check_memory(8.0 * n_rows * width, f"The indicators of {name!r}", cure)
    regressors = np.zeros((n_rows, width + 1))
    regressors[:, -1], regressors[present, -1] = 1, 0
    if numeric:
        numbers = read_outcome(values[present], len(present))[:, 0]
        regressors[:, 0], regressors[present, 0] = np.median(numbers), numbers
    else:
        regressors[present, codes] = 1
    return _Factor(present, codes, numeric, regressors)


def _test(test: Any, X: Any, factor: _Factor, design: DesignKeywords) -> dict[str, Any]:
    numbers = factor.regressors[factor.present, 0]
    try:
        if not factor.numeric:  # as text, which no test takes to be in order
            test.fit(X, factor.codes.astype(str), **design)
        elif isinstance(test, KernelTest):
            fit_outcome(test, X, numbers, design)
        else:
            low, high = np.quantile(numbers, [1 / 3, 2 / 3])
            test.fit(X, (numbers > low).astype(int) + (numbers >= high), **design)
    except NoOverlapError:
        note = "The other factors leave it no overlap, so it cannot be told apart from them."
        return {"pvalue": math.nan, "approximate": True, "n_rows": 0, "note": note}
    return {
        "pvalue": test.pvalue_,
        "approximate": test.result_.comparison.approximate,
        "n_rows": test.n_samples_used_,
        "note": "",
    }


def _as_numbers(rows: Any) -> Matrix:
    """Return the rows as a matrix, even where the test itself takes a raw table."""
    if named := as_named_matrix(rows):
        return named.X
    if as_frame(rows) is not None or holds_text(rows):
        return fit_quietly(TableEncoder(), rows)
    return rows


def _explained(test: Any, X: Matrix, term: Floats, others: Floats) -> float:
    metric = test.metric if isinstance(test, EnergyTwoSampleTest) else "euclidean"
    if metric == "euclidean" and get_tags(test).input_tags.pairwise:
        metric, X = "kernel", X.reshape(len(X), len(X), -1).mean(axis=2)
    return marginal_share(X, metric, term, others)
