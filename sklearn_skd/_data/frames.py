"""Data frames as they come: matched by name, and encoded on the pooled rows."""

from __future__ import annotations

import datetime
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from sklearn_skd._typing import Floats, Matrix

MAX_CATEGORIES = 1000
_ID_NAME = re.compile(r"(?i:(.*[_ .])?(id|uuid)|unnamed: 0)|.*[a-z](Id|ID)")
_DATE_TEXT = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?([ T].*)?|\d\d?[-/.]\d\d?[-/.]\d{4}( .*)?")
_DROP = "Drop it, or pass it as strata or clusters."


def as_frame(data: Any) -> nw.DataFrame[Any] | None:
    """Return a frame or a series in narwhals' wrapping, and None for anything else."""
    if isinstance(data, np.ndarray | list | tuple):
        return None
    wrapped = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.LazyFrame):
        raise ValueError("The data are a lazy frame. Call .collect() on it first.")
    if isinstance(wrapped, nw.Series):
        return wrapped.alias(wrapped.name or "value").to_frame()
    return wrapped if isinstance(wrapped, nw.DataFrame) else None


def take_column(data: Any, value: Any, role: str) -> tuple[Any, Any]:
    """If ``value`` names a column, return the data without it, and the column."""
    if not isinstance(value, str):
        return data, value
    frame = as_frame(data)
    if frame is None or value not in frame.columns:
        raise ValueError(f"{role}={value!r} names a column, but the data have no such column.")
    if frame[value].null_count():
        raise ValueError(f"The column {value!r} ({role}) has missing values. Drop those rows.")
    return frame.drop(value).to_native(), frame[value].to_numpy()


@dataclass(frozen=True)
class Table:
    """Pooled frames as numbers."""

    values: Matrix
    names: list[Any]
    #: Where each column of the frames went. A number's own values come first.
    spans: dict[Hashable, list[int]]
    #: Each column's rows that are not gaps, for the numbers that have some.
    present: dict[Hashable, NDArray[np.bool_]]
    categorical: set[Hashable]


def match_columns(frames: Sequence[nw.DataFrame[Any]]) -> list[Any]:
    """Return the columns' names, if every frame has the same ones."""
    names = frames[0].columns
    for number, frame in enumerate(frames[1:], start=2):
        if odd := set(names) ^ set(frame.columns):
            raise ValueError(
                f"The columns of samples 1 and {number} do not match: {sorted(odd, key=str)[:10]} "
                "appear in only one. Select the same columns in each."
            )
    if not names:
        raise ValueError("The frames have no columns left to compare.")
    return names


def encode_frames(frames: Sequence[nw.DataFrame[Any]]) -> Table:
    """Pool the frames. Categories become indicators; a gap is imputed and marked."""
    columns = match_columns(frames)
    read = [_read(frame) for frame in frames]
    blocks: list[Floats] = []
    table = Table(np.empty(0), [], {}, {}, set())
    for column in columns:
        parts = [values[column] for values in read]
        encode = _encode_numbers
        if any(part.dtype == object for part in parts):
            encode = _encode_categories
            table.categorical.add(column)
        elif all(part.dtype.kind == "i" for part in parts):
            _refuse_counter(column, parts)
        names, block = encode(column, parts)
        if encode is _encode_numbers and len(names) > 1:
            table.present[column] = block[1] == 0
        table.spans[column] = list(range(len(table.names), len(table.names) + len(names)))
        table.names.extend(names)
        blocks.append(block)
    values = np.ascontiguousarray(np.concatenate(blocks, dtype=float).T)
    return Table(values, _unique(table.names), table.spans, table.present, table.categorical)


def _read(frame: nw.DataFrame[Any]) -> dict[Hashable, NDArray[Any]]:
    """Return each column as numbers with NaN for gaps, or as objects with None."""
    schema = frame.schema
    # Thousands of columns are far quicker to read at once.
    floats = [name for name, dtype in schema.items() if dtype.is_float()]
    columns: dict[Hashable, NDArray[Any]] = {}
    if floats:
        block = (
            frame if len(floats) == len(schema) else frame[:, _places(schema, floats)]
        ).to_numpy()
        columns.update(zip(floats, block.T.astype(float, order="C"), strict=True))
    for name, dtype in schema.items():
        if name in columns:
            continue
        if dtype == nw.Date or dtype == nw.Datetime or dtype == nw.Time or dtype == nw.Duration:
            raise _date_error(name)
        series = frame.get_column(name)
        gaps = series.is_null().to_numpy()
        known = series.drop_nulls() if gaps.any() else series
        if dtype.is_integer() and not gaps.any():
            columns[name] = known.to_numpy().astype(np.int64 if dtype != nw.UInt64 else float)
            continue
        items = known.to_list()
        numeric = dtype != nw.Categorical and dtype != nw.Enum
        numeric = not items or (numeric and all(isinstance(i, Number | np.bool_) for i in items))
        columns[name] = np.full(len(gaps), np.nan if numeric else None)
        columns[name][~gaps] = np.fromiter(items, float if numeric else object, len(items))
    return columns


def _places(schema: Any, names: list[Any]) -> list[int]:
    wanted = set(names)
    return [place for place, name in enumerate(schema) if name in wanted]


def _encode_numbers(column: Hashable, parts: list[NDArray[Any]]) -> tuple[list[str], Floats]:
    values = np.concatenate(parts, dtype=float)
    if np.isfinite(values).all():
        return [str(column)], values[None]
    if np.isinf(values).any():
        raise ValueError(
            f"The column {column!r} holds infinity. Replace it with a number or a gap."
        )
    gaps = np.isnan(values)
    known = values[~gaps] if not gaps.all() else np.zeros(1)
    values[gaps] = np.median(known)
    # A mark of one standard deviation shows in distances, whatever the column's unit.
    return [str(column), f"{column} is missing"], np.array([values, gaps * (known.std() or 1.0)])


def _encode_categories(column: Hashable, parts: list[NDArray[Any]]) -> tuple[list[str], Floats]:
    kinds = [{isinstance(v, Number) for v in part if v is not None and v == v} for part in parts]
    if len(set().union(*kinds)) > 1:
        raise ValueError(
            f"The column {column!r} mixes numbers and text, within a sample or between "
            "samples. Convert it to one type."
        )
    items = [None if v != v else v for part in parts for v in part.tolist()]
    if not all(isinstance(item, Hashable) for item in items):
        raise ValueError(f"The column {column!r} holds lists or other nested values. Expand it.")
    levels = sorted(set(items), key=str)
    if any(isinstance(v, datetime.date) or _DATE_TEXT.fullmatch(str(v)) for v in levels):
        raise _date_error(column)
    many = len(levels) > MAX_CATEGORIES or len(levels) >= max(10, len(items) / 2)
    if many or len(levels) == len(items) > 4 or _ID_NAME.fullmatch(str(column)):
        raise ValueError(
            f"The column {column!r} looks like an identifier, with {len(levels)} values in "
            f"{len(items)} rows. {_DROP} If it is a measurement, convert it to numbers; if a "
            "category, merge its rare values or give it another name."
        )
    code = {level: index for index, level in enumerate(levels)}
    codes = np.fromiter(map(code.__getitem__, items), np.intp, len(items))
    names = [f"{column} is missing" if v is None else f"{column}={v}" for v in levels]
    return names, codes == np.arange(len(levels))[:, None]


def _refuse_counter(column: Hashable, parts: list[NDArray[Any]]) -> None:
    counts = all(len(p) >= 20 and np.ptp(p) + 1 == len(p) == len(np.unique(p)) for p in parts)
    if counts or _ID_NAME.fullmatch(str(column)):
        raise ValueError(
            f"The column {column!r} looks like an identifier or a row number. {_DROP} "
            "If it is a measurement, convert it to float."
        )


def _date_error(column: Hashable) -> ValueError:
    return ValueError(
        f"The column {column!r} holds dates or times, which differ between periods by "
        f"definition. {_DROP} To compare it, convert it to a number, such as the weekday."
    )


def _unique(names: list[str]) -> list[str]:
    """Tell apart a derived name, such as "a=b", from a column that has it already."""
    seen: dict[str, None] = {}
    for name in names:
        while name in seen:
            name += "'"
        seen[name] = None
    return list(seen)
