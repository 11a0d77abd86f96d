"""The keywords of a study's design, taken out of the data and made ready for ``fit``."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from sklearn_skd._data.frames import align, count_rows
from sklearn_skd._data.labels import (
    as_labels,
    encode,
    names_columns,
    read_covariates,
    take_columns,
)
from sklearn_skd._data.pooling import pool
from sklearn_skd._parameters import check_option
from sklearn_skd._typing import Ints

#: Those of ``strata``, ``clusters``, ``covariates`` and ``serial`` that were given. The first
#: three are arrays with one entry for each row.
DesignKeywords: TypeAlias = dict[str, Any]


def split_design(
    X: Any, y: Any, *, paired: bool = False, serial: bool = False, **given: Any
) -> tuple[Any, Any, DesignKeywords]:
    """Return X without the columns that y and the design name, y, and the keywords for ``fit``.

    ``given`` holds strata, clusters and covariates: names, values or None.
    """
    X, columns = _split(X, {"y": y, **given})
    y = columns.pop("y", None)
    return X, y, _keywords(y, count_rows(X), columns, paired, serial)


def split_samples(
    samples: Sequence[Any], *, paired: bool = False, serial: bool = False, **given: Any
) -> tuple[list[Any], Ints, DesignKeywords]:
    """As ``split_design``, for separate samples: each argument is names, or one array a sample."""
    sizes = list(map(count_rows, samples))
    if 0 in sizes:
        raise ValueError(
            f"Sample {sizes.index(0) + 1} is empty. Each group needs at least one row."
        )
    each = {role: _per_sample(v, sizes, role) for role, v in given.items() if v is not None}
    parts = [
        _split(sample, {role: values[number] for role, values in each.items()})
        for number, sample in enumerate(samples)
    ]
    columns = {}
    for role in each:
        values = [own[role] for _, own in parts]
        columns[role] = pool(values) if role == "covariates" else _pool_labels(values)
    y = np.repeat(np.arange(len(sizes)), sizes)
    return [rest for rest, _ in parts], y, _keywords(y, len(y), columns, paired, serial)


def slice_design(design: DesignKeywords, rows: Ints) -> DesignKeywords:
    """Return the keywords for some of the rows."""
    return {role: value if role == "serial" else value[rows] for role, value in design.items()}


def _split(data: Any, given: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Look up the names and align the values. One column may serve in two roles."""
    columns = {}
    named: list[str] = []
    for role, value in given.items():
        if names_columns(value, data):
            columns[role] = take_columns(data, value, role)[1]
            named += [value] if isinstance(value, str) else value
        elif value is not None:
            columns[role] = align(value, data, role)
    if named:
        data = take_columns(data, dict.fromkeys(named), "covariates")[0]
    return data, columns


def _per_sample(value: Any, sizes: list[int], role: str) -> list[Any]:
    if isinstance(value, str) or (
        isinstance(value, list | tuple) and value and all(isinstance(v, str) for v in value)
    ):
        return [value] * len(sizes)
    if not np.iterable(value) or [np.shape(part)[:1] for part in value] != [(n,) for n in sizes]:
        raise ValueError(
            f"{role} must be columns' names, or one array for each sample, of lengths {sizes}."
        )
    return list(value)


def _pool_labels(parts: list[Any]) -> Any:
    arrays = [
        labels[:, 0] if labels.shape[1:] == (1,) else labels for labels in map(as_labels, parts)
    ]
    kinds = {array.dtype.kind for array in arrays}
    # NumPy would join numbers and text as text, and hide that the samples disagree.
    return np.concatenate(arrays, dtype=None if len(kinds) == 1 or kinds <= set("biuf") else object)


def _keywords(
    y: Any, n_rows: int, columns: dict[str, Any], paired: bool, serial: bool
) -> DesignKeywords:
    check_option("paired", paired, (True, False))
    check_option("serial", serial, (True, False))
    design: DesignKeywords = {}
    for role, values in columns.items():
        if role == "covariates":
            design[role] = read_covariates(values, n_rows)
        else:
            distinct, codes = encode(values, role, n_rows)
            design[role] = distinct[codes]
    if paired:
        design["strata"], design["clusters"] = pair_up(
            y, design.get("strata"), design.get("clusters")
        )
    if serial:
        design["serial"] = True
    return {role: value for role, value in design.items() if value is not None}


def pair_up(y: Any, strata: Any, clusters: Any) -> tuple[Any, Any]:
    """Return the strata and clusters that match the i-th rows of all groups."""
    n_rows = len(y)
    labels = encode(y, "y", n_rows)[1]
    sizes = np.bincount(labels)
    if sizes.min() < sizes.max():
        raise ValueError(
            f"paired=True matches rows by position, but the groups have sizes {sizes.tolist()}. "
            "For sets of unequal sizes, name each row's set in strata."
        )
    members = np.argsort(labels, kind="stable").reshape(len(sizes), -1)
    pairs = np.empty(n_rows, np.intp)
    pairs[members] = np.arange(sizes[0])
    for name, values in (("strata", strata), ("clusters", clusters)):
        if values is not None:
            codes = encode(values, name, n_rows)[1]
            if (codes[members] != codes[members[0]]).any():
                raise ValueError(f"The rows of a pair differ in {name}. Sort the samples alike.")
    # A subject with several pairs has them all swapped together.
    return (pairs, None) if clusters is None else (None, clusters)
