"""Bins: the independent pieces of each group, from which distances and their errors come.

Unlike bundles, they are made with the labels in view. They serve estimates, never p-values.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sklearn_skd._arrays import combine, cross_table, first_places, rank_within, renumber
from sklearn_skd._design.bundles import deal
from sklearn_skd._design.centring import Projector
from sklearn_skd._design.plan import Plan
from sklearn_skd._seeds import BUNDLES, stream
from sklearn_skd._typing import Floats, Ints

#: A study in bundles has about this many bins in all. Otherwise each unit is one.
N_BINS = 256
# Strata that hold different groups may need more, up to this many.
_MAX_BINS = 1024
# A fitted chance of being in a group is kept this far from 0.
_MIN_CHANCE = 0.01


@dataclass(frozen=True)
class Bins:
    """Bins of whole units, each within one group."""

    of_row: Ints  #: the bin of each of the units' rows
    row_weights: Floats | None  #: each row's weight in its bin, if they differ
    labels: Ints
    blocks: Ints | None  #: only bins of one block are like with like
    masses: Floats  #: each bin's weight in its group
    classes: Ints  #: the study's code for each group
    n_classes: int
    n_units: Ints  #: in each group
    #: Whether the units are single rows, with neither blocks nor covariates.
    independent_rows: bool
    #: Regresses out blocks and covariates, where the bins are units. Otherwise the masses do.
    projector: Projector | None = None


def make_bins(plan: Plan) -> Bins:
    units, rng = plan.units, stream(plan.seed, BUNDLES, 0, 0)
    labels, classes, n_classes = units.labels, units.groups, len(plan.comparison.classes)
    if plan.outcome is not None:  # the lower half of an outcome against its upper half
        values = plan.outcome[0, labels]
        upper = values > np.median(values)
        labels = (upper if upper.any() else values == values.max()).astype(np.intp)
        classes, n_classes = np.arange(2), 2
    stratified = bool(units.blocks.any())
    adjusted = plan.projector is not None and plan.projector.basis is not None
    n_groups, blocks = len(classes), units.blocks
    bins: Ints = np.arange(len(units))
    replicates = blocks
    if plan.dealt and stratified:
        # A replicate holds whole pieces of strata, and has a bin for each group.
        per_bundle = max(1, N_BINS // (n_groups * (plan.dealt.bundles.max() + 1)))
        blocks, within = deal(plan.dealt.pieces, per_bundle, rng)
        replicates = plan.dealt.bundles * per_bundle + within
        if n_groups > 2:
            replicates = _of_like_pieces(replicates, plan.dealt.bundles, blocks, labels)
        bins = combine(replicates, labels)
    elif plan.dealt:
        # A bin's units lie close together in the stream of rows, but are otherwise at random.
        order = np.argsort(plan.dealt.bundles + rng.random(len(units)))
        ranks, sizes = np.empty(len(units), np.intp), np.bincount(labels)
        ranks[order] = rank_within(labels[order])
        counts = np.minimum(sizes, max(2, N_BINS // n_groups))
        bins = combine(labels, ranks * counts[labels] // sizes[labels])

    weights: Floats = np.ones(len(units))
    if plan.dealt and adjusted and plan.projector is not None:
        members = np.eye(n_groups)[labels]
        odds = 1 / np.maximum(members - plan.projector(members), _MIN_CHANCE)
        weights = odds[np.arange(len(units)), labels] / odds.sum(axis=1)
    elif plan.dealt and stratified:
        weights = _overlap_weights(labels, blocks)
    first = first_places(bins)
    return Bins(
        bins.repeat(units.sizes),
        (weights / units.sizes).repeat(units.sizes) if plan.dealt else None,
        labels[first],
        renumber(replicates[first]) if stratified else None,
        np.bincount(bins, weights).astype(float),
        classes,
        n_classes,
        np.bincount(labels),
        units.are_rows and not (stratified or adjusted),
        plan.projector if adjusted and not plan.dealt else None,
    )


def _of_like_pieces(replicates: Ints, bundles: Ints, pieces: Ints, labels: Ints) -> Ints:
    """Split the replicates, so that all the pieces of one hold the same groups.

    Otherwise a group that some strata lack would be confounded with them.
    """
    present = np.packbits(cross_table(pieces, labels, labels.max() + 1) > 0, axis=1)
    patterns = np.unique(present, axis=0, return_inverse=True)[1].ravel()[pieces]
    for coarser in (replicates, bundles, bundles % 2):
        split = combine(coarser, patterns)
        if combine(split, labels).max() < _MAX_BINS:
            return split
    return replicates


def _overlap_weights(labels: Ints, blocks: Ints) -> Floats:
    """Give each group the same weight in a block: the more, the better they can be compared.

    For two groups these are the weights of Cochran, Mantel and Haenszel.
    """
    cells = combine(blocks, labels)
    sizes, block_of_cell = np.bincount(cells), blocks[first_places(cells)]
    harmonic = 1 / np.bincount(block_of_cell, 1 / sizes)
    # A block of one group compares nothing, but no bin may be left without weight.
    harmonic[np.bincount(block_of_cell) == 1] = 1e-9
    return harmonic[blocks] / sizes[cells]
