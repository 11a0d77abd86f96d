"""The columns as the user knows them: in their own units, with their levels and their gaps."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, issparse

from sklearn_skd._arrays import dense
from sklearn_skd._data.encoder import EncodedColumn, TableEncoder, fit_quietly
from sklearn_skd._data.frames import as_frame, as_named_matrix
from sklearn_skd._typing import Flags, Floats, Ints, Matrix

#: A duration is quoted in the largest of these units that its typical value holds twice.
_SECONDS_IN = {" days": 86_400, " h": 3_600, " min": 60, " s": 1}


@dataclass(frozen=True, eq=False)
class Variable:
    """One column, as each row's place among the column's distinct values or levels."""

    name: Hashable
    title: str  #: what a sentence calls it
    codes: Ints  #: -1 for a gap
    support: Floats  #: the distinct numbers in increasing order, or 0, 1, ... for levels
    levels: tuple[str, ...] = ()
    unit: str = ""

    @cached_property
    def known(self) -> Flags:
        return self.codes >= 0

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.codes + 1, minlength=len(self.support) + 1)[1:]

    def per_row(self, table: NDArray[Any], gap: float = np.nan) -> Floats:
        """Give each row the entry that ``table`` holds for its value."""
        return np.concatenate([table, np.full((1, *table.shape[1:]), gap)])[self.codes]

    def as_columns(self) -> Floats:
        """Return the numbers as one column, with NaN for a gap."""
        return self.per_row(self.support[:, None])

    def indicators(self, codes: Ints) -> Floats:
        """Return a column for each of these values or levels, with NaN for a gap."""
        return self.per_row(np.arange(len(self.support))[:, None] == codes)

    def take(self, rows: Ints) -> Variable:
        return replace(self, codes=self.codes[rows])

    def without(self, code: int) -> Variable:
        """Return the column with gaps in place of one value."""
        return replace(self, codes=np.where(self.codes == code, -1, self.codes))


def midranks(masses: Floats | Ints) -> Floats:
    """Return, for each distinct value, the share below it and half its own share."""
    shares = masses / (masses.sum() or 1)
    return np.cumsum(shares, dtype=float) - shares / 2


class Variables(Sequence[Variable]):
    """The columns that can be compared. Each is made when it is read, so genes stay sparse."""

    def __init__(self, rows: Any, titles: Sequence[str] | None = None) -> None:
        named, frame = as_named_matrix(rows), as_frame(rows)
        self.skipped: dict[Hashable, str] = {}
        self._booleans = set()
        #: Whether the columns of ``matrix`` are the variables themselves.
        self.is_plain = bool(named) or issparse(rows)
        if self.is_plain:
            self.matrix: Matrix = (named.X if named else rows).astype(float)
            names = named.var_names if named else range(rows.shape[1])
            plans = {n: EncodedColumn("number", range(j, j + 1)) for j, n in enumerate(names)}
        else:
            encoder = TableEncoder()
            self.matrix = fit_quietly(encoder, rows)
            plans, self.skipped = encoder.columns_, encoder.skipped_
        if frame is not None:
            self._booleans = {name for name, dtype in frame.schema.items() if dtype == nw.Boolean}
        self.columns = csc_array(self.matrix) if issparse(self.matrix) else self.matrix
        self.names: list[Any] = list(plans)
        self._plans = list(plans.values())
        #: Where each column's number is in ``matrix``.
        self.places = [plan.outputs.start for plan in self._plans]
        self.titles = [
            titles[name] if titles else name if isinstance(name, str) else f"column {name}"
            for name in self.names
        ]

    def __len__(self) -> int:
        return len(self.names)

    def is_category(self, index: int) -> bool:
        return bool(self._plans[index].levels) or self.names[index] in self._booleans

    def __getitem__(self, index: Any) -> Any:
        name, plan, unit = self.names[index], self._plans[index], ""
        block = self.columns[:, plan.outputs.start : plan.outputs.stop]
        known = np.ones(block.shape[0], bool)
        if plan.gap_marker is not None:
            known = dense(block[:, [-1]])[:, 0] == 0
        codes, levels = np.full(len(known), -1), plan.levels
        if levels:
            support = np.arange(len(levels), dtype=float)
            codes[known] = (block[:, : len(levels)] @ support)[known]
        else:
            support, codes[known] = np.unique(dense(block[:, [0]])[known, 0], return_inverse=True)
        if name in self._booleans:
            levels = tuple(str(bool(value)) for value in support)
        if plan.kind == "duration":
            typical = np.median(np.abs(support))
            unit = next((u for u, size in _SECONDS_IN.items() if typical >= 2 * size), " s")
            support = support / _SECONDS_IN[unit]
        return Variable(name, self.titles[index], codes, support, levels, unit)
