"""The containers that hold rows: frames, series, AnnData, arrays and lists."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from sklearn_skd._typing import Ints, Matrix


@dataclass(frozen=True)
class NamedMatrix:
    """A matrix and its columns' names, under the attributes that AnnData has for them."""

    X: Matrix
    var_names: Any
    #: The fitted TableEncoder that made the matrix, if a table was encoded once for many fits.
    encoder: Any = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Ints) -> NamedMatrix:
        return NamedMatrix(take_rows(self.X, rows), self.var_names, self.encoder)


def as_named_matrix(data: Any) -> NamedMatrix | None:
    """Return the matrix and the genes of an AnnData, and None for anything else."""
    if isinstance(data, NamedMatrix):
        return data
    if not hasattr(type(data), "var_names"):
        return None
    values = data.X
    if not (issparse(values) or isinstance(values, np.ndarray)):
        raise ValueError(
            "The AnnData has no matrix X in memory. Call .to_memory(), or set X to a layer."
        )
    names = list(data.var_names)
    if len(set(names)) < len(names):
        raise ValueError("The AnnData has repeated var_names. Call .var_names_make_unique().")
    return NamedMatrix(values, names)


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


def as_array(data: Any) -> NDArray[Any]:
    """Return an array in which text has not swallowed the numbers and gaps beside it."""
    array = np.asarray(data)
    if array.dtype.kind in "US" and not isinstance(data, np.ndarray):
        return np.array(data, dtype=object)
    return array


def holds_text(data: Any) -> bool:
    """Whether an array has any text in it."""
    if not isinstance(data, np.ndarray):
        return False
    if data.dtype == object:
        return any(isinstance(value, str) for value in data.flat)
    return data.dtype.kind in "UT"


def to_frame(values: Any, names: list[str], like: nw.DataFrame[Any]) -> Any:
    return nw.from_numpy(values, schema=names, backend=like.implementation).to_native()


def select(frame: nw.DataFrame[Any], names: list[Any]) -> nw.DataFrame[Any]:
    """Return some columns by name. Narwhals would take a name such as 0 for a position."""
    columns = frame.columns
    if names == columns:
        return frame
    places = {name: place for place, name in enumerate(columns)}
    return frame[:, [places[name] for name in names]]


def take_rows(X: Any, rows: Ints) -> Any:
    frame = as_frame(X)
    if frame is None:
        return X.tocsr()[rows] if issparse(X) else X[rows]
    part = frame[rows, :]
    return (part if len(X.shape) == 2 else part.get_column(part.columns[0])).to_native()


def n_rows_of(X: Any) -> int:
    """Count the rows of an X that scikit-learn accepts, which may only convert to an array."""
    if hasattr(X, "shape"):
        return int(X.shape[0])
    return len(X if hasattr(X, "__len__") else np.asarray(X))


def count_rows(sample: Any) -> int:
    """Count the rows of a sample, or refuse what is none."""
    shape = getattr(sample, "shape", None)
    if shape and issparse(sample):
        return int(shape[0])
    if not hasattr(sample, "__len__") or isinstance(sample, str | dict | set) or shape == ():
        as_frame(sample)  # a lazy frame has a message of its own
        cure = " To compare the groups in a column, split the table by it, or use compare_groups."
        raise ValueError(
            f"A sample is an array, a list, a series or a data frame; got {type(sample).__name__}."
            + (cure if isinstance(sample, str) else "")
        )
    return len(sample)


def row_index(data: Any) -> Any:
    """Return the rows' names of a pandas object or an AnnData, or else None."""
    if hasattr(type(data), "obs_names"):
        return data.obs_names
    return data.index if hasattr(data, "iloc") else None


def align(values: Any, X: Any, role: str) -> Any:
    """Return a pandas series or frame in the order of the rows of X, where both have an index."""
    if not hasattr(values, "iloc"):
        return values
    theirs, ours = values.index, row_index(X)
    if ours is None or theirs.equals(ours) or theirs.nlevels != ours.nlevels:
        return values
    found = ours.isin(theirs)
    if any(index.tolist() == list(range(len(index))) for index in (ours, theirs)):
        # 0, 1, 2, ... may name the rows, or be all that is left of an index that was dropped.
        if not (found.all() and theirs.isin(ours).all()):
            return values
    elif not found.any():
        return values
    elif found.all() and theirs.is_unique:
        return values.iloc[theirs.get_indexer(ours)]
    raise ValueError(
        f"The index of {role} differs from the index of the data, so it is unclear which row each "
        f"value belongs to. Pass {role}.loc[X.index] to match them by index, or "
        f"{role}.to_numpy() to match them by position."
    )
