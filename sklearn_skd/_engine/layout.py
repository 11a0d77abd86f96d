"""From rows to exchangeable units: single rows, clusters, or bins of either."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sklearn_skd._engine.bins import draw_bins, rank_within
from sklearn_skd._engine.design import cross_table
from sklearn_skd._engine.seeds import UNITS, stream
from sklearn_skd._typing import Ints

#: Under "auto", more units than this go into bins.
MAX_SINGLE_UNITS = 1200
#: Under "auto", more rows than this are compared with landmarks, not with each other.
MAX_PAIRED_ROWS = 16_384


@dataclass(frozen=True)
class Layout:
    """The rows that a test uses, and the units in which their labels move.

    Groups, strata and units are numbered by the data alone, never by their names.
    """

    rows: Ints  #: row indices, unit after unit
    sizes: Ints  #: rows in each unit
    labels: Ints  #: each unit's group
    strata: Ints  #: each unit's block of permutation; clusters of one size share a block
    groups: Ints  #: the caller's code for each group
    stratified: bool  #: whether the caller's strata split the rows
    approximation: str | None

    @property
    def unit_of_row(self) -> Ints:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @property
    def group_rows(self) -> Ints:
        """The number of rows used from each group."""
        return np.bincount(self.labels, self.sizes).astype(np.intp)

    def sorted_by(self, order: Ints) -> tuple[Layout, Ints]:
        """List the same units along another order of the rows; say where each came from."""
        position = np.empty_like(order)
        position[order] = np.arange(len(order))
        position = position[self.rows]
        first = np.minimum.reduceat(position, np.cumsum(self.sizes) - self.sizes)
        units = np.argsort(first)
        rows = np.lexsort((position, first.repeat(self.sizes)))
        moved = replace(
            self,
            rows=self.rows[rows],
            sizes=self.sizes[units],
            labels=self.labels[units],
            strata=self.strata[units],
        )
        return moved, units


def arrange(
    order: Ints,
    labels: Ints,
    strata: Ints | None,
    clusters: Ints | None,
    approximation: str | None,
    seed: int,
) -> Layout:
    """Form the units. ``labels``, ``strata`` and ``clusters`` are codes from 0, one per row."""
    labels, groups = _renumber(labels[order], by_size=True)
    blocks = np.zeros(len(order), np.intp) if strata is None else _renumber(strata[order])[0]
    layout = Layout(
        order, np.ones(len(order), np.intp), labels, blocks, groups, bool(blocks.any()), None
    )
    if clusters is not None:
        layout = _merge(layout, _renumber(clusters[order])[0], blocks)
        layout = _equalise_clusters(layout, stream(seed, UNITS, 0))
    automatic = approximation == "auto"
    if automatic:
        approximation = "bins" if len(layout.sizes) > MAX_SINGLE_UNITS else None
    if approximation is not None:
        layout = _merge(layout, *draw_bins(layout.labels, layout.strata, stream(seed, UNITS, 1)))
    if automatic and len(layout.rows) > MAX_PAIRED_ROWS:
        approximation = "landmarks"
    return replace(layout, approximation=approximation) if approximation else layout


def _renumber(codes: Ints, by_size: bool = False) -> tuple[Ints, Ints]:
    """Number the codes by first appearance. Return the new codes, and the old one of each."""
    counts = np.bincount(codes)
    first = np.full(len(counts), len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    old = np.lexsort((first, counts) if by_size else (first,))
    return np.argsort(old)[codes], old


def _merge(layout: Layout, target: Ints, strata: Ints) -> Layout:
    """Join the units that share a ``target``, and drop those whose target is -1."""
    kept = np.flatnonzero(target >= 0)
    target = target.copy()
    target[kept] = _renumber(target[kept])[0]
    member = np.empty(target.max() + 1, np.intp)
    member[target[kept]] = kept
    row_target = target.repeat(layout.sizes)
    rows = np.argsort(row_target, kind="stable")[np.count_nonzero(row_target < 0) :]
    return replace(
        layout,
        rows=layout.rows[rows],
        sizes=np.bincount(row_target[rows]),
        labels=layout.labels[member],
        strata=_renumber(strata[member])[0],
    )


def _equalise_clusters(layout: Layout, rng: np.random.Generator) -> Layout:
    """Make the clusters that swap labels equal in size.

    A large cluster's mean is less noisy than a small one's, so the two are not
    exchangeable. Clusters swap within their own size if that leaves enough comparisons
    between the groups. Otherwise sizes are pooled into ever wider classes, and each
    cluster is thinned at random to the smallest of its class.
    """
    sizes, n_groups = layout.sizes, len(layout.groups)

    def comparisons(strata: Ints) -> Ints:
        table = cross_table(strata, layout.labels, n_groups)
        total = table.sum(axis=1, keepdims=True)
        return (table * (total - table) / total).sum(axis=0)

    available = comparisons(layout.strata)
    octave = np.log2(sizes).astype(np.intp)
    for size_class in (sizes, octave, octave // 2, np.zeros_like(sizes)):
        strata = np.unique(layout.strata * (sizes.max() + 1) + size_class, return_inverse=True)[1]
        # With few clusters, each one counts towards a p-value that can be small.
        if np.all(comparisons(strata) >= np.maximum(0.7 * available, np.minimum(available, 4))):
            break
    smallest = np.full(strata.max() + 1, sizes.max())
    np.minimum.at(smallest, strata, sizes)
    kept = rank_within(layout.unit_of_row, rng) < smallest[strata].repeat(sizes)
    return replace(
        layout, rows=layout.rows[kept], sizes=smallest[strata], strata=_renumber(strata)[0]
    )
