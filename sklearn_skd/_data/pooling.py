"""Several samples as one table or matrix, in the form in which they came."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import csr_array, issparse, vstack

from sklearn_skd._data.columns import Column, items_of, level_name, read_columns
from sklearn_skd._data.frames import NamedMatrix, as_array, as_frame, as_named_matrix, select
from sklearn_skd._data.precision import to_coarsest


def pool(samples: Sequence[Any]) -> Any:
    """Stack the samples' rows. Columns are matched by name, and a 1-D sample is one column."""
    frames = [frame for frame in map(as_frame, samples) if frame is not None]
    if len(frames) == len(samples):
        if all(len(sample.shape) == 1 for sample in samples):
            # A series is one feature, whatever its name.
            frames = [f.rename({f.columns[0]: frames[0].columns[0]}) for f in frames]
        return _pool_frames(frames).to_native()
    named = [as_named_matrix(sample) for sample in samples]
    if matrices := [matrix for matrix in named if matrix is not None]:
        if len(matrices) < len(samples):
            raise ValueError("AnnData is mixed with other samples. Pass AnnData alone, or its X.")
        return _pool_named(matrices)
    # Curves of scikit-fda know how to join.
    if all(hasattr(sample, "data_matrix") for sample in samples):
        return samples[0].concatenate(*samples[1:])
    if len(frames) > 1 and any(frame.columns != frames[0].columns for frame in frames):
        raise ValueError("Frames with different columns are mixed with arrays. Pass frames alone.")
    return _pool_arrays(list(map(_as_rows, samples)))


def _match_columns(columns: Sequence[list[Any]]) -> list[Any]:
    """Return the columns' names, if every sample has the same ones."""
    for number, names in enumerate(columns[1:], start=2):
        if odd := set(columns[0]) ^ set(names):
            raise ValueError(
                f"The columns of samples 1 and {number} do not match: {sorted(odd, key=str)[:10]} "
                "appear in only one. Select the same columns in each."
            )
    if not columns[0]:
        raise ValueError("The frames have no columns left to compare.")
    return columns[0]


def _pool_frames(frames: list[nw.DataFrame[Any]]) -> nw.DataFrame[Any]:
    names = _match_columns([frame.columns for frame in frames])
    if len(frames) == 1:
        return frames[0]
    frames, backend = [select(frame, names) for frame in frames], frames[0].implementation
    odd = names
    if all(frame.implementation == backend for frame in frames):
        types = zip(*map(_native_types, frames), strict=True)
        odd = [name for name, each in zip(names, types, strict=True) if len(set(each)) > 1]
    if not odd:
        return nw.maybe_reset_index(nw.concat(frames))
    pooled = _pool_unlike([select(frame, odd) for frame in frames])
    if alike := list(set(names) - set(odd)):
        rest = nw.maybe_reset_index(nw.concat([select(frame, alike) for frame in frames]))
        pooled = nw.concat([pooled, rest], how="horizontal")
    return select(pooled, names)


def _native_types(frame: nw.DataFrame[Any]) -> list[Any]:
    # Narwhals' own types do not tell apart all that pandas would join as objects.
    native = frame.to_native()
    return list(native.dtypes if hasattr(native, "dtypes") else native.schema.types)


def _pool_unlike(frames: list[nw.DataFrame[Any]]) -> nw.DataFrame[Any]:
    """Stack columns whose type, or library, differs between the samples."""
    backend, read = frames[0].implementation, list(map(read_columns, frames))
    pooled: dict[Any, Any] = {}
    declared = []
    for name in frames[0].columns:
        parts = [columns[name] for columns in read]
        if all(part.storage in ("float", "integer") for part in parts):
            pooled[name] = _pool_numbers(parts)
            continue
        if all(part.storage == "duration" for part in parts):
            pooled[name] = np.rint(1e6 * _pool_numbers(parts)).astype("timedelta64[us]")
            continue
        if is_declared := any(part.storage == "category" for part in parts):
            declared.append(name)
        items = [item for frame in frames for item in items_of(frame.get_column(name))]
        # Only pandas holds values of several types in one column, or categories of numbers.
        mixed = len(set(map(type, items)) - {type(None)}) > 1
        if (mixed or is_declared) and not backend.is_pandas_like():
            items = [None if item is None or item != item else level_name(item) for item in items]
        pooled[name] = items
    frame = nw.from_dict(pooled, backend=backend)
    if declared:
        frame = frame.with_columns(frame.get_column(name).cast(nw.Categorical) for name in declared)
    return frame


def _pool_numbers(parts: list[Column]) -> Any:
    return np.concatenate(to_coarsest([part.values for part in parts]))


def _pool_named(matrices: list[NamedMatrix]) -> NamedMatrix:
    names, arrays = _match_columns([matrix.var_names for matrix in matrices]), []
    for matrix in matrices:
        places = {name: place for place, name in enumerate(matrix.var_names)}
        in_order = matrix.var_names == names
        arrays.append(matrix.X if in_order else matrix.X[:, [places[name] for name in names]])
    return NamedMatrix(_pool_arrays(list(map(_as_rows, arrays))), names)


def _pool_arrays(arrays: list[Any]) -> Any:
    if len({array.shape[1:] for array in arrays}) > 1:
        raise ValueError(
            "The samples must have the same number of columns (features), but have shapes "
            f"{[array.shape for array in arrays]}. Each row is one observation."
        )
    if len(arrays) == 1:
        return arrays[0]
    if any(map(issparse, arrays)):
        # SciPy has no float16, so dense samples are rounded before they are converted.
        arrays = [csr_array(array) if issparse(array) else array for array in arrays]
        cells = to_coarsest([array.data if issparse(array) else array for array in arrays])
        parts = [
            csr_array((own.astype(float), array.indices, array.indptr), array.shape)
            if issparse(array)
            else csr_array(own.astype(float))
            for array, own in zip(arrays, cells, strict=True)
        ]
        return vstack(parts, "csr")
    if any(array.dtype.kind in "UT" for array in arrays):
        return np.concatenate(arrays, dtype=object)
    return np.concatenate(to_coarsest(arrays))


def _as_rows(sample: Any) -> Any:
    if np.ma.is_masked(sample):
        sample = np.ma.filled(sample.astype(float), np.nan)
    array = sample if issparse(sample) else as_array(sample)
    if array.dtype.kind in "mM":
        raise ValueError("A sample holds dates or times. Convert them to numbers.")
    return array.reshape(-1, 1) if array.ndim == 1 else array
