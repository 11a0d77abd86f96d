"""Samples and designs as users hold them, turned into what ``fit`` takes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import csr_array, issparse, vstack

from sklearn_skd._data.frames import as_frame, encode_frames, match_columns, take_column
from sklearn_skd._estimators.validation import encode
from sklearn_skd._typing import Ints


def pool(samples: Sequence[Any], *, raw: bool = False) -> Any:
    """Stack the samples. Frames are encoded as numbers, unless wanted ``raw``."""
    frames = [frame for frame in map(as_frame, samples) if frame is not None]
    if len(frames) == len(samples):
        if not any(hasattr(sample, "columns") for sample in samples):
            # A series is one feature, whatever its name.
            frames = [f.rename({f.columns[0]: frames[0].columns[0]}) for f in frames]
        if raw:
            columns = match_columns(frames)
            return nw.concat([frame.select(nw.col(columns)) for frame in frames]).to_native()
        table = encode_frames(frames)
        return to_frame(table.values, table.names, frames[0])
    # Curves of scikit-fda know how to join.
    if all(hasattr(sample, "data_matrix") for sample in samples):
        return samples[0].concatenate(*samples[1:])
    if len(frames) > 1 and any(frame.columns != frames[0].columns for frame in frames):
        raise ValueError("Frames with different columns are mixed with arrays. Pass frames alone.")
    arrays = list(map(_as_rows, samples))
    if len({array.shape[1:] for array in arrays}) > 1:
        raise ValueError(
            "The samples must have the same number of columns (features), but have shapes "
            f"{[array.shape for array in arrays]}. Each row is one observation."
        )
    if len(arrays) == 1:
        return arrays[0]
    if any(map(issparse, arrays)):
        return vstack(list(map(csr_array, arrays)), "csr")
    return np.concatenate(arrays)


def to_frame(values: Any, names: list[str], like: nw.DataFrame[Any]) -> Any:
    return nw.from_numpy(values, schema=names, backend=like.implementation).to_native()


def take_rows(X: Any, rows: Ints) -> Any:
    frame = as_frame(X)
    if frame is not None:
        return frame[rows, :].to_native()
    return X.tocsr()[rows] if issparse(X) else X[rows]


def count_rows(sample: Any) -> int:
    if not hasattr(sample, "__len__") or isinstance(sample, str | dict | set) or not _shape(sample):
        raise ValueError(
            f"A sample is an array, a list, a series or a data frame; got {type(sample).__name__}."
        )
    return int(sample.shape[0] if issparse(sample) else len(sample))


def _shape(sample: Any) -> tuple[int, ...]:
    return getattr(sample, "shape", (0,))


def _as_rows(sample: Any) -> Any:
    if np.ma.is_masked(sample):
        sample = np.ma.filled(sample.astype(float), np.nan)
    array = sample if issparse(sample) else np.asarray(sample)
    if array.dtype.kind in "mM":
        raise ValueError("A sample holds dates or times. Convert them to numbers.")
    return array.reshape(-1, 1) if array.ndim == 1 else array


def split_design(X: Any, y: Any, strata: Any, clusters: Any, paired: bool) -> tuple[Any, ...]:
    """Take y, strata and clusters out of X where they are columns' names, and form the pairs."""
    X, y = take_column(X, y, "y")
    X, strata = take_column(X, strata, "strata")
    X, clusters = take_column(X, clusters, "clusters")
    if paired:
        strata, clusters = pair_up(y, strata, clusters)
    return X, y, strata, clusters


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
    return (pairs, None) if clusters is None else (codes, codes * len(sizes) + labels)
