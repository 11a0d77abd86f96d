"""Passes over the rows, which add up every kernel into the entries of some summations.

Rows are streamed in tiles, so memory does not grow with the number of their pairs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sklearn_skd._arrays import chunks, squared_norms
from sklearn_skd._design.base import Features
from sklearn_skd._design.summation import Summation, Totals
from sklearn_skd._typing import Floats
from sklearn_skd.kernels._bank import KernelBank
from sklearn_skd.kernels._kernel import Formula
from sklearn_skd.kernels._rows import Pairs, Rows

#: A tile of this many kernel values stays in the processor's cache.
TILE_CELLS = 2**18
_STRIP_ROWS = 256
# A block of very wide rows is cut down to this many cells.
_BLOCK_CELLS = 2**22


@dataclass(frozen=True)
class AnchorSums:
    """One summation's sums of all that is a function of single rows."""

    #: For each full kernel, its values against the anchors, as (contrasts, entries, anchors).
    similarities: list[Floats]
    columns: list[Features]
    squares: list[Floats]  #: for each of those columns, its sum of squares over all the rows


def sum_anchor_values(
    read: Callable[[slice], Rows], bank: KernelBank, summations: Sequence[Summation]
) -> list[AnchorSums]:
    """Compare each row with the anchors. ``read`` returns some consecutive rows."""
    formulas, anchors = list(dict.fromkeys(bank.formulas)), bank.anchors
    totals = [
        [Totals(summation) for _ in range(len(formulas) + len(bank.rank_one))]
        for summation in summations
    ]
    squares: list[Any] = [0.0] * len(bank.rank_one)
    width = anchors.data.size // len(anchors)
    size = max(1, min(TILE_CELLS // len(anchors), _BLOCK_CELLS // max(width, 1)))
    for part in summations[0].slices(size):
        pairs = Pairs(read(part), anchors)
        stack = bank.values(pairs, formulas)
        values = [*stack, *bank.columns(pairs, dict(zip(formulas, stack, strict=True)))]
        squares = [
            s + squared_norms(c.T) for s, c in zip(squares, values[len(formulas) :], strict=True)
        ]
        for summation, own in zip(summations, totals, strict=True):
            block = summation.block(part)
            for total, columns in zip(own, values, strict=True):
                total.add(part, block, columns)
    results = [[total.result() for total in own] for own in totals]
    places = list(map(formulas.index, bank.formulas))
    return [AnchorSums([own[i] for i in places], own[len(formulas) :], squares) for own in results]


def sum_all_pairs(
    rows: Rows, formulas: Sequence[Formula], summations: Sequence[Summation]
) -> list[Floats]:
    """Return each summation's Gram matrices, as (formulas, entries, entries).

    Only the lower triangle of the rows' own Gram matrix is evaluated, strip by strip.
    """
    grams: list[Floats] = [np.zeros((len(formulas), s.n_entries, s.n_entries)) for s in summations]
    if not formulas:
        return grams
    parts = summations[0].slices(_STRIP_ROWS)
    blocks = [[summation.block(part) for part in parts] for summation in summations]
    buffer = np.empty(TILE_CELLS)
    for index, part in enumerate(parts):
        left, lefts = rows[part], [own[index] for own in blocks]
        # First add up the strip's rows, for each of the rows up to its own.
        strips = [
            np.empty((len(formulas), len(b.matrices), b.matrices[0].shape[0], part.stop))
            for b in lefts
        ]
        for columns in chunks(part.stop, len(left), TILE_CELLS):
            pairs = Pairs(left, rows[columns])
            tile = buffer[: len(left) * len(pairs.right)].reshape(len(left), -1)
            for number, formula in enumerate(formulas):
                formula(pairs, tile)
                for block, strip in zip(lefts, strips, strict=True):
                    strip[number, ..., columns] = block.sums(tile)
        # Then add up those other rows.
        for gram, block, strip, rights in zip(grams, lefts, strips, blocks, strict=True):
            strip[..., part] /= 2  # this square is counted again in the transpose
            crossed = np.zeros((gram.shape[1], strip.shape[0] * strip.shape[2]))
            for columns, right in zip(parts[: index + 1], rights, strict=False):
                for contrast, matrix in enumerate(right.matrices):
                    values = strip[:, contrast, :, columns].reshape(crossed.shape[1], -1)
                    crossed[right.entries] += matrix @ values.T
            gram[:, block.entries] += crossed.T.reshape(len(formulas), -1, gram.shape[1])
    return [gram + gram.transpose(0, 2, 1) for gram in grams]


def factored_gram(similarities: Floats, feature_map: Floats) -> Floats:
    """Return the Gram matrix of the entries' features, added over the contrasts."""
    n_contrasts, n_entries, n_anchors = similarities.shape
    features = similarities.swapaxes(0, 1).reshape(-1, n_anchors) @ feature_map
    features = features.reshape(n_entries, n_contrasts * feature_map.shape[1])
    return features @ features.T
