"""How the rows are added up into the entries of a Gram matrix, block after block."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.sparse import csr_array, issparse

from sklearn_skd._arrays import dense, summer
from sklearn_skd._memory import check_memory
from sklearn_skd._typing import Floats, Ints, Matrix

# Sums of sparse columns stay sparse if they would take more cells than this (256 MiB).
_DENSE_CELLS = 2**25
_BLOCK_ROWS = 4096


class Block(Protocol):
    """The weights that some consecutive rows have in some entries."""

    @property
    def entries(self) -> Ints | slice: ...

    @property
    def matrices(self) -> Sequence[Matrix] | Floats:
        """For each contrast, the weights as (entries, rows)."""

    def sums(self, values: Matrix) -> Floats:
        """Return the weighted sums of the rows' values, as (contrasts, entries, columns)."""


@dataclass(frozen=True)
class PlainBlock:
    """A block that holds its weights as they are."""

    entries: Ints | slice
    matrices: Sequence[Matrix] | Floats

    def sums(self, values: Matrix) -> Floats:
        if isinstance(self.matrices, np.ndarray):
            flat = self.matrices.reshape(-1, values.shape[0]) @ values
            return flat.reshape(len(self.matrices), -1, values.shape[1])
        return np.stack([dense(matrix @ values) for matrix in self.matrices])


class Summation:
    """Weighted sums of the rows. Each contrast has the same number of them: the entries."""

    n_contrasts = 1
    n_entries: int
    #: No block reaches across one of these rows. The first is 0, and the last their number.
    edges: Sequence[int]
    #: To be regressed out of the values: a basis (rows, m), and its sums (contrasts, entries, m).
    regression: tuple[Floats, Floats] | None = None

    def block(self, rows: slice) -> Block:
        raise NotImplementedError

    def slices(self, size: int) -> list[slice]:
        """Cut the rows into blocks of at most this size."""
        slices = []
        for start, stop in zip(self.edges[:-1], self.edges[1:], strict=True):
            parts = -(-(stop - start) // size)
            cuts = [start + (stop - start) * i // parts for i in range(parts + 1)]
            slices += list(map(slice, cuts[:-1], cuts[1:]))
        return slices

    def totals(self, values: Matrix) -> Matrix:
        """Return the sums of the rows' values: for each contrast, as (entries, columns)."""
        totals = Totals(self)
        for rows in self.slices(_BLOCK_ROWS):
            totals.add(rows, self.block(rows), values[rows])
        return totals.result()


class Means(Summation):
    """The weighted mean of the rows in each cell."""

    def __init__(self, cells: Ints, weights: Floats | None = None) -> None:
        weights = np.ones(len(cells)) if weights is None else weights
        self.masses = np.bincount(cells, weights)
        self.cells, self.shares = cells, weights / self.masses[cells]
        self.n_entries, self.edges = len(self.masses), [0, len(cells)]

    def block(self, rows: slice) -> Block:
        entries, cells = np.unique(self.cells[rows], return_inverse=True)
        return PlainBlock(entries, [summer(cells, self.shares[rows])])


class Totals:
    """A summation's running sums of some columns."""

    def __init__(self, summation: Summation) -> None:
        self._summation = summation
        self._sums: Matrix = None
        self._projection: Floats | float = 0.0

    def add(self, rows: slice, block: Block, values: Matrix) -> None:
        summation = self._summation
        shape = summation.n_contrasts, summation.n_entries, values.shape[1]
        if self._sums is None:
            wide = issparse(values) and np.prod(shape) > _DENSE_CELLS and not summation.regression
            if not wide:
                request = f"Sums of {shape[2]:,} columns, for {shape[0]} contrast(s) of the groups,"
                check_memory(8.0 * np.prod(shape), request, "Use fewer columns or groups")
            self._sums = [csr_array(shape[1:])] * shape[0] if wide else np.zeros(shape)
        if isinstance(self._sums, np.ndarray):
            self._sums[:, block.entries] += block.sums(values)
        else:
            place = summer(np.arange(shape[1])[block.entries], n_codes=shape[1])
            parts = (place @ csr_array(matrix) @ values for matrix in block.matrices)
            self._sums = [total + part for total, part in zip(self._sums, parts, strict=True)]
        if summation.regression:
            self._projection = self._projection + summation.regression[0][rows].T @ values

    def result(self) -> Matrix:
        """Return the sums: for each contrast, a matrix of shape (entries, columns)."""
        regression = self._summation.regression
        return self._sums - regression[1] @ self._projection if regression else self._sums
