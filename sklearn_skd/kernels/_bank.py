"""The kernel bank: every kernel of a test, fitted to the pooled rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sklearn_skd._typing import Floats, Matrix
from sklearn_skd.kernels._family import Grid
from sklearn_skd.kernels._kernel import Formula, Kernel
from sklearn_skd.kernels._rows import Pairs, Pool, Rows


@dataclass(frozen=True)
class KernelBank:
    """Fitted views and kernels, which can be evaluated on any rows.

    ``full`` kernels have a value for each pair of rows. The others are ``rank_one``: each is a
    set of columns, and stands for the linear kernel on each of them. ``anchors`` are the
    pooled rows, or landmarks among them. Whitening and a row's mean similarity refer to them.
    """

    full: tuple[Kernel, ...]
    rank_one: tuple[Kernel, ...]
    anchors: Rows

    @classmethod
    def fit(cls, grids: Sequence[Grid], pool: Pool, probe: Pairs, anchors: Rows) -> KernelBank:
        """Fit the views to the pool, and the bandwidths to the probe's pairs of its rows."""
        usable = [g for g in grids if not (g.max_columns and pool.is_wider_than(g.max_columns))]
        if not usable:
            raise ValueError("More columns vary than any family's max_columns allows. Raise it.")
        kernels = [kernel for grid in usable for kernel in grid.build(pool, probe)]
        full = tuple(kernel for kernel in kernels if not kernel.rank_one)
        return cls(full, tuple(kernel for kernel in kernels if kernel.rank_one), anchors)

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        return self.full + self.rank_one

    @property
    def formulas(self) -> list[Formula]:
        """The formula of each full kernel, before any whitening."""
        return [kernel.formula for kernel in self.full if kernel.formula]

    def values(self, pairs: Pairs, formulas: Sequence[Formula]) -> Floats:
        """Return the formulas' values as one stack, of shape (formulas, left rows, right rows)."""
        stack = np.empty((len(formulas), len(pairs.left), len(pairs.right)))
        for formula, out in zip(formulas, stack, strict=True):
            formula(pairs, out)
        return stack

    def columns(self, pairs: Pairs, known: dict[Formula, Floats]) -> list[Matrix]:
        """Return each rank-one kernel's columns, for the left rows of pairs with the anchors.

        ``known`` holds the formulas that have been evaluated on those pairs already.
        """
        return [kernel.columns(pairs, known) for kernel in self.rank_one]
