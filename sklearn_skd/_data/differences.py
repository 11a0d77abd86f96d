"""Which columns of a table differ most between the groups: a quick description, not a test."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
from scipy.stats import rankdata

from sklearn_skd._arrays import dense
from sklearn_skd._data.encoder import TableEncoder, encode
from sklearn_skd._data.frames import as_named_matrix, take_rows
from sklearn_skd._typing import Floats, Ints, Matrix

#: About this many cells are sorted, from rows evenly spaced in each group, but no fewer rows.
_CELLS, _MIN_ROWS = 2**21, 200
_MAX_NAMED = 3
#: The chance that some column stands out although none differs.
_ALPHA = 0.05


def leading_columns(X: Any, encoder: TableEncoder | None, sizes: list[int]) -> list[Hashable]:
    """Name the columns in which a group is furthest from the rest, by the values' ranks.

    X holds the groups one after the other: a table with its encoder, or a named matrix.
    """
    named = as_named_matrix(X)
    spans: dict[Hashable, range] = {}
    if named:
        spans = {name: range(j, j + 1) for j, name in enumerate(named.var_names)}
    elif encoder:
        spans = {name: column.outputs for name, column in encoder.columns_.items()}
    if len(spans) < 2:
        return []
    width = max(span.stop for span in spans.values())
    n_each = max(_MIN_ROWS, _CELLS // (width * len(sizes)))
    groups = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    members = [
        rows[np.linspace(0, len(rows) - 1, min(len(rows), n_each), dtype=int)] for rows in groups
    ]
    counts = np.array(list(map(len, members)))
    part = take_rows(named.X if named else X, np.concatenate(members))
    values = encode(encoder, part) if encoder and not named else part
    step = max(1, _CELLS // counts.sum())
    scores = np.concatenate(
        [_scores(values[:, j : j + step], counts) for j in range(0, width, step)]
    )
    # A category counts by the level whose share moved most; a number by its values or its gaps.
    scores = np.maximum.reduceat(scores, [span.start for span in spans.values()])
    # Kolmogorov's tail 2 exp(-2 t²), shared among the columns and the groups that are compared.
    n_comparisons = width * (len(sizes) if len(sizes) > 2 else 1)
    noise = np.sqrt(np.log(2 * n_comparisons / _ALPHA) / 2)
    names, best = list(spans), np.argsort(-scores, kind="stable")[:_MAX_NAMED]
    return [names[column] for column in best if scores[column] > noise]


def _scores(values: Matrix, counts: Ints) -> Floats:
    """Return how far each column sets a group apart, on the scale of Kolmogorov's statistic."""
    columns = np.ascontiguousarray(dense(values).T)
    order = np.argsort(columns, axis=1)
    # Within a run of equal values, the order of the rows means nothing.
    ends = np.diff(np.take_along_axis(columns, order, axis=1), axis=1) > 0
    labels, n_rows = np.repeat(np.arange(len(counts)), counts)[order], counts.sum()
    scores, ranks = np.zeros(len(columns)), np.sort(rankdata(columns, axis=1), axis=1) / n_rows
    for group, count in enumerate(counts if len(counts) > 2 else counts[:1]):
        weights = np.where(labels == group, 1 / count, -1 / (n_rows - count))
        widest_gap = np.abs(weights.cumsum(axis=1)[:, :-1] * ends).max(axis=1)
        # Mean ranks see a shift better. Their variance is 1/12, and a z of 2t has the tail of t.
        shift = np.abs((weights * ranks).sum(axis=1)) * np.sqrt(12) / 2
        largest = np.maximum(widest_gap, shift)
        scores = np.maximum(scores, largest * np.sqrt(count * (n_rows - count) / n_rows))
    return scores
