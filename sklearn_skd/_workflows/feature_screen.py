"""Single columns under the default test: one screen for them all, with no fit."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import issparse
from tqdm import tqdm

from sklearn_skd._arrays import chunks
from sklearn_skd._core.pvalues import Budget
from sklearn_skd._core.screen import RANK_KINDS, Blocks, rank_blocks, screen
from sklearn_skd._data.precision import even_precision
from sklearn_skd._data.rows import check_values
from sklearn_skd._data.study import Study
from sklearn_skd._design.plan import Plan
from sklearn_skd._estimators.supremum import SupKernelTwoSampleTest
from sklearn_skd._inference.columns import column_distances
from sklearn_skd._typing import Floats, Matrix
from sklearn_skd._workflows.feature_table import Table
from sklearn_skd._workflows.outcomes import Outcome, attempt

# The parameters that make a test's statistic. A screen honours all its others.
_KERNEL_PARAMETERS = "kernel", "gammas", "n_gammas", "smoothing", "calibrate"
# The weight of a number's rate of gaps, beside a total of 1 for its values.
_GAP_WEIGHT = 0.25
# A bundle keeps at least this many labellings, and enough for a unit outside the largest group
# to come up this many times.
_MIN_LABELLINGS, _TURNS = 64, 4
# Up to this many units, and up to this many for each of the bundles' labellings, single units
# are not much slower than bundles.
_SINGLE_UNITS, _UNITS_PER_LABELLING = 4096, 4
# With more groups than this, single units and more labellings both cost too much.
_MANY_GROUPS = 16
# ``even_precision`` looks at every column of a matrix as narrow as this.
_PROBED_COLUMNS = 31


def can_screen(estimator: Any, sets: dict[Hashable, list[Hashable]]) -> bool:
    """Whether these are single columns, and the estimator has the default kernels."""
    default = SupKernelTwoSampleTest()
    return (
        type(estimator) is SupKernelTwoSampleTest
        and all(len(columns) == 1 for columns in sets.values())
        and all(
            type(own := getattr(estimator, name)) is type(usual := getattr(default, name))
            and own == usual
            for name in _KERNEL_PARAMETERS
        )
    )


def plan_screen(table: Table, study: Study, test: SupKernelTwoSampleTest, seed: int) -> Plan:
    """Plan a screen, which needs far lower p-values than a single test.

    Evidence that lies in r bundles of J labellings has a p-value of at least 1 / J^r. A screen
    holds no Gram matrix, so it can afford single units for longer, and then a larger J.
    """
    make = partial(table.plan, study, seed, method=test.method)
    if test.approximation != "auto" or len(study.classes) > _MANY_GROUPS:
        return make(test.approximation, cautions=True)
    plan = make(None if len(study.labels) <= _SINGLE_UNITS else "auto", cautions=True)
    if plan.dealt is None:
        return plan
    n_units, cap = len(plan.units), Budget.of(test.n_permutations).cap
    wanted = _TURNS * n_units // (n_units - np.bincount(plan.units.labels).max())
    # At the root of the cap, two bundles reach the lowest p-value that the draws can give.
    n_labellings = max(_MIN_LABELLINGS, plan.dealt.n_labellings, min(wanted, math.isqrt(cap)))
    if n_units <= _UNITS_PER_LABELLING * n_labellings * (plan.dealt.bundles.max() + 1):
        return make(None, cautions=False)
    return replace(plan, dealt=replace(plan.dealt, n_labellings=int(n_labellings)))


def screen_columns(
    table: Table,
    sets: dict[Hashable, list[Hashable]],
    plan: Plan,
    budget: Budget,
    *,
    fdr: bool,
    verbose: int,
) -> tuple[list[Outcome], Floats]:
    """Return each column's outcome, and the max-T p-values of those that ran, if there are any."""
    columns = list(dict.fromkeys(column for (column,) in sets.values()))
    places: dict[Hashable, int] = {}
    distances: list[float] = []

    def blocks() -> Iterator[Blocks]:
        with tqdm(total=len(columns), desc="Features", disable=not verbose) as bar:
            for names, chunk, own_distances in _chunks(table, columns, plan):
                places.update({name: len(places) + at for at, name in enumerate(names)})
                distances.extend(own_distances)
                yield chunk
                bar.update(len(names))
            bar.update(len(columns) - len(places))

    results = screen(plan, budget, blocks(), fdr=fdr, verbose=verbose)
    sizes, kinds = tuple(plan.comparison.group_sizes.tolist()), (*RANK_KINDS, "gaps")

    def outcome(name: Hashable, column: Hashable) -> Outcome:
        if not (span := table.spans[column]):
            return Outcome(name, error=table.why_left_out([column]))
        if column not in places:
            return attempt(name, partial(check_values, table.values[:, list(span)]))[0]
        at = places[column]
        looks_at = None
        if results.best[at] >= 0:
            looks_at = "categories" if table.is_category(column) else kinds[results.best[at]]
        numbers = results.statistic[at], distances[at], results.pvalue[at], results.n_draws[at]
        return Outcome(name, sizes, *numbers, looks_at)

    ran = [places[column] for (column,) in sets.values() if column in places]
    max_t = np.empty(0) if results.pvalue_max_t is None else results.pvalue_max_t[ran]
    return [outcome(name, column) for name, (column,) in sets.items()], max_t


def _chunks(
    table: Table, columns: list[Hashable], plan: Plan
) -> Iterator[tuple[list[Hashable], Blocks, Floats]]:
    """Yield some usable columns at a time, with their blocks and their distances."""
    for names, values in table.numbers(columns):
        if not issparse(values):
            for part in chunks(len(names), 1, _PROBED_COLUMNS):
                values[:, part] = even_precision(values[:, part])
        yield names, _number_blocks(values), _number_distances(values, plan)
    for name in filter(table.is_category, columns):
        indicators = table.values[:, list(table.spans[name])]
        distance = column_distances(indicators, plan).max(keepdims=True)
        yield [name], _category_block(indicators), distance


def _number_blocks(values: Matrix) -> Blocks:
    """Return a test for each column: of its values' ranks and, if there are any, of its gaps."""
    blocks = rank_blocks(values)
    if issparse(values) or not (gaps := np.isnan(values)).any():
        return blocks
    assert blocks.weights is not None
    ends = np.cumsum(blocks.widths)
    return Blocks(
        np.insert(blocks.features, ends, gaps, axis=1),
        np.add(blocks.widths, 1),
        np.insert(blocks.weights, ends, _GAP_WEIGHT),
    )


def _number_distances(values: Matrix, plan: Plan) -> Floats:
    """Return each column's distance: with gaps, the larger of its filled values' and theirs."""
    if issparse(values) or not (gaps := np.isnan(values)).any():
        return column_distances(values, plan)
    filled = np.where(gaps, np.nanmedian(values, axis=0), values)
    return column_distances(np.hstack([filled, gaps]), plan).reshape(2, -1).max(axis=0)


def _category_block(indicators: Matrix) -> Blocks:
    """Return one test, which gives half of its level to single levels and half to all together."""
    n_levels = indicators.shape[1]
    if n_levels <= 2:  # the second indicator says what the first does
        return Blocks(indicators[:, :1], [1])
    return Blocks(indicators, [n_levels], np.full(n_levels, 1 / n_levels), np.ones(1))
