"""Rounding to the coarsest float type among the rows, so that storage is no difference.

The default kernels see ranks, and so rounding. To them 0.1 and its float32 copy are two
values, and so are a length of exactly 1 and one that is off in its fourth digit.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sklearn_skd._typing import Flags, Floats

#: How many rows and columns, evenly spaced, are searched for traces of a narrower type.
_PROBE_ROWS, _PROBE_COLUMNS = 128, 32
#: One float32 in 8,192 is a float16 by chance, so a trace needs this many rows, and this share.
_TRACE_ROWS, _TRACE_SHARE = 3, 0.02
#: Halves, quarters and so on down to 1/256 are exact in every type, and tell nothing.
_PLAIN_FRACTIONS = 256


def to_coarsest(parts: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
    """Round numeric arrays to the narrowest float type that any of them has."""
    floats = [part.dtype for part in parts if part.dtype.kind == "f"]
    narrow = min(floats, key=lambda dtype: dtype.itemsize, default=np.dtype(float))
    if narrow.itemsize >= 8:
        return list(parts)
    return [
        _rounded(part, narrow) if part.dtype != narrow and part.dtype.kind in "iuf" else part
        for part in parts
    ]


def even_precision(X: Floats) -> Floats:
    """Round the columns in which some rows came from a narrower type before they were pooled."""
    rows = X[:: len(X) // _PROBE_ROWS + 1]
    probe = rows[:, :: X.shape[1] // _PROBE_COLUMNS + 1]
    narrower = (np.float16, np.float32) if X.itemsize == 8 else (np.float16,)
    with np.errstate(over="ignore", invalid="ignore"):
        if np.count_nonzero(_born_as(probe, narrower[-1])) < _TRACE_ROWS:
            return X
        for narrow in narrower:
            if _mixed_columns(probe, narrow).any():
                mixed = _mixed_columns(rows, narrow)
                X = X.copy()
                X[:, mixed] = _rounded(X[:, mixed], narrow)
    return X


def _born_as(values: Floats, narrow: Any) -> Flags:
    exact = values.astype(narrow) == values
    if not np.count_nonzero(exact):
        return exact
    scaled = values * _PLAIN_FRACTIONS
    return exact & (scaled != np.rint(scaled))


def _mixed_columns(rows: Floats, narrow: Any) -> Flags:
    traces = _born_as(rows, narrow).sum(axis=0) >= max(_TRACE_ROWS, _TRACE_SHARE * len(rows))
    return traces & (rows.astype(narrow) != rows).any(axis=0)


def _rounded(values: NDArray[Any], narrow: Any) -> NDArray[Any]:
    with np.errstate(over="ignore"):
        rounded = values.astype(narrow)
    overflow = np.isinf(rounded)
    return np.where(overflow, values, rounded) if overflow.any() else rounded
