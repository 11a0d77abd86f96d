"""A table's columns as NumPy arrays, whichever library holds them."""

from __future__ import annotations

import datetime
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from numbers import Complex, Number, Real
from typing import Any, Literal

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from sklearn_skd._data.frames import select
from sklearn_skd._typing import Ints

Storage = Literal["float", "integer", "duration", "text", "category", "date", "nested"]


@dataclass(slots=True)
class Column:
    """One column as it is stored.

    Numbers, and durations in seconds, are ``values`` with NaN for a gap. For text and
    categories, ``values`` are positions in ``levels``, with -1 for a gap.
    """

    storage: Storage
    values: NDArray[Any]
    levels: Sequence[Any] = ()

    @property
    def is_numeric(self) -> bool:
        return self.storage in ("float", "integer", "duration")


def read_columns(table: nw.DataFrame[Any] | NDArray[Any]) -> dict[Hashable, Column]:
    """Return the columns of a frame by name, or those of a 2-D array by position."""
    if isinstance(table, np.ndarray):
        if table.dtype.kind in "biuf":
            return {place: Column("float", values) for place, values in enumerate(table.T)}
        return {place: _read_objects(values.tolist()) for place, values in enumerate(table.T)}
    schema = table.schema
    alike = defaultdict(list)
    for name, dtype in schema.items():
        alike[type(dtype)].append(name)
    columns: dict[Hashable, Column] = {}
    for names in alike.values():
        dtype = schema[names[0]]
        # Thousands of columns are far quicker to read at once.
        if len(names) > 1 and (dtype.is_float() or dtype.is_integer()):
            block = select(table, names).to_numpy()
            if block.dtype.kind in "iuf":
                storage: Storage = "float" if dtype.is_float() else "integer"
                columns.update(zip(names, (Column(storage, v) for v in block.T), strict=True))
                continue
        columns.update({name: _read_series(table.get_column(name)) for name in names})
    return {name: columns[name] for name in schema}


def items_of(series: nw.Series[Any]) -> list[Any]:
    """Return a series' values as Python objects, with None for every kind of gap."""
    items = series.to_list()
    for row in np.flatnonzero(series.is_null().to_numpy()):
        items[row] = None
    return items


def is_gap(value: Any) -> bool:
    """Whether a value is None, NaN, NaT or pandas' NA."""
    # Only a gap differs from itself. pandas' NA answers the comparison with itself.
    differs = value != value
    return (
        value is None
        or (differs is value and not isinstance(value, bool | np.bool_))
        or bool(differs)
    )


def factorize(items: list[Any]) -> tuple[list[Any], Ints]:
    """Return the distinct values as they first appear, and each item's place. A gap gets -1."""
    places = dict.fromkeys(items, -1)
    levels = [value for value in places if not is_gap(value)]
    places.update(zip(levels, range(len(levels)), strict=True))
    return levels, np.fromiter(map(places.__getitem__, items), np.intp, len(items))


def declared_order(values: Any) -> list[Any] | None:
    """Return the categories of a pandas categorical or a polars enum, in their order."""
    categories: Any = getattr(getattr(values, "dtype", None), "categories", None)
    return categories.to_list() if hasattr(categories, "to_list") else None


def level_name(value: Any) -> str:
    """Return a level as text, so that 1, 1.0 and "1" are one level."""
    whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value) if whole else value)


def _read_series(series: nw.Series[Any]) -> Column:
    dtype = series.dtype
    if dtype in (nw.Date, nw.Datetime, nw.Time):
        return Column("date", np.empty(0))
    if dtype.is_float() or dtype.is_integer() or dtype == nw.Boolean:
        values = series.to_numpy()
        if values.dtype.kind in "biuf":
            return Column("integer" if dtype.is_integer() else "float", values)
    if dtype not in (nw.Categorical, nw.Enum):
        return _read_objects(items_of(series))
    levels, codes = factorize(items_of(series))
    order = declared_order(series.to_native())
    if order is None:
        order = sorted(levels, key=level_name)
    places = {level: place for place, level in enumerate(order)}
    used, recoded = np.unique([places[level] for level in levels], return_inverse=True)
    return Column("category", np.append(recoded, -1)[codes], [order[place] for place in used])


def _read_objects(items: list[Any]) -> Column:
    try:
        levels, codes = factorize(items)
    except TypeError:  # lists, dicts and arrays have no hash
        return Column("nested", np.empty(0))
    types = set(map(type, levels))

    def all_are(*kinds: type) -> bool:
        return all(issubclass(kind, kinds) for kind in types)

    def numbers(storage: Storage, values: list[Any]) -> Column:
        return Column(storage, np.array([*values, np.nan], float)[codes])

    if any(issubclass(kind, Complex) and not issubclass(kind, Real) for kind in types):
        return Column("nested", np.empty(0))
    if all_are(Number, np.bool_):
        integer = levels and all_are(int, np.integer) and bool not in types
        return numbers("integer" if integer else "float", levels)
    if all_are(datetime.timedelta):
        return numbers("duration", [level.total_seconds() for level in levels])
    # A pandas Period is a stretch of the calendar.
    if any(issubclass(t, datetime.date | datetime.time) or hasattr(t, "start_time") for t in types):
        return Column("date", np.empty(0))
    return Column("text", codes, levels)
