"""The data of ``compare_features``: all its columns as numbers, read once."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.utils import check_array

from sklearn_skd._arrays import as_matrix, chunks, dense
from sklearn_skd._data.encoder import TableEncoder, fit_quietly
from sklearn_skd._data.frames import as_frame, as_named_matrix, holds_text
from sklearn_skd._data.rows import MAGNITUDE_LIMIT, complete_rows
from sklearn_skd._data.study import Study
from sklearn_skd._design.plan import Plan, make_plan
from sklearn_skd._typing import Flags, Floats, Ints, Matrix

# Columns are read about this many values at a time, and at least this many side by side.
_CHUNK_VALUES, _CHUNK_COLUMNS = 2**20, 4
# Taking columns from sparse rows reads them all, so it is done for this many chunks at once.
_SLAB_CHUNKS = 16
# Whole numbers up to here are exact in float32.
_FLOAT32_WHOLE = 2**24


@dataclass(frozen=True)
class Table:
    """All the columns as numbers. The values may be the caller's own, and must not be changed."""

    values: Matrix
    names: list[Any]
    #: Where each column of X went. One that was left out has no place.
    spans: dict[Hashable, Sequence[int]]
    encoder: TableEncoder | None = None

    @classmethod
    def of(cls, X: Any) -> Table:
        frame, named = as_frame(X), as_named_matrix(X)
        if frame is None and not holds_text(X):
            values = _as_floats(named.X if named else X)
            columns = named.var_names if named else list(range(values.shape[1]))
            return cls(values, columns, {c: [j] for j, c in enumerate(columns)})
        encoder = TableEncoder()
        values = fit_quietly(encoder, X)
        spans: dict[Hashable, Sequence[int]] = dict.fromkeys(
            range(X.shape[1]) if frame is None else frame.columns, ()
        )
        spans.update({name: column.outputs for name, column in encoder.columns_.items()})
        return cls(values, encoder.get_feature_names_out().tolist(), spans, encoder)

    @cached_property
    def usable(self) -> Flags:
        """Flag the places whose values a test accepts: no NaN, and none too large."""
        values, limit = self.values, np.float64(MAGNITUDE_LIMIT)
        if not issparse(values):
            return np.maximum(values.max(axis=0), -values.min(axis=0)) <= limit
        wrong = values.indices[~(np.abs(values.data) <= limit)]
        return np.bincount(wrong, minlength=values.shape[1]) == 0

    def is_category(self, column: Hashable) -> bool:
        plans = self.encoder.columns_ if self.encoder else {}
        return column in plans and bool(plans[column].levels)

    def is_usable(self, column: Hashable) -> bool:
        return bool(self.spans[column]) and all(self.usable[at] for at in self.spans[column])

    def why_left_out(self, columns: Sequence[Hashable]) -> str:
        assert self.encoder is not None
        return f"Left out: {', '.join(self.encoder.skipped_[column] for column in columns)}"

    def resolve(self, feature_sets: Any) -> dict[Hashable, list[Hashable]]:
        """Return each test's columns, by the names that the table knows."""
        columns = list(self.spans)
        if feature_sets is None:
            return {name: [name] for name in columns}
        if not isinstance(feature_sets, Mapping) or not feature_sets:
            raise ValueError("feature_sets must be a dict from names to lists of columns, or None.")

        def find(name: Hashable, column: Any) -> Hashable:
            if not isinstance(column, bool | np.bool_):
                if column in self.spans:
                    return column
                if isinstance(column, int | np.integer) and -len(columns) <= column < len(columns):
                    return columns[column]
            raise ValueError(
                f"The set {name!r} lists the column {column!r}, which X does not have."
            )

        return {
            name: [find(name, c) for c in ([members] if np.isscalar(members) else members)]
            for name, members in feature_sets.items()
        }

    def plan(
        self, study: Study, seed: int, approximation: str | None, method: str, *, cautions: bool
    ) -> Plan:
        """Plan the tests on the usable columns, so that any other fails alone."""
        values, usable = self.values, self.usable
        complete = complete_rows(self.encoder, values)
        if not (usable.size and usable.all()):
            values = values[:, usable] if usable.any() else np.zeros((values.shape[0], 1))
        return make_plan(
            values, study, seed, approximation, method, cautions=cautions, complete=complete
        )

    def numbers(self, columns: Sequence[Hashable]) -> Iterator[tuple[list[Hashable], Matrix]]:
        """Yield the usable numeric ones of these columns in chunks: their names, and their values.

        The values are a float64 copy. They are sparse if X is, and a frame's gaps are NaN.
        """
        names = [c for c in dict.fromkeys(columns) if self.is_usable(c) and not self.is_category(c)]
        places = np.array([self.spans[name][0] for name in names], np.intp)
        n_rows, n_places = self.values.shape
        stays_sparse = issparse(self.values) and self.encoder is None
        width = self.values.nnz // n_places + 1 if stays_sparse else n_rows
        step = max(_CHUNK_COLUMNS, _CHUNK_VALUES // width)
        for slab in chunks(len(names), 1, step * (_SLAB_CHUNKS if stays_sparse else 1)):
            values = self.values[:, places[slab]]
            values = values.tocsc() if stays_sparse else dense(values)
            for part in chunks(values.shape[1], 1, step):
                own, chunk = names[slab][part], values[:, part].astype(float)
                for index, name in enumerate(own if self.encoder else ()):
                    if len(span := self.spans[name]) > 1:
                        chunk[dense(self.values[:, [span[1]]])[:, 0] != 0, index] = np.nan
                yield own, chunk

    def mean_differences(self, columns: Sequence[Hashable], labels: Ints) -> dict[Hashable, float]:
        """Return the second group's mean less the first's, for numbers and for two groups."""
        if labels.max() > 1:
            return {}
        members = np.array([labels == 0, labels == 1], float)
        differences: dict[Hashable, float] = {}
        for names, values in self.numbers(columns):
            counts: Floats = members.sum(axis=1, keepdims=True)
            if not issparse(values):
                counts, values = members @ ~np.isnan(values), np.nan_to_num(values, copy=False)
            first, second = (members @ values) / np.where(counts > 0, counts, np.nan)
            differences.update(zip(names, second - first, strict=True))
        return differences


def _as_floats(X: Any) -> Matrix:
    """Return a matrix as floats, dense or CSR, with no more of a copy than that takes."""
    dtype = "numeric" if X.dtype.kind in "iuf" else np.float64
    X = check_array(X, accept_sparse="csr", dtype=dtype, ensure_all_finite=False)
    if issparse(X):
        X = csr_array(X)
        X = X if X.has_canonical_format else as_matrix(X)
    cells = X.data if issparse(X) else np.asarray(X)
    if cells.dtype not in (np.float32, np.float64):
        whole = cells.dtype.kind != "f"
        small = (
            whole and max(int(cells.max(initial=0)), -int(cells.min(initial=0))) <= _FLOAT32_WHOLE
        )
        cells = cells.astype(np.float32 if small else np.float64)
    return csr_array((cells, X.indices, X.indptr), X.shape) if issparse(X) else cells
