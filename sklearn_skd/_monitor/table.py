"""Rows read by the plan of a fitted encoder, keeping what that plan did not foresee."""

from __future__ import annotations

import re
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import issparse

from sklearn_skd._arrays import first_places
from sklearn_skd._data import kinds
from sklearn_skd._data.columns import Column, declared_order, factorize, level_name, read_columns
from sklearn_skd._data.encoder import TableEncoder, read_raw
from sklearn_skd._data.frames import align, as_frame, as_named_matrix, count_rows, n_rows_of, select
from sklearn_skd._data.labels import encode, names_columns, take_columns
from sklearn_skd._typing import Floats, Ints

GAP = -1
# Infinity becomes this, which leaves room to widen a range without overflow.
_LARGEST = 1e300
_DIGITS = re.compile(r"\d+")


@dataclass(frozen=True)
class Table:
    """A table's numbers and categories, each in the encoder's order."""

    numbers: Floats  #: (rows, numeric columns), with NaN for a gap
    codes: Ints  #: (rows, categories): places in ``levels``, or GAP
    levels: list[list[str]]  #: of each category: the encoder's, and then any new ones
    broken: dict[Hashable, str]  #: why a column could not be read; it is then all gaps
    extra: list[Hashable]  #: columns that the reference did not have
    worded: set[Hashable]  #: numeric columns with words in them, which are read as gaps

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Ints | slice) -> Table:
        return replace(self, numbers=self.numbers[rows], codes=self.codes[rows])


def check_rows(X: Any) -> None:
    """Refuse what holds no table of rows."""
    if issparse(X):
        raise ValueError(
            "The monitor takes no sparse matrix. Reduce it first, with TruncatedSVD for example, "
            "or call .toarray()."
        )
    if as_named_matrix(X) is not None:
        raise ValueError("The monitor takes no AnnData. Pass .to_df(), or an embedding from .obsm.")
    if isinstance(X, list | tuple) and X and len(getattr(X[0], "shape", ())) == 2:
        raise ValueError(
            "X is a list of tables. Join them into one, and give each row's table as batches."
        )
    only_converts = hasattr(X, "__array__") and not hasattr(X, "__len__")
    if not (only_converts or count_rows(X)):
        raise ValueError("The data are empty: there are no rows to measure.")
    if len(getattr(X, "shape", ())) == 1:
        raise ValueError(
            "Expected a 2D table, but X is 1D. Reshape your data: frame[[name]] is one column, "
            "and frame.iloc[[place]] is one row."
        )


def read_table(encoder: TableEncoder, X: Any) -> Table:
    """Read X. Columns are matched by name if both it and the reference have names."""
    frame = as_frame(X)
    extra: list[Hashable] = []
    if frame is not None and encoder.has_names_:
        present = [name for name in frame.columns if name in encoder.columns_]
        extra = [
            n for n in frame.columns if n not in encoder.columns_ and n not in encoder.skipped_
        ]
        columns = read_columns(select(frame, present)) if present else {}
    else:
        columns = read_raw(encoder, X, reset=False)
    n_rows = n_rows_of(X)
    numbers, codes, levels, broken = [], [], [], {}
    worded = set()
    for name, plan in encoder.columns_.items():
        column = columns.get(name)
        if column is None or column.storage in ("date", "nested"):
            broken[name] = (
                "the column has vanished"
                if column is None
                else f"it holds {kinds.why_unreadable(column)}, but was a {plan.kind}"
            )
            column = Column("text", np.full(n_rows, GAP))
        if plan.levels:
            found, places = column.levels, column.values
            if column.is_numeric:
                found, places = factorize(column.values.tolist())
            known = {level: place for place, level in enumerate(plan.levels)}
            recoded = [known.setdefault(level_name(level), len(known)) for level in found]
            codes.append(np.array([*recoded, GAP])[places])
            levels.append(list(known))
        else:
            numbers.append(kinds.as_numbers(column))
            if not column.is_numeric and np.isnan(numbers[-1][column.values != GAP]).any():
                worded.add(name)
    values = np.array(numbers, float).reshape(-1, n_rows).T
    # Only ranks are used, so infinity is just the largest number.
    np.clip(values, -_LARGEST, _LARGEST, out=values)
    return Table(
        values, np.array(codes, np.intp).reshape(-1, n_rows).T, levels, broken, extra, worded
    )


def split_batches(X: Any, batches: Any) -> tuple[Any, list[Any], Ints]:
    """Return X without the columns that ``batches`` names, the batches in time order, and codes."""
    if names_columns(batches, X):
        X, batches = take_columns(X, batches, "batches")
    else:
        batches = align(batches, X, "batches")
    distinct, codes = encode(batches, "batches", n_rows_of(X))
    labels = distinct.tolist()
    order: Ints = np.arange(len(labels))
    # Categories that pandas made by itself are merely in alphabetical order.
    declared = declared_order(batches)
    if declared and (declared != sorted(declared) or getattr(batches.dtype, "ordered", False)):
        order = np.argsort([declared.index(label) for label in labels])
    elif all(isinstance(label, str) for label in labels):
        order = _order_of_text(labels, codes)
    return X, [labels[place] for place in order], np.argsort(order)[codes]


def _order_of_text(labels: list[str], codes: Ints) -> Ints:
    """Sort "day 9" and "2013-01-31" by their numbers. Other text stays in the rows' order."""
    digits = [_DIGITS.findall(label) for label in labels]
    one_pattern = len({_DIGITS.sub("0", label) for label in labels}) == 1
    if one_pattern and all(len(own) <= 1 or len(own[0]) == len("2013") for own in digits):
        return np.array(sorted(range(len(labels)), key=lambda i: list(map(int, digits[i]))))
    return np.argsort(first_places(codes))


def rows_of_batches(codes: Ints) -> list[Ints]:
    """Return the positions of each batch's rows."""
    return np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
