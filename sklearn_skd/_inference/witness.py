"""The witness: how near a new row lies to each group's mean embedding."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.sparse import issparse
from sklearn import get_config

from sklearn_skd._arrays import as_matrix, chunks, dense
from sklearn_skd._inference.summary import Summary
from sklearn_skd._typing import Floats, Matrix
from sklearn_skd.kernels._kernel import Kernel
from sklearn_skd.kernels._measures import Precomputed
from sklearn_skd.kernels._rows import Pairs, Rows
from sklearn_skd.kernels._whitening import feature_map, regularised_inverse

_BLOCK_CELLS = 2**20
# A block's distances, kernel values and temporaries take about this many bytes for each cell.
_BYTES_PER_CELL = 64


@dataclass(frozen=True)
class Witness:
    """``features @ coefficients + offsets``, with one column for each of the study's groups.

    The features are the kernel's values against the anchors, or one column of its view.
    """

    kernel: Kernel
    anchors: Rows
    coefficients: Floats
    offsets: Floats
    compared: np.ndarray  #: which of the groups were
    column: int
    sparse: bool

    def __call__(self, X: Matrix) -> Floats:
        anchors = Rows(self.anchors.data, self.anchors.index)  # its views are not kept
        cells = min(_BLOCK_CELLS, int(get_config()["working_memory"] * 2**20) // _BYTES_PER_CELL)
        scores = np.empty((X.shape[0], len(self.offsets)))
        for part in chunks(len(scores), len(anchors) if self.kernel.formula else 1, cells):
            rows = Rows(as_matrix(X[part], self.sparse).astype(np.float64, copy=False))
            scores[part] = self._features(rows, anchors) @ self.coefficients
        scores += self.offsets
        # Nothing is known of a group that was not compared, so it never comes first.
        scores[:, ~self.compared] = scores[:, self.compared].min(axis=1, keepdims=True) - 1
        return scores

    def _features(self, rows: Rows, anchors: Rows) -> Floats:
        if self.kernel.rank_one or self.kernel.formula is None:
            return dense(self.kernel.columns(Pairs(rows, anchors))[:, [self.column]])
        return self.kernel.formula(Pairs(rows, anchors))


def fit_witness(summary: Summary, index: int, column: int) -> Witness:
    """Return the witness of the bank's kernel number ``index``."""
    bank, bins = summary.bank, summary.bins
    kernel, anchors = bank.kernels[index], bank.anchors
    if kernel.rank_one:
        coefficients, offsets = _rank_one(summary, index, column)
    else:
        coefficients, offsets = _full(summary, index)
    compared = np.isin(np.arange(bins.n_classes), bins.classes)
    order = np.zeros(bins.n_classes, np.intp)
    order[bins.classes] = np.arange(len(bins.classes))
    needs_rows = kernel.formula is not None and not isinstance(kernel.formula.measure, Precomputed)
    kept = Rows(anchors.data if needs_rows else np.empty((len(anchors), 0)), anchors.index)
    sparse = issparse(anchors.data)
    return Witness(kernel, kept, coefficients[:, order], offsets[order], compared, column, sparse)


def _rank_one(summary: Summary, index: int, column: int) -> tuple[Floats, Floats]:
    bank = summary.bank
    feature = dense(summary.columns[index - len(bank.full)][:, [column]])[:, 0]
    centre = feature.mean()
    slopes = (feature - centre) @ summary.group_weights
    return slopes[None], -slopes * (centre + slopes / 2)


def _full(summary: Summary, index: int) -> tuple[Floats, Floats]:
    bank, weights, cells = summary.bank, summary.group_weights, summary.bins.of_row
    kernel = bank.full[index]
    members = (
        (weights / np.bincount(cells)[:, None])[cells] if summary.similarities is None else None
    )
    if members is not None and not kernel.whiten:
        # A row's nearness to a group is its mean similarity, less half the group's own.
        return members, -_within(summary.matrices[index], weights) / 2
    gram = bank.formulas[index](Pairs(bank.anchors, bank.anchors))
    if members is not None and kernel.whiten:
        means = members.T @ gram
        inverse = regularised_inverse(gram, kernel.whiten)[0]
        coefficients = len(gram) * inverse @ (members - members.mean(axis=1, keepdims=True))
    else:
        assert summary.similarities is not None
        means = weights.T @ summary.similarities[index]
        mapping = feature_map(kernel, gram)
        coefficients = mapping @ ((means - means.mean(axis=0)) @ mapping).T
    # Here the features are known up to a constant, so 0 is put midway between the groups.
    return coefficients, -np.einsum("ga,ag->g", means + means.mean(axis=0), coefficients) / 2


def _within(gram: Floats, weights: Floats) -> Floats:
    """Return each group's mean kernel value between distinct bins, or that of its only bin."""
    squares = weights**2
    own = squares.sum(axis=0)
    several = own < 1 - 1e-9
    total = (weights * (gram @ weights)).sum(axis=0) - gram.diagonal() @ squares * several
    return total / np.where(several, 1 - own, 1)
