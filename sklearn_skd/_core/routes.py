"""Routes from the rows to the Gram matrices of a design's units."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from sklearn_skd._arrays import averager, rank_within, squared_norms
from sklearn_skd._core.columns import ColumnSet
from sklearn_skd._core.statistics import Calibrated
from sklearn_skd._core.sweep import factored_gram, sum_all_pairs, sum_anchor_values
from sklearn_skd._design.base import Design, Features
from sklearn_skd._design.bundles import Bundles
from sklearn_skd._design.plan import MAX_PAIRED_ROWS, MAX_SINGLE_UNITS, Plan
from sklearn_skd._design.summation import Means, Summation
from sklearn_skd._design.unequal import ScaledPermutations, variance_within
from sklearn_skd._inference.bins import Bins, make_bins
from sklearn_skd._inference.summary import Summary
from sklearn_skd._memory import check_memory, check_room
from sklearn_skd._seeds import LANDMARKS, stream
from sklearn_skd._typing import Floats, Ints, Matrix
from sklearn_skd.kernels._bank import KernelBank
from sklearn_skd.kernels._family import RANK_ONE, Grid
from sklearn_skd.kernels._rows import Pairs, Pool, Rows
from sklearn_skd.kernels._whitening import feature_map, whiten

N_LANDMARKS = 256
# With very many contrasts there are fewer landmarks, so that a kernel's sums fit these cells.
_SUM_CELLS, _MIN_LANDMARKS = 2**24, 64
# Bandwidths are set on all pairs of this many rows.
_PROBE_ROWS = 1024
# The pool of very wide rows is cut down to this many cells, but never below the probe.
_POOL_CELLS = 2**24
# Strata are matched sets if they hold at most this many units on average.
_MATCHED_SET = 4


@dataclass(frozen=True)
class Embedding:
    """The units of a design, as every kernel of a bank sees them."""

    bank: KernelBank
    matrices: Floats  #: of the full kernels: (kernels, units, units)
    column_sets: list[Features]  #: of the kernels of rank one
    bins: Bins
    summarise: Callable[[], Summary]  #: returns what effect sizes need
    streamed: bool  #: whether that summary has been worked out already

    def calibrated(self, design: Design) -> Calibrated:
        """Return the calibrated statistic. It takes over the matrices, and changes them."""
        weights = np.array([kernel.weight for kernel in self.bank.kernels])
        shares = [kernel.square for kernel in self.bank.rank_one]
        sets = list(map(ColumnSet, self.column_sets, shares))
        return Calibrated(self.matrices, sets, weights, design)


def embed(X: Matrix, plan: Plan, design: Design, grids: Sequence[Grid]) -> Embedding:
    """Fit the kernels to the plan's rows, and add them up over the design's units."""
    units = plan.units
    if len(units) > _MATCHED_SET * (units.blocks.max() + 1):
        grids = [grid for grid in grids if not grid.matched_only] or grids
    _check_size(X, grids, design.n_units, plan)
    if plan.approximation or not (units.are_rows or len(units.rows) <= MAX_SINGLE_UNITS):
        return _streamed(X, plan, design, grids)
    pool = Pool.of(X, units.rows)
    pairs = Pairs(pool, pool)
    bank = KernelBank.fit(grids, pool, pairs, pool)
    cells = None if units.are_rows else units.unit_of_row
    matrices, columns, squares = _at_once(bank, pairs, cells)
    sets = _with_noise([[means] for means in columns], squares, design, plan)
    bins = make_bins(plan)
    summarise = partial(_summarise_at_once, bank, bins, cells)
    return Embedding(bank, matrices, sets, bins, summarise, streamed=False)


def _with_noise(
    sets: list[Features], squares: list[Floats], design: Design, plan: Plan
) -> list[Features]:
    """Add each column's variance within the clusters, for the design that scales by it."""
    if not isinstance(design, ScaledPermutations):
        return sets
    return [
        [features[0], variance_within(total, features[0], plan.units.sizes)]
        for features, total in zip(sets, squares, strict=True)
    ]


def _at_once(
    bank: KernelBank, pairs: Pairs, cells: Ints | None
) -> tuple[Floats, list[Matrix], list[Floats]]:
    """Evaluate all pairs of the anchors, and average them over the cells.

    Returns the matrices, the columns and, if there are cells, the columns' sums of squares.
    """
    matrices = bank.values(pairs, bank.formulas)
    columns = bank.columns(pairs, dict(zip(bank.formulas, matrices, strict=True)))
    for kernel, matrix in zip(bank.full, matrices, strict=True):
        if kernel.whiten:
            whiten(matrix, kernel.whiten)
    if cells is None:
        return matrices, columns, []
    average = averager(cells)
    means = np.empty((len(matrices), average.shape[0], average.shape[0]))
    for matrix, mean in zip(matrices, means, strict=True):
        mean[:] = average @ (average @ matrix).T
    return means, [average @ c for c in columns], [squared_norms(c.T) for c in columns]


def _summarise_at_once(bank: KernelBank, bins: Bins, cells: Ints | None) -> Summary:
    return Summary(bank, bins, *_at_once(bank, Pairs(bank.anchors, bank.anchors), cells)[:2])


def _streamed(X: Matrix, plan: Plan, design: Design, grids: Sequence[Grid]) -> Embedding:
    """Compare each row with the landmarks and, unless the plan says otherwise, with all others."""
    rows, bins = plan.units.rows, make_bins(plan)
    bank, pool = _fit_on_sample(X, plan, design, grids)
    estimation = Means(bins.of_row, bins.row_weights)
    # Outside bundles, the units are the bins.
    summations: list[Summation] = (
        [design, estimation] if isinstance(design, Bundles) else [estimation]
    )

    whole = None
    if len(pool) == len(rows):  # its views are known already
        assert pool.index is not None
        sorter = np.argsort(pool.index)
        whole = pool[sorter[pool.index.searchsorted(rows, sorter=sorter)]]
    elif not plan.landmarks:
        whole = Rows.of(X, rows)
    read = whole.__getitem__ if whole else lambda part: Rows.of(X, rows[part])
    sums = sum_anchor_values(read, bank, summations)

    plain = [i for i, kernel in enumerate(bank.full) if not kernel.whiten]
    factored = [i for i in range(len(bank.full)) if plan.landmarks or i not in plain]
    own = Pairs(bank.anchors, bank.anchors)
    maps = {i: feature_map(bank.full[i], bank.formulas[i](own)) for i in factored}
    grams = [np.empty((len(bank.full), s.n_entries, s.n_entries)) for s in summations]
    for gram, total in zip(grams, sums, strict=True):
        for index, weights in maps.items():
            gram[index] = factored_gram(total.similarities[index], weights)
    if plan.landmarks:
        unbiased = grams[-1].copy()
        unbiased[plain] += _missed(X, rows, bins, bank, {i: maps[i] for i in plain})
    else:
        assert whole is not None
        paired = sum_all_pairs(whole, [bank.formulas[i] for i in plain], summations)
        for gram, part in zip(grams, paired, strict=True):
            gram[plain] = part
        unbiased = grams[-1].copy()

    columns, similarities = (
        [part[0] for part in p] for p in (sums[-1].columns, sums[-1].similarities)
    )
    summary = Summary(bank, bins, unbiased, columns, similarities)
    sets = _with_noise(sums[0].columns, sums[0].squares, design, plan)
    return Embedding(bank, grams[0], sets, bins, lambda: summary, streamed=True)


def _fit_on_sample(
    X: Matrix, plan: Plan, design: Design, grids: Sequence[Grid]
) -> tuple[KernelBank, Pool]:
    """Fit the bank on a sample of the rows. No seed changes it, so none changes the statistic."""
    rows = plan.canonical_rows
    size = _pool_size(X, len(rows))
    pool = Pool.of(X, stream(0, LANDMARKS).choice(rows, size, replace=False))
    probe = pool[:_PROBE_ROWS]
    affordable = _SUM_CELLS // (design.n_contrasts * design.n_units) if plan.dealt else N_LANDMARKS
    anchors = pool[np.arange(min(size, N_LANDMARKS, max(_MIN_LANDMARKS, affordable)))]
    return KernelBank.fit(grids, pool, Pairs(probe, probe), anchors), pool


def _pool_size(X: Matrix, n_rows: int) -> int:
    return min(n_rows, MAX_PAIRED_ROWS, max(_PROBE_ROWS, _POOL_CELLS * X.shape[0] // (X.size + 1)))


def _missed(X: Matrix, rows: Ints, bins: Bins, bank: KernelBank, maps: dict[int, Floats]) -> Floats:
    """Estimate what the landmarks miss of the bins' Gram matrices, on a few rows of each bin.

    With it the matrices are unbiased for those of all pairs, so distances keep their meaning.
    """
    quota = max(1, MAX_PAIRED_ROWS // len(bins.labels))
    few = np.flatnonzero(rank_within(bins.of_row, stream(0, LANDMARKS, 1)) < quota)
    few = few[np.argsort(bins.of_row[few], kind="stable")]
    sample = Rows.of(X, rows[few])
    means = Means(bins.of_row[few], None if bins.row_weights is None else bins.row_weights[few])
    part = KernelBank(tuple(bank.full[i] for i in maps), (), bank.anchors)
    for formula in part.formulas:  # works out each view once, for all the tiles
        formula(Pairs(sample, sample[:1]))
    (missed,) = sum_all_pairs(sample, part.formulas, [means])
    (sums,) = sum_anchor_values(sample.__getitem__, part, [means])
    for gram, similarities, weights in zip(missed, sums.similarities, maps.values(), strict=True):
        gram -= factored_gram(similarities, weights)
    return missed


def _check_size(X: Matrix, grids: Sequence[Grid], n_units: int, plan: Plan) -> None:
    n_matrices = sum(len(grid.points) for grid in grids if grid.metric not in RANK_ONE)
    cure = "Use a smaller grid" if plan.approximation else "Use approximation='auto' or 'bundles'"
    # Each matrix in float64, half of it in float32, and the distances that they come from.
    n_bytes = n_units**2 * (12 * n_matrices + 16 * min(len(grids) + 1, 4))
    check_memory(n_bytes, f"{n_matrices} kernel(s) on all pairs of {n_units} units", cure)
    # The rows that are held at once, and a copy of them for each view that is not a summary.
    n_rows = len(plan.units.rows)
    n_rows = _pool_size(X, n_rows) if plan.landmarks else n_rows
    copies = 1 + min(len({type(grid.view) for grid in grids}), 2.5)
    request = f"Views of {n_rows:,} rows of {X.shape[1]:,} columns"
    check_room(8 * copies * n_rows * X.size / X.shape[0], request, "Use fewer columns")
