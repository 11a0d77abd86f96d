"""Random bins of equal size, whose labels are permuted in place of the rows'.

Bins drawn at random within a group and a stratum are exchangeable whenever their members
are (Domingo-Enrich, Dwivedi and Mackey, "Cheap permutation testing").
"""

import numpy as np

from sklearn_skd._engine.design import cross_table
from sklearn_skd._typing import Ints

_TARGET_BINS = 256
_MAX_BINS = 1200
_BINS_PER_GROUP = 32
_MAX_MATCHES = 16


def rank_within(cells: Ints, rng: np.random.Generator) -> Ints:
    """Number the members of each cell from 0, in random order."""
    order = rng.permutation(len(cells))
    narrow = cells.astype(np.min_scalar_type(cells.max()))  # sorts in linear time
    order = order[np.argsort(narrow[order], kind="stable")]
    counts = np.bincount(cells)
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(cells)) - (np.cumsum(counts) - counts).repeat(counts)
    return ranks


def draw_bins(labels: Ints, strata: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Return each unit's bin (-1 for the few left over) and that bin's stratum."""
    n_groups = int(labels.max()) + 1
    table = cross_table(strata, labels, n_groups)
    cells = strata * n_groups + labels
    ranks = rank_within(cells, rng)
    smallest = table.sum(axis=0).min()
    per_group = min(_BINS_PER_GROUP, max(2, _MAX_BINS // (2 * n_groups)))
    widest = max(1, min(len(labels) // _TARGET_BINS, smallest // per_group))

    # Of the widths that are wide enough, take the one that leaves the fewest units over.
    widths = np.unique(
        np.linspace(-(-widest // (2 + 2 * (len(table) > 1))), widest, 512).astype(int)
    )
    counts, repeats = np.unique(table, return_counts=True)
    waste = (counts % widths[:, None]) @ repeats
    width = widths[::-1][np.argmin(waste[::-1])]
    n_bins = table // width
    if len(table) > 1 and (waste.min() > 0.1 * len(labels) or not _thinnable(n_bins)):
        return _bin_matched_sets(table, labels, strata, ranks, rng)
    n_bins = _thin(n_bins).ravel()
    first_bin = np.cumsum(n_bins) - n_bins
    return np.where(ranks // width < n_bins[cells], first_bin[cells] + ranks // width, -1), strata


def _thinnable(n_bins: Ints) -> bool:
    """Whether each group has bins, and the strata are few enough to keep them all."""
    return bool(n_bins.sum(axis=0).min() > 0 and np.count_nonzero(n_bins) <= _MAX_BINS // 4)


def _thin(n_bins: Ints) -> Ints:
    """Cap the largest cells. Beside a tiny group, more rows of a huge one add nothing."""
    caps = np.arange(1, _MAX_BINS + 1)
    totals = np.minimum(n_bins[n_bins > 0], caps[:, None]).sum(axis=1)
    return np.minimum(n_bins, max(2, int((totals <= _MAX_BINS).sum())))


def _bin_matched_sets(
    table: Ints, labels: Ints, strata: Ints, ranks: Ints, rng: np.random.Generator
) -> tuple[Ints, Ints]:
    """Bin strata that are too small to fill bins of their own, such as pairs.

    Each stratum is dealt into matched sets, one for each unit of its rarest group. Sets
    of one composition are stacked, and a stack is permuted as if it were one set.
    """
    n_sets = np.where(table > 0, table, table.max()).min(axis=1)
    matched_set = (np.cumsum(n_sets) - n_sets)[strata] + ranks % n_sets[strata]
    slot = ranks // n_sets[strata]
    used = slot < _MAX_MATCHES
    members = cross_table(matched_set[used], labels[used], table.shape[1]).astype(np.uint8)
    _, example, kind = np.unique(
        members.view(f"V{table.shape[1]}").ravel(), return_index=True, return_inverse=True
    )
    kinds = members[example]
    # A set that holds one group alone has nothing to permute.
    counts = np.bincount(kind) * (np.count_nonzero(kinds, axis=1) > 1)
    units = kinds.sum(axis=1, dtype=np.intp)
    height = max(1, counts @ units // (2 * _TARGET_BINS))
    height = min(height, *(counts[kinds[:, group] > 0].max() for group in range(table.shape[1])))
    n_stacks = counts // max(1, height)
    stack = rank_within(kind, rng) // max(1, height)
    used &= (stack < n_stacks[kind])[matched_set]
    stack = ((np.cumsum(n_stacks) - n_stacks)[kind] + stack)[matched_set]
    return np.where(used, (stack * table.shape[1] + labels) * _MAX_MATCHES + slot, -1), stack
