"""An outcome that is not a group: numbers, ordered categories, or several columns of them."""

from __future__ import annotations

import datetime
from collections.abc import Mapping
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import issparse

from sklearn_skd._data.columns import declared_order
from sklearn_skd._data.frames import as_array, as_frame
from sklearn_skd._data.labels import encode
from sklearn_skd._typing import Floats

# Text with more distinct values than this is a name or a note, and no outcome.
_MAX_LEVELS = 50


def read_outcome(y: Any, n_rows: int) -> Floats:
    """Return y as (rows, columns). Categories in no order become indicators."""
    if y is None:
        raise ValueError(
            "The test requires y to be passed, but the target y is None. Give each row's outcome."
        )
    values = np.hstack([_as_numbers(column, n_rows) for column in split_columns(y).values()])
    if not np.isfinite(values).all():
        raise ValueError(
            "y contains infinity. If it is the log of a dose of 0, add a small dose to all first."
        )
    if not np.ptp(values, axis=0).any():
        raise ValueError(
            "y holds only one class or value (as 1 sample does), so nothing can depend on it."
        )
    return values


def split_columns(table: Any) -> dict[Any, Any]:
    """Return a frame's columns by name, or an array's by position. A series is one column."""
    if isinstance(table, Mapping):
        return dict(table)
    if (frame := as_frame(table)) is not None:
        return {name: frame.get_column(name).to_native() for name in frame.columns}
    if declared_order(table) is not None or np.ma.is_masked(table):
        return {0: table}
    array = table.toarray() if issparse(table) else as_array(table)
    if array.ndim not in (1, 2) or not array.size:
        raise ValueError(f"Expected a value, or a row of values, for each row; got {array.shape}.")
    return dict(enumerate(array.reshape(len(array), -1).T))


def is_ordered(column: Any, levels: Any) -> bool:
    """Whether a column with these distinct values is numbers, times or an ordered category."""
    if declared_order(column) is not None:
        frame = as_frame(column)
        if frame is None:
            return bool(column.dtype.ordered)
        return nw.is_ordered_categorical(frame.get_column(frame.columns[0]))
    return isinstance(levels[0], Real | np.bool_ | datetime.date | datetime.timedelta)


def _as_numbers(column: Any, n_rows: int) -> Floats:
    levels, codes = encode(column, "y", n_rows)
    if levels.dtype.kind == "c":
        raise ValueError("Complex data not supported. Pass y's two parts as two columns.")
    if not is_ordered(column, levels):
        if len(levels) > _MAX_LEVELS:
            raise ValueError(
                f"y has {len(levels)} categories in no order. Convert it to numbers or to an "
                "ordered category, or compare the groups with two_sample_test."
            )
        return np.eye(len(levels))[codes]
    if (order := declared_order(column)) is not None:
        places = {level: place for place, level in enumerate(order)}
        levels = np.array([places[level] for level in levels.tolist()])
    elif isinstance(levels[0], datetime.date | datetime.timedelta):
        levels = np.array([(level - levels[0]).total_seconds() for level in levels])
    return levels.astype(float)[codes, None]
