"""The default distance's kernel on all columns together: a Gaussian on the cells of their ranks.

It sees what no single column shows: dependence, and small changes in many columns.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, issparse

from sklearn_skd._arrays import chunks, combine, dense, first_places, rank_within, summer
from sklearn_skd._inference.bins import N_BINS, Bins
from sklearn_skd._inference.cells import N_CELLS, Cells
from sklearn_skd._seeds import BUNDLES, stream
from sklearn_skd._typing import Floats, Ints, Matrix

# The kernel is exp(-6 mean((u - v)²)) / 2, for ranks u and v between 0 and 1. That mean is 1/6
# between two random rows. With the half, the distance runs from 0 to 1, and a shift of all the
# columns reads about as it does in each of them.
_GAMMA, _HEIGHT = 6.0, 0.5
# All pairs of rows are compared up to this many rows. Beyond, a layer has about as many.
_LAYER_ROWS = 640
# Beyond this many rows, a layer has one row of each bin.
_MANY_ROWS = 2**15
# Sums over this many columns of products of cells are exact in float32.
_EXACT_COLUMNS = 2**14
_CHUNK_VALUES = 2**20
# A fingerprint's factors are whole numbers up to this: distinct, yet with exact sums.
_FACTOR_STEPS = 2**24


def joint_gram(cells: Cells, bins: Bins, blocks: Ints) -> tuple[Floats, Bins]:
    """Return the kernel's mean over the pairs of rows of each two bins, and those bins.

    Each bin's rows are dealt into layers, and pairs are formed within a layer. So every row
    counts, and the time grows only in proportion to them. ``blocks`` are those of the rows.
    """
    n_rows = len(bins.of_row)
    by_row = csr_array if issparse(cells.offsets) else np.ascontiguousarray
    offsets = by_row(cells.offsets)
    if n_rows <= _LAYER_ROWS and len(bins.labels) == n_rows:
        return _HEIGHT * _kernel(offsets[np.argsort(bins.of_row)]).astype(np.float64), bins
    if bins.independent_rows:
        bins, places = _rebin(cells, bins)
    else:
        places = _places_in_bins(bins, blocks)
    many = n_rows > _MANY_ROWS and len(bins.labels) >= N_BINS // 2
    return _HEIGHT * (_thin_layers if many else _thick_layers)(offsets, bins, places), bins


def _thick_layers(offsets: Matrix, bins: Bins, places: Ints) -> Floats:
    """Average over layers that hold several rows of each bin."""
    n_rows, n_bins = len(places), len(bins.labels)
    layers = places % -(-n_rows // max(_LAYER_ROWS, n_bins))
    weights = np.ones(n_rows) if bins.row_weights is None else bins.row_weights
    total, masses = np.zeros((n_bins, n_bins)), []
    for rows in _members(layers, np.argsort(layers, kind="stable")):
        add_up = summer(bins.of_row[rows], weights[rows].astype(np.float32), n_bins)
        total += add_up @ np.ascontiguousarray((add_up @ _kernel(offsets[rows])).T)
        masses.append(np.bincount(bins.of_row[rows], weights[rows], n_bins))
    return total / (np.transpose(masses) @ np.array(masses))


def _thin_layers(offsets: Matrix, bins: Bins, places: Ints) -> Floats:
    """Average over layers of one row from each bin, which need no adding up."""
    n_bins = len(bins.labels)
    # With the largest bins first, a layer holds the first so many.
    seats = np.argsort(np.argsort(-np.bincount(bins.of_row), kind="stable"))
    total, masses = np.zeros((n_bins, n_bins)), np.zeros((places.max() + 1, n_bins))
    masses[places, seats[bins.of_row]] = 1 if bins.row_weights is None else bins.row_weights
    layers = _members(places, np.argsort(places * n_bins + seats[bins.of_row]))
    for rows, weights in zip(layers, masses, strict=True):
        values, size = _kernel(offsets[rows]), len(rows)
        if bins.row_weights is not None:
            values = values * weights[:size] * weights[:size, None]
        total[:size, :size] += values
    return (total / (masses.T @ masses))[np.ix_(seats, seats)]


def _members(layers: Ints, order: Ints) -> list[Ints]:
    """Cut an order of the rows that sorts them by layer into each layer's rows."""
    return np.split(order, np.cumsum(np.bincount(layers))[:-1])


def _kernel(offsets: Matrix) -> Floats:
    """Return the Gaussian on all pairs of these rows, less 1."""
    n_rows, n_columns = offsets.shape
    if issparse(offsets):
        rows = offsets.astype(np.float64)
        squared = dense(rows @ rows.T)
    else:
        parts = chunks(n_columns, n_rows, min(_EXACT_COLUMNS * n_rows, _CHUNK_VALUES))
        blocks = (offsets[:, part].astype(np.float32) for part in parts)
        products = (block @ np.ascontiguousarray(block.T) for block in blocks)
        squared = next(products)
        for more in products:
            squared = np.add(squared, more, dtype=np.float64)
    halves = squared.diagonal() / 2
    squared -= halves
    squared -= halves[:, None]
    values = squared.astype(np.float32, copy=False)
    values *= np.float32(2 * _GAMMA / (N_CELLS**2 * n_columns))
    np.exp(values, out=values)
    values -= 1  # what is left keeps its digits in sums
    return values


def _rebin(cells: Cells, bins: Bins) -> tuple[Bins, Ints]:
    """Deal independent rows into bins, and number them there, in a way that only the cells decide.

    So neither the seed, the route, a column's unit nor any order changes the distance.
    """
    labels, keys = bins.labels[bins.of_row], _fingerprints(cells)
    sizes = np.bincount(labels)
    group_places = np.argsort(np.lexsort((np.bincount(labels, keys), sizes)))
    order, ranks = np.lexsort((keys, group_places[labels])), np.empty_like(labels)
    ranks[order] = rank_within(labels[order], stream(0, BUNDLES))
    counts = np.minimum(sizes, max(2, N_BINS // len(sizes)))
    places, within = np.divmod(ranks, counts[labels])
    of_row = (np.cumsum(counts) - counts)[labels] + within
    masses = np.bincount(of_row).astype(float)
    labels = labels[first_places(of_row)]
    return replace(bins, of_row=of_row, row_weights=None, labels=labels, masses=masses), places


def _fingerprints(cells: Cells) -> Floats:
    """Return a number for each row that tells it from the others, in any order of the columns."""
    offsets, base = cells.offsets, cells.base
    totals = offsets.sum(axis=1, dtype=np.int64) + float(base.sum())
    keys = np.zeros(len(totals))
    for part in chunks(len(base), offsets.size // len(base), _CHUNK_VALUES):
        columns = offsets[:, part].astype(np.float64)
        # Whole numbers add up exactly in any order. Each column's factor depends on it alone.
        factors = np.rint(_FACTOR_STEPS * np.sin(totals @ columns + totals.sum() * base[part]))
        keys += columns @ factors + base[part] @ factors
    return keys


def _places_in_bins(bins: Bins, blocks: Ints) -> Ints:
    """Number each bin's rows at random, but so that matched rows get one number."""
    rng = stream(0, BUNDLES)
    pieces = blocks if bins.blocks is None else combine(bins.blocks[bins.of_row], blocks)
    order = np.argsort(rng.permutation(pieces.max() + 1)[pieces] + rng.random(len(pieces)))
    places = np.empty_like(order)
    places[order] = rank_within(bins.of_row[order])
    return places
