"""One thing that differs."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Literal

from sklearn_skd._report.pictures import Picture
from sklearn_skd._report.sides import Sides
from sklearn_skd._typing import Floats

Kind = Literal["location", "spread", "shape", "categories", "gaps", "dependence", "segment"]


@dataclass(frozen=True, eq=False)
class Finding:
    """A sentence with its evidence. The picture and the rows' scores are made on demand."""

    column: Any  #: a tuple of columns for "dependence" and "segment"
    kind: Kind
    text: str
    sides: Sides
    draw: Callable[[], Picture]
    #: Returns a number for each of the sides' rows that is the higher, the more the row looks
    #: like side 1 in this respect.
    score_rows: Callable[[], Floats]
    #: Returns what the distance is measured on, as (rows, columns). A row of NaN does not count.
    measure: Callable[[], Floats]
    pvalue: float = 0.0  #: adjusted for all that was looked at
    #: Until it is measured, this is the share of that distance that the finding accounts for.
    distance: float = 1.0
    rises: bool | None = None  #: whether the location or the spread is higher on side 1
    fill_value: int | None = None  #: the code of a single value that became common or rare
    target: Hashable | None = None  #: for a segment, the column that changed in it
    confined: bool = False  #: whether that column stayed as it was in the other rows

    @property
    def is_joint(self) -> bool:
        """Whether it is about several columns together."""
        return self.kind in ("dependence", "segment")

    @property
    def columns(self) -> tuple[Hashable, ...]:
        return self.column if self.is_joint else (self.column,)
