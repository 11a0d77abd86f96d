"""From rows to the units whose labels can move, and the blocks in which they do."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sklearn_skd._arrays import combine, first_places, renumber, varies_within
from sklearn_skd._data.study import Study
from sklearn_skd._typing import Flags, Ints


@dataclass(frozen=True)
class Units:
    """The rows that can be compared, in units: single rows, or a cluster's rows in one group.

    Groups, blocks and units are numbered by the data alone, never by their names.
    """

    rows: Ints  #: row indices, unit after unit
    sizes: Ints  #: rows in each unit
    labels: Ints  #: each unit's group
    #: Each unit's block of permutation: its stratum, or its cluster if that is in several groups.
    blocks: Ints
    groups: Ints  #: the study's code for each group
    crossed: bool = False  #: whether clusters reach across strata, which the blocks then ignore

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def are_rows(self) -> bool:
        return len(self.rows) == len(self.sizes)

    @property
    def unit_of_row(self) -> Ints:
        return np.repeat(np.arange(len(self)), self.sizes)

    @property
    def group_rows(self) -> Ints:
        """The number of rows in each group."""
        return np.bincount(self.labels, self.sizes).astype(np.intp)

    def reordered(self, order: Ints) -> Units:
        """List the same units in another order."""
        rows = order
        if not self.are_rows:
            rows = np.argsort(np.argsort(order)[self.unit_of_row], kind="stable")
        return replace(
            self,
            rows=self.rows[rows],
            sizes=self.sizes[order],
            labels=self.labels[order],
            blocks=self.blocks[order],
        )


def in_mixed_strata(study: Study, rows: Ints) -> Ints:
    """Return those of the rows whose stratum holds more than one group."""
    return rows if study.strata is None else rows[_mixed(study.strata[rows], study.labels[rows])]


def form_units(study: Study, rows: Ints) -> Units:
    """Form the units of these rows, and leave out the blocks that hold only one group."""
    blocks: Ints = np.zeros(len(rows), np.intp)
    if study.strata is not None:
        blocks = renumber(study.strata[rows])
    sizes, labels, crossed = np.ones(len(rows), np.intp), study.labels[rows], False
    if study.clusters is not None:
        clusters = renumber(study.clusters[rows])
        crossed = bool(varies_within(clusters, blocks).any())
        # A cluster that lies in several groups is its own control: its parts swap labels.
        shared = varies_within(clusters, labels)[clusters]
        blocks = np.where(shared, blocks.max() + 1 + clusters, 0 if crossed else blocks)
        kept = _mixed(blocks, labels)
        units = combine(clusters[kept], labels[kept])
        first, sizes = np.flatnonzero(kept)[first_places(units)], np.bincount(units)
        rows = rows[kept][np.argsort(units, kind="stable")]
        labels, blocks = labels[first], renumber(blocks[first])
    groups = _order_groups(labels, blocks)
    codes = np.empty(groups.max() + 1, np.intp)
    codes[groups] = np.arange(len(groups))
    return Units(rows, sizes, codes[labels], blocks, groups, crossed)


def _mixed(blocks: Ints, labels: Ints) -> Flags:
    """Say which items lie in a block with more than one group."""
    kept = varies_within(blocks, labels)[blocks]
    if not kept.any():
        raise ValueError(
            "No stratum holds more than one group, so no two rows can be compared. If the strata "
            "are subjects that each belong to one group, pass them as clusters. If they are "
            "batches, the groups are confounded with them: no test can tell the two apart."
        )
    return kept


def _order_groups(labels: Ints, blocks: Ints) -> Ints:
    """Return the groups that are present, in an order that no permutation of the labels changes.

    Only groups that are spread over the blocks alike, and so are interchangeable, go by their
    first unit.
    """
    sizes = np.bincount(labels)
    spread = np.bincount(labels, blocks), np.bincount(labels, blocks * blocks % 65_521)
    order = np.lexsort((first_places(labels), *spread, sizes))
    return order[sizes[order] > 0]
