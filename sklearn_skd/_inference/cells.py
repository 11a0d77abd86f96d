"""Each column's values as sixteen cells of their ranks, which no unit or outlier changes.

The ranks are those of a pool in which every group has the same weight. So the cells estimate
the same thing whatever the groups' sizes.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array, hstack, issparse

from sklearn_skd._arrays import chunks, dense, summer
from sklearn_skd._typing import Floats, Ints, Matrix

N_CELLS = 16
# The pool holds about this many order statistics, and no fewer than N_CELLS of a large group.
_POOL_SIZE = 4096
_CHUNK_VALUES = 2**20


@dataclass(frozen=True)
class Cells:
    """The cell of a value is ``offsets[row, column] + base[column]``, from 0 to 15."""

    offsets: Matrix  #: sparse if the data are, as a zero lies in its column's base cell
    base: Ints
    n_occupied: Ints  #: the number of each column's cells that hold a value

    def __getitem__(self, columns: slice | Ints) -> Cells:
        return Cells(self.offsets[:, columns], self.base[columns], self.n_occupied[columns])

    @property
    def n_looks(self) -> Floats:
        """About how many independent estimates each column's overlapping ranges are worth."""
        return np.where(self.n_occupied > 1, self.n_occupied / 2, 0)

    def informative(self) -> Cells:
        """Drop the constant columns, unless they may be events that the sample has missed.

        Beside columns of events they stay, or the number of columns would grow with the sample.
        """
        keep_all = self.n_occupied.min() > 1 or (self.n_occupied == 2).any()
        return self if keep_all else self[np.flatnonzero(self.n_occupied > 1)]

    def histograms(self, bins: Ints, weights: Floats | None = None) -> Floats:
        """Return the share of each bin's rows that lies in each cell, as (bins, columns, cells)."""
        masses, n_columns = np.bincount(bins, weights), len(self.base)
        starts = np.arange(n_columns) * N_CELLS + self.base
        if issparse(self.offsets):
            stored = self.offsets.tocoo()
            places = bins[stored.row] * (n_columns * N_CELLS) + starts[stored.col] + stored.data
            weights = None if weights is None else weights[stored.row]
        else:
            places = (bins[:, None] * (n_columns * N_CELLS) + starts + self.offsets).ravel()
            weights = None if weights is None else weights.repeat(n_columns)
        counts = np.bincount(places, weights, len(masses) * n_columns * N_CELLS)
        shares = counts.reshape(len(masses), n_columns, N_CELLS) / masses[:, None, None]
        if issparse(self.offsets):
            shares[:, np.arange(n_columns), self.base] += 1 - shares.sum(axis=2)
        return shares


def rank_cells(X: Matrix, rows: Ints, labels: Ints) -> Cells:
    """Return the cells of ``X[rows]``, whose groups are ``labels``."""
    sizes = np.bincount(labels)
    quota = min(int(sizes.max()), max(N_CELLS, _POOL_SIZE // len(sizes)))
    if issparse(X):
        return _sparse_cells(csc_array(X[rows]), labels, quota)
    members = _members(labels)
    offsets = np.empty((len(rows), X.shape[1]), np.int8, order="F")
    n_occupied = np.empty(X.shape[1], np.intp)
    for part in chunks(X.shape[1], X.shape[0], _CHUNK_VALUES):
        columns = np.array(X[:, part].T, np.float64, order="C").take(rows, axis=1)
        cells, n_occupied[part] = _digitise(columns, _cuts(columns, members, quota))
        offsets[:, part] = cells.T
    return Cells(offsets, np.zeros(X.shape[1], np.intp), n_occupied)


def _members(labels: Ints) -> list[Ints]:
    """Return the groups' rows, as (groups, rows) for each size: those are sorted together."""
    sizes, by_group = np.bincount(labels), np.argsort(labels, kind="stable")
    own_sizes = sizes.repeat(sizes)
    return [by_group[own_sizes == size].reshape(-1, size) for size in np.unique(sizes)]


def _cuts(columns: Floats, members: list[Ints], quota: int) -> Floats:
    """Return the lowest value of each cell but the first, as (cuts, columns, 1)."""
    parts = []
    for rows in members:
        values = columns.take(rows, axis=1)
        values.sort(axis=2)
        evenly = (2 * np.arange(quota) + 1) * rows.shape[1] // (2 * quota)
        parts.append(values.take(evenly, axis=2).reshape(len(columns), -1))
    pool = np.hstack(parts)
    pool.sort(axis=1)
    levels = np.arange(1, N_CELLS)[:, None, None] * pool.shape[1]
    quantiles = pool.T[levels.ravel() // N_CELLS, :, None]
    # All the values that tie with a quantile go to the side on which their mid-rank lies.
    twice_rank = ((pool < quantiles).view(np.int8) + (pool <= quantiles)).sum(
        axis=2, dtype=np.int32, keepdims=True
    )
    above = N_CELLS * twice_rank >= 2 * levels
    # Raising a 0 gives a subnormal number, which is as intended.
    with np.errstate(under="ignore", over="ignore"):
        return np.where(above, quantiles, np.nextafter(quantiles, np.inf))


def _digitise(columns: Floats, cuts: Floats) -> tuple[Matrix, Ints]:
    """Return each value's cell, and the number of cells that each column occupies."""
    cells = np.zeros(columns.shape, np.int8)
    for cut in cuts:
        cells += (columns >= cut).view(np.int8)
    occupied = np.bitwise_or.reduce(np.left_shift(1, cells, dtype=np.int32), axis=1)
    return cells, (occupied[:, None] >> np.arange(N_CELLS) & 1).sum(axis=1)


def _sparse_cells(X: csc_array, labels: Ints, quota: int) -> Cells:
    """Return the same cells as for dense data, in time that follows the stored values."""
    sizes, add_up = np.bincount(labels)[:, None], summer(labels)
    n_pooled, members = quota * len(sizes), _members(labels)

    def pooled_below(counts: Floats) -> Ints:
        """Count the pool's values among each group's lowest ``counts``."""
        return np.ceil(counts * quota / sizes - 0.5).sum(axis=0).astype(np.intp)

    negative, not_positive = np.empty((2, X.shape[1]), np.intp)
    for part in chunks(X.shape[1], len(sizes), _CHUNK_VALUES):
        negative[part] = pooled_below(dense(add_up @ (X[:, part] < 0)))
        not_positive[part] = pooled_below(sizes - dense(add_up @ (X[:, part] > 0)))
    base = np.minimum(N_CELLS * (negative + not_positive) // (2 * n_pooled), N_CELLS - 1)

    # Where every quantile is 0, the other values lie in the first or the last cell.
    rare = (negative <= n_pooled // N_CELLS) & (not_positive > (N_CELLS - 1) * n_pooled // N_CELLS)
    ends = X[:, rare]
    ends.eliminate_zeros()
    cells = np.where(ends.data > 0, N_CELLS - 1, 0) - base[rare].repeat(np.diff(ends.indptr))
    blocks = [csc_array((cells.astype(np.int8), ends.indices, ends.indptr), shape=ends.shape)]
    common, n_occupied = np.flatnonzero(~rare), np.ones(X.shape[1], np.intp)
    for side in (ends > 0, ends < 0):
        n_occupied[rare] += side.sum(axis=0) > 0
    for part in chunks(len(common), X.shape[0], _CHUNK_VALUES):
        columns = np.array(dense(X[:, common[part]]).T, np.float64, order="C")
        cells, n_occupied[common[part]] = _digitise(columns, _cuts(columns, members, quota))
        blocks.append(csc_array(cells.T - base[common[part]].astype(np.int8)))
    places = np.argsort(np.concatenate([np.flatnonzero(rare), common]))
    return Cells(hstack(blocks, "csc")[:, places], base, n_occupied)
