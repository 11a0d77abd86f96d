"""What ordinary batches look like, at every size, and where a new one ranks among them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sklearn_skd._arrays import chunks, rank_within, renumber
from sklearn_skd._data.encoder import TableEncoder
from sklearn_skd._memory import check_memory
from sklearn_skd._monitor.deviations import Layout
from sklearn_skd._monitor.features import RowFeatures, batches_with_level
from sklearn_skd._monitor.table import GAP, Table, rows_of_batches
from sklearn_skd._typing import Floats, Ints

# The features are learnt from a quarter of the rows, or from this many if that is fewer.
_LEARNING_SHARE, _LEARNING_ROWS = 0.25, 2048
# Single columns alone need less: a tenth of the rows, or this many if that is more.
_COLUMN_ROWS = 256
# Ordinary batches are drawn at this many sizes, about this many times at each.
_N_SIZES, _N_DRAWS = 14, 400
# Independent rows are drawn from a sample of this size. Means of an eighth of it are near normal.
_DRAWN_ROWS = 4096
# Features are worked out for this many cells at a time.
_BLOCK_CELLS = 2**21
# The standard deviation of the absolute value of a standard normal variable.
_HALF_NORMAL_SPREAD = math.sqrt(1 - 2 / math.pi)
# Scores that differ by less are equal but for the rounding of float32.
_TIE = 1e-4


class Null(NamedTuple):
    """The scores of ordinary batches of one size."""

    size: int
    scores: Floats  #: sorted, the largest first
    n_batches: int  #: how many independent batches they stand for
    set_means: Floats
    set_spreads: Floats

    def pvalues(self, n_above: Ints) -> Floats:
        return (1 + n_above * self.n_batches / len(self.scores)) / (self.n_batches + 1)


class Verdict(NamedTuple):
    """A batch against the baseline."""

    pvalue: float
    score: float
    threshold: float
    means: Floats  #: of each feature
    feature_scores: Floats
    set_scores: Floats


@dataclass(frozen=True)
class Baseline:
    """The reference, reduced to its mean features and the scores of its own batches."""

    features: RowFeatures
    layout: Layout
    means: Floats
    mean_squares: Floats
    n_rows: float
    nulls: tuple[Null, ...]  #: in order of size
    #: A larger batch counts as this many rows. How little it would vary, the reference cannot say.
    max_size: float = math.inf
    dispersions: Floats | float = 0.0
    #: A typical batch's part in each feature's variance. None if rows are independent.
    batch_weights: Floats | None = None

    def judge(self, table: Table, alpha: float) -> Verdict:
        """Rank a batch among ordinary ones of its size."""
        means, mean_squares, _ = _moments(self.features, table)
        size = min(len(table), self.max_size)
        # The reference's batches are part of the variance that scales them, so this one is too.
        own = size / (size + self.n_rows) if self.batch_weights is None else self.batch_weights
        variances = _variances(
            own * means + (1 - own) * self.means, own * mean_squares + (1 - own) * self.mean_squares
        )
        deviations = self.layout.sampling_deviations(
            means[None], np.array(size), self.means[None], np.array(self.n_rows), variances
        ) / np.sqrt(1 + size * self.dispersions)
        singles = self.layout.single_scores(deviations, self.n_rows / size)[0]
        sets = self.layout.set_sizes(deviations)[0]

        # Between two sizes that were drawn, the milder verdict stands.
        sizes = [null.size for null in self.nulls]
        below, above = np.searchsorted(sizes, size, "right") - 1, np.searchsorted(sizes, size)
        verdicts = []
        for null in self.nulls[below : above + 1]:
            set_scores = self.layout.set_scores(sets, null.set_means, null.set_spreads)
            score = float(max(singles.max(), set_scores.max()))
            bars = null.scores + _TIE * (1 + null.scores)
            pvalues = null.pvalues(np.arange(len(bars) + 1))
            n_allowed = np.count_nonzero(pvalues <= alpha)
            threshold = float(bars[n_allowed - 1]) if n_allowed else math.inf
            pvalue = float(pvalues[np.count_nonzero(bars >= score)])
            verdicts.append(Verdict(pvalue, score, threshold, means, singles, set_scores))
        return max(verdicts, key=lambda verdict: (verdict.pvalue, verdict.threshold))


def from_batches(
    encoder: TableEncoder, table: Table, batches: Ints, rng: np.random.Generator
) -> Baseline:
    """Score each batch of the reference, and random parts of it, against the other batches."""
    whole_sizes = np.bincount(batches)
    n_batches, max_size = len(whole_sizes), int(np.median(whole_sizes))
    # Relations and whole rows are flexible enough to learn a batch's own quirks, such as the
    # day's news. So each half of the batches is measured with what the other half has taught.
    half = rng.permutation(n_batches) % 2
    teachers = [rng.permutation(np.flatnonzero(half[batches] != own)) for own in (0, 1)]
    teachers = [rows[: min(_LEARNING_ROWS, *map(len, teachers))] for rows in teachers]
    spare = rng.permutation(np.flatnonzero(rank_within(batches, rng) > 0))
    sample = spare[: min(_n_learning(table), max(_COLUMN_ROWS, len(table) // 10))]
    first = RowFeatures(encoder, table[sample], renumber(batches[sample]), table[teachers[0]])
    features = first, first.twin(table[teachers[1]])
    layout = Layout.of(first.described, table.codes)

    table, kept = _with_own_levels_new(table, batches, 1), ~np.isin(np.arange(len(table)), sample)
    members = [rows[kept[rows]] for rows in rows_of_batches(batches)]
    sizes, n_draws = _sizes(max_size), math.ceil(_N_DRAWS / n_batches)
    _check_size(n_batches * n_draws, first)
    moments = [
        _moments(features[own], table[rows], sizes[:-1], _orders(n_draws, len(rows), rng))
        for own, rows in zip(half, members, strict=True)
    ]
    means, mean_squares = (np.array([own[part] for own in moments]) for part in (0, 1))

    # A batch's weight in each half's totals: features that differ by half count only in theirs.
    counts = np.minimum([len(rows) for rows in members], max_size)[:, None].astype(float)
    weights = np.array([counts * ((half == own)[:, None] | ~layout.is_joint) for own in (0, 1)])
    totals, n_rows = weights.sum(axis=1), float(counts.sum())
    centres, squares = ((weights * part).sum(axis=1) / totals for part in (means, mean_squares))
    variances = _variances(centres, squares)[half]
    # A new batch has no part in what it is measured against, nor in its scale. Nor have these.
    n_others = n_rows - counts
    others = ((totals * centres)[half] - counts * means) / (totals[half] - counts)
    excess = layout.sampling_deviations(means, counts, others, n_others, variances) ** 2 - 1
    dispersions = layout.dispersions(excess.sum(axis=0) - excess, n_others)

    nulls = []
    for place, size in enumerate(sizes):
        drawn = means[:, None] if size == max_size else np.array([own[2][place] for own in moments])
        of, n = np.arange(n_batches).repeat(drawn.shape[1]), np.minimum(counts, size)
        deviations = layout.sampling_deviations(
            drawn.reshape(len(of), -1).astype(float), n[of], others[of], n_others[of], variances[of]
        )
        deviations /= np.sqrt(1 + n * dispersions)[of]
        nulls.append(_null(layout, size, deviations, n_batches, n_rows))
    overall = layout.dispersions(excess.sum(axis=0, keepdims=True), np.array(n_rows))[0]
    typical = max_size / (max_size + totals[0])
    return Baseline(
        first, layout, centres[0], squares[0], n_rows, tuple(nulls), max_size, overall, typical
    )


def from_rows(
    encoder: TableEncoder, table: Table, alpha: float, rng: np.random.Generator
) -> Baseline:
    """Score random sets of the reference's rows against the other rows."""
    each = np.arange(len(table))
    learning, kept = np.split(rng.permutation(each), [_n_learning(table)])
    features = RowFeatures(encoder, table[learning], each[: len(learning)], table[learning])
    layout = Layout.of(features.described, table.codes)
    # Counting levels of two rows as new, too, covers the error in how often new ones turn up.
    table = _with_own_levels_new(table, each, 2)[kept]
    centre, square, _ = _moments(features, table)
    variances, n_rows = _variances(centre, square), len(table)

    sample = table[:_DRAWN_ROWS]
    sizes = _sizes(min(n_rows // 2, _DRAWN_ROWS // 8))
    n_draws = max(_N_DRAWS, math.ceil(10 / alpha))  # ten of them lie above the threshold
    _check_size(n_draws, features)
    drawn = _moments(features, sample, sizes, _orders(n_draws, len(sample), rng))[2]
    nulls = []
    for size, means in zip(sizes, drawn, strict=True):
        others = (n_rows * centre - size * means) / (n_rows - size)
        deviations = layout.sampling_deviations(
            means.astype(float), np.array(size), others, np.array(n_rows - size), variances
        )
        # Draws from few rows repeat each other, and stand for no more batches than those rows.
        nulls.append(
            _null(layout, size, deviations, n_draws, n_rows)._replace(
                n_batches=min(n_draws, n_rows)
            )
        )
    return Baseline(features, layout, centre, square, n_rows, tuple(nulls))


def _n_learning(table: Table) -> int:
    return min(math.ceil(_LEARNING_SHARE * len(table)), _LEARNING_ROWS)


def _with_own_levels_new(table: Table, batches: Ints, at_most: int) -> Table:
    """Recode as new the levels that at most so many batches have, as they were on their day."""
    codes = table.codes.copy()
    for column, levels in zip(codes.T, table.levels, strict=True):
        is_rare = batches_with_level(column, batches, len(levels)) <= at_most
        column[is_rare[column] & (column != GAP)] = len(levels)
    return replace(table, codes=codes)


def _sizes(largest: int) -> list[int]:
    return np.unique(np.geomspace(1, largest, _N_SIZES).round().astype(int)).tolist()


def _orders(n_draws: int, n_rows: int, rng: np.random.Generator) -> Ints:
    """Return each row's place in each of several random orders."""
    return rng.permuted(np.tile(np.arange(n_rows, dtype=np.int32), (n_draws, 1)), axis=1)


def _check_size(n_draws: int, features: RowFeatures) -> None:
    n_features = len(features.described)
    # The draws of every size in float32, and about eight arrays in float64 for one size.
    n_bytes = n_draws * n_features * (4 * _N_SIZES + 8 * 8)
    request = f"{n_draws:,} batches or draws of {n_features:,} features"
    check_memory(n_bytes, request, "Use fewer columns or batches, or a larger alpha")


def _blocks(features: RowFeatures, table: Table) -> Iterator[tuple[slice, Floats]]:
    for part in chunks(len(table), len(features.described), _BLOCK_CELLS):
        yield part, features(table[part])


def _moments(
    features: RowFeatures, table: Table, sizes: list[int] | None = None, orders: Ints | None = None
) -> tuple[Floats, Floats, Floats]:
    """Return the features' means and mean squares, and their means over the first rows.

    Those are of shape (sizes, orders, features): the first ``size`` rows in each order.
    """
    sums, squares = np.zeros((2, len(features.described)))
    sizes = sizes or []
    drawn = np.zeros((len(sizes), 0 if orders is None else len(orders), len(sums)), np.float32)
    for part, values in _blocks(features, table):
        sums += values.sum(axis=0, dtype=float)
        squares += np.einsum("ij,ij->j", values, values, dtype=float)
        if orders is not None:
            for size, total in zip(sizes, drawn, strict=True):
                total += (orders[:, part] < size).astype(np.float32) @ values
    drawn /= np.minimum(sizes, len(table))[:, None, None]
    return sums / len(table), squares / len(table), drawn


def _variances(means: Floats, mean_squares: Floats) -> Floats:
    return np.maximum(mean_squares - means**2, 0)


def _null(layout: Layout, size: int, deviations: Floats, n_batches: int, n_rows: float) -> Null:
    """Score draws that come batch by batch, each set by its mean and spread in other batches."""
    sets = layout.set_sizes(deviations)
    by_batch = sets.reshape(n_batches, -1, sets.shape[1])
    first, second = by_batch.mean(axis=1), (by_batch**2).mean(axis=1)
    # A set of independent normal features has the least spread that can be trusted.
    least = _HALF_NORMAL_SPREAD / np.sqrt(np.diff(layout.sets.indptr))

    def spreads(means: Floats, mean_squares: Floats) -> Floats:
        return np.maximum(np.sqrt(_variances(means, mean_squares)), least)

    means, squares = ((part.sum(axis=0) - part) / (n_batches - 1) for part in (first, second))
    set_scores = layout.set_scores(by_batch, means[:, None], spreads(means, squares)[:, None])
    scores = np.maximum(
        layout.single_scores(deviations, n_rows / size).max(axis=1), set_scores.max(axis=2).ravel()
    )
    means, squares = first.mean(axis=0), second.mean(axis=0)
    ranked = np.sort(scores)[::-1].astype(np.float32)
    return Null(size, ranked, n_batches, means, spreads(means, squares))
