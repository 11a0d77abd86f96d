"""The witness: how near a new row lies to each group's mean embedding."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from sklearn import get_config

from sklearn_skd._typing import Floats, Matrix
from sklearn_skd.kernels._kernel import Kernel
from sklearn_skd.kernels._rows import Pairs, Rows, as_matrix

_BLOCK_CELLS = 2**20


@dataclass(frozen=True)
class Witness:
    """``features @ coefficients + offsets``, with one column for each group.

    The features are the kernel's values against the anchors, or one column of its view.
    """

    kernel: Kernel
    anchors: Rows
    coefficients: Floats
    offsets: Floats
    column: int
    sparse: bool

    def __call__(self, X: Matrix) -> Floats:
        anchors = Rows(self.anchors.data, self.anchors.index)  # its views are not kept
        cells = min(_BLOCK_CELLS, int(get_config()["working_memory"] * 2**20) // 64)
        step = max(1, cells // len(self.coefficients))
        scores = np.empty((X.shape[0], len(self.offsets)))
        for start in range(0, len(scores), step):
            rows = Rows(as_matrix(X[start : start + step], self.sparse))
            scores[start : start + step] = self._features(rows, anchors) @ self.coefficients
        return scores + self.offsets

    def _features(self, rows: Rows, anchors: Rows) -> Floats:
        if self.kernel.formula is None:
            return as_matrix(rows.view(self.kernel.view)[:, [self.column]], sparse=False)
        out = np.empty((len(rows), len(anchors)))
        return self.kernel.formula.evaluate(Pairs(rows, anchors), out)
