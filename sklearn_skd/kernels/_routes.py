"""Routes from rows to the units' Gram matrices: all pairs, cells, and landmarks.

An entry of a unit Gram matrix is the kernel's mean over the rows of two units.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse, vstack

from sklearn_skd._engine.bins import rank_within
from sklearn_skd._engine.centring import averager
from sklearn_skd._engine.design import cross_table
from sklearn_skd._engine.layout import MAX_SINGLE_UNITS, Layout
from sklearn_skd._engine.seeds import LANDMARKS, stream
from sklearn_skd._typing import Floats, Ints, Matrix
from sklearn_skd.kernels._cells import find_cells
from sklearn_skd.kernels._formulas import inner
from sklearn_skd.kernels._kernel import Formula
from sklearn_skd.kernels._rows import Pairs, Pool, Rows, View

TILE = 512
N_LANDMARKS = 512
_POOL_ROWS = 4096


class Sweep(NamedTuple):
    """What one pass over the rows yields."""

    grams: Floats  #: (formulas, units, units)
    columns: list[Matrix]  #: each view's unit means
    unbiased: Floats | None = None  #: for distances, where ``grams`` only approximate


class AllPairs:
    """Every row against every other, in tiles if units hold several rows."""

    def __init__(self, X: Matrix, layout: Layout) -> None:
        self._units = layout.unit_of_row
        self._single = len(layout.rows) == len(layout.sizes)
        self.anchors: Rows
        self.anchors = self.pool = Pool(X[layout.rows], layout.rows)
        self.probe = Pairs(self.pool, self.pool) if self._single else _probe(self.pool)

    def sweep(self, formulas: list[Formula], views: list[View]) -> Sweep:
        columns = [self.pool.view(view) for view in views]
        if not self._single:
            average = averager(self._units)
            grams = _tiled(self.pool, self._units, formulas)
            return Sweep(grams, [average @ values for values in columns])
        grams = np.empty((len(formulas), len(self.pool), len(self.pool)))
        for formula, gram in zip(formulas, grams, strict=True):
            formula.evaluate(self.probe, gram)
        self.probe.known.clear()
        return Sweep(grams, columns)

    def anchor_weights(self, formula: int, unit_weights: Floats) -> Floats:
        """Return the weights on the anchors that give this sum of the units' embeddings."""
        return (unit_weights / np.bincount(self._units)[:, None])[self._units]


class Cells:
    """All pairs of cells, weighted by how often each occurs in each unit."""

    def __init__(self, X: Matrix, layout: Layout, pool: Pool, cells: Ints, middles: Ints) -> None:
        self.pool, self.probe, self.anchors = pool, _probe(pool), Rows(X[middles], middles)
        counts = cross_table(layout.unit_of_row, cells, len(middles))
        self._shares = counts / layout.sizes[:, None]

    def sweep(self, formulas: list[Formula], views: list[View]) -> Sweep:
        shares, pairs = self._shares, Pairs(self.anchors, self.anchors)
        tile = np.empty((len(self.anchors), len(self.anchors)))
        grams = np.empty((len(formulas), len(shares), len(shares)))
        for formula, gram in zip(formulas, grams, strict=True):
            gram[:] = shares @ formula.evaluate(pairs, tile) @ shares.T
        return Sweep(grams, [shares @ self.anchors.view(view) for view in views])

    def anchor_weights(self, formula: int, unit_weights: Floats) -> Floats:
        return self._shares.T @ unit_weights


class Landmarks:
    """Every row against a few hundred others (Nyström), in one streamed pass."""

    def __init__(self, X: Matrix, layout: Layout, pool: Pool, rng: np.random.Generator) -> None:
        self._X, self._layout, self._rng = X, layout, rng
        self.pool, self.probe = pool, _probe(pool)

    def sweep(self, formulas: list[Formula], views: list[View]) -> Sweep:
        self.anchors = self.pool[:N_LANDMARKS]
        own = Pairs(self.anchors, self.anchors)
        self._whiteners = [_whitener(f, own) for f in formulas]
        rows, units = self._layout.rows, self._layout.unit_of_row
        self._features, columns = self._project(rows, units, formulas, views)
        grams = np.empty((len(formulas), units[-1] + 1, units[-1] + 1))
        for gram, features in zip(grams, self._features, strict=True):
            gram[:] = features @ features.T

        # What the landmarks miss is measured on a few random rows of each unit. The sum
        # is unbiased for the all-pairs matrix, so distances keep their meaning.
        few = rank_within(units, self._rng) < max(1, _POOL_ROWS // (units[-1] + 1))
        rows, units = rows[few], units[few]
        unbiased = grams + _tiled(Rows(self._X[rows], rows), units, formulas)
        for gram, features in zip(
            unbiased, self._project(rows, units, formulas, [])[0], strict=True
        ):
            gram -= features @ features.T
        return Sweep(grams, columns, unbiased)

    def anchor_weights(self, formula: int, unit_weights: Floats) -> Floats:
        return self._whiteners[formula] @ (self._features[formula].T @ unit_weights)

    def _project(
        self, rows: Ints, units: Ints, formulas: list[Formula], views: list[View]
    ) -> tuple[list[Floats], list[Matrix]]:
        """Return the units' mean Nyström features for each formula, and their mean views."""
        means = np.zeros((len(formulas), units[-1] + 1, len(self.anchors)))
        tile = np.empty((TILE, len(self.anchors)))
        parts: list[list[Matrix]] = [[] for _ in views]
        owners = []
        for part, span, average in _blocks(units):
            block = Rows(self._X[rows[part]], rows[part])
            pairs = Pairs(block, self.anchors)
            for formula, mean in zip(formulas, means, strict=True):
                mean[span] += average @ formula.evaluate(pairs, tile[: len(block)])
            for view, collected in zip(views, parts, strict=True):
                collected.append(average @ block.view(view))
            owners.append(np.arange(span.start, span.stop))
        total = averager(np.concatenate(owners)).sign()
        columns = [total @ (vstack(p, "csr") if issparse(p[0]) else np.vstack(p)) for p in parts]
        return [m @ w for m, w in zip(means, self._whiteners, strict=True)], columns


Route = AllPairs | Cells | Landmarks


def choose_route(X: Matrix, layout: Layout, seed: int) -> Route:
    """Return the layout's route, or the shortcut of cells if the rows allow it."""
    large = layout.approximation and len(layout.rows) > _POOL_ROWS
    if not large and layout.approximation != "landmarks":
        return AllPairs(X, layout)
    rng = stream(seed, LANDMARKS)
    rows = rng.choice(layout.rows, min(_POOL_ROWS, len(layout.rows)), replace=False)
    pool = Pool(X[rows], rows)
    # Trying the pool first spares most data a sort of all their rows.
    narrow = large and find_cells(pool.data, np.arange(len(pool))) is not None
    if narrow and (found := find_cells(X, layout.rows)):
        return Cells(X, layout, pool, *found)
    if layout.approximation == "landmarks":
        return Landmarks(X, layout, pool, rng)
    return AllPairs(X, layout)


def _probe(pool: Pool) -> Pairs:
    """Return a square of evenly spaced rows, from which the grids are set."""
    rows = pool[:: -(-len(pool) // MAX_SINGLE_UNITS)]
    return Pairs(rows, rows)


def _blocks(units: Ints) -> Iterator[tuple[slice, slice, csr_array]]:
    """Cut the rows into blocks. Yield each with its units, and its share of their means."""
    shares = 1 / np.bincount(units)
    for start in range(0, len(units), TILE):
        part = units[start : start + TILE]
        edges = part.searchsorted(np.arange(part[0], part[-1] + 2))
        average = csr_array((shares[part], np.arange(len(part)), edges))
        yield slice(start, start + TILE), slice(part[0], part[-1] + 1), average


def _tiled(rows: Rows, units: Ints, formulas: list[Formula]) -> Floats:
    """Stream the lower triangle of each Gram matrix into means over units."""
    grams = np.zeros((len(formulas), units[-1] + 1, units[-1] + 1))
    blocks = [(rows[part], span, average) for part, span, average in _blocks(units)]
    buffer = np.empty(TILE * TILE)
    for i, (left, left_span, left_average) in enumerate(blocks):
        for right, right_span, right_average in blocks[: i + 1]:
            pairs = Pairs(left, right)
            tile = buffer[: len(left) * len(right)].reshape(len(left), len(right))
            for formula, gram in zip(formulas, grams, strict=True):
                means = right_average @ (left_average @ formula.evaluate(pairs, tile)).T
                gram[right_span, left_span] += means / 2 if left is right else means
    return grams + grams.transpose(0, 2, 1)


def _whitener(formula: Formula, landmarks: Pairs) -> Floats:
    """Return W, such that ``k(x, landmarks) @ W`` are the Nyström features of x."""
    gram = formula.evaluate(landmarks, np.empty((len(landmarks.left), len(landmarks.left))))
    if np.trace(gram) <= 0 or gram.sum() < 0 or formula.measure[0] is inner:
        # On differences of rows, the energy's kernel is positive and the linear one has no origin.
        gram = gram - gram.mean(axis=0)
        gram -= gram.mean(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(gram)
    kept = values > 1e-11 * np.abs(values).max()
    return vectors[:, kept] / np.sqrt(values[kept])
