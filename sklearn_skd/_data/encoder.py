"""The transformer that turns a table into numbers."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from sklearn_skd._data import kinds
from sklearn_skd._data.columns import Column, factorize, level_name, read_columns
from sklearn_skd._data.frames import as_array, as_frame, n_rows_of, select
from sklearn_skd._parameters import check_option
from sklearn_skd._typing import Floats, Ints, Matrix
from sklearn_skd._warnings import warn
from sklearn_skd.exceptions import SkippedColumnsWarning

#: The output is sparse above this many cells (128 MiB), if at most this share is filled.
_DENSE_CELLS, _SPARSE_SHARE = 2**24, 0.25

_CURE = (
    "To compare such a column, convert it to float or to a category type. If it says which rows "
    "belong together, pass it as clusters or strata."
)


class EncodedColumn(NamedTuple):
    """How one column of a table becomes numbers."""

    kind: Literal["number", "duration", "category"]
    #: Its places in the output: the number or one for each level, and then the gap marker.
    outputs: range
    levels: tuple[str, ...] = ()
    #: The place of the output that is not 0 where a value is missing, if ``fit`` saw a gap.
    gap_marker: int | None = None
    #: What a gap in a number is filled with.
    median: float = np.nan
    #: The marker's value at a gap.
    gap_size: float = 1.0


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn a table of numbers, categories and gaps into a matrix, without seeing any labels.

    Numbers stay as they are, and durations become seconds. Text and categories get an
    indicator for each level. A gap is marked in a column of its own, and a number's gap is
    filled with the median. Identifiers, dates and free text are left out, with a warning.

    In new rows, a level that ``fit`` did not see has no indicator, and a gap has no marker
    unless ``fit`` saw one in that column. No row's output depends on the other rows.

    Parameters
    ----------
    skip_identifiers : bool, default=True
        Whether to leave out row numbers, free text, and columns with names like "user_id".
        If not, the first are numbers and the others categories. Floats and declared
        categories are always kept.
    sparse_output : bool or "auto", default="auto"
        "auto" is sparse if the fitted table would take over 128 MiB and be mostly zeros.

    Attributes
    ----------
    columns_ : dict
        For each column that is kept, a named tuple: its ``kind`` ("number", "duration" or
        "category"), its ``outputs`` (a range of positions), its ``levels`` as text, the
        position of its ``gap_marker`` or None, the ``median`` that fills a gap, and the
        marker's value ``gap_size``. An array's columns are named by position.
    skipped_ : dict
        The reason for each column that is left out.
    notes_ : dict
        What was done to each column of text that was read as numbers.
    sparse_output_ : bool
    has_names_ : bool
        Whether it was fitted on a frame, so that columns are matched by name.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if the columns' names are all strings.

    Examples
    --------
    >>> rows = [["31", "Vic"], ["?", "Olot"], ["35", "Vic"]]
    >>> encoder = TableEncoder().fit(rows)
    >>> encoder.get_feature_names_out(["age", "town"]).tolist()
    ['age', 'age is missing', 'town=Olot', 'town=Vic']
    >>> encoder.transform([["?", "Reus"]]).tolist()
    [[33.0, 2.0, 0.0, 0.0]]
    """

    _names: list[Any]  # of all the columns, also those that are left out

    def __init__(self, *, skip_identifiers: bool = True, sparse_output: bool | str = "auto"):
        self.skip_identifiers = skip_identifiers
        self.sparse_output = sparse_output

    def fit(self, X: Any, y: None = None) -> Self:
        """Learn each column's kind, levels and median.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
        y : None
            Ignored.

        Returns
        -------
        self : object
        """
        fit_encode(self, X)
        return self

    def fit_transform(self, X: Any, y: None = None) -> Matrix:
        """Fit to a table, and return it as numbers.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
        y : None
            Ignored.

        Returns
        -------
        values : {ndarray, sparse array} of shape (n_samples, n_outputs)
        """
        return fit_encode(self, X)

    def transform(self, X: Any) -> Matrix:
        """Return a table as numbers.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)

        Returns
        -------
        values : {ndarray, sparse array} of shape (n_samples, n_outputs)
        """
        check_is_fitted(self)
        return encode(self, X)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[Any]:
        """Return the names of the output's columns, such as "town=Vic" and "age is missing".

        Parameters
        ----------
        input_features : array-like of str, default=None
            What to call the columns of an array.

        Returns
        -------
        names : ndarray of str
        """
        check_is_fitted(self)
        called = list(map(str, self._names)) if self.has_names_ else [f"x{j}" for j in self._names]
        if input_features is not None:
            given = np.asarray(input_features, dtype=object).tolist()
            if hasattr(self, "feature_names_in_") and given != called:
                raise ValueError("input_features is not equal to feature_names_in_.")
            if len(given) != len(called):
                raise ValueError(f"input_features should have length equal to {len(called)}.")
            called = given
        names: dict[str, None] = {}
        for key, title in zip(self._names, called, strict=True):
            if column := self.columns_.get(key):
                own = [f"{title}={v}" for v in column.levels] if column.levels else [title]
                for name in own if column.gap_marker is None else [*own, f"{title} is missing"]:
                    while name in names:  # a column may be called "town=Vic" already
                        name += "'"
                    names[name] = None
        return np.array(list(names), dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def read_raw(encoder: TableEncoder, X: Any, *, reset: bool) -> dict[Hashable, Column]:
    """Return the columns of X by the encoder's names for them, as they are stored."""
    frame = as_frame(X) if len(getattr(X, "shape", ())) == 2 else None
    if frame is None:
        X = as_array(X) if isinstance(X, list | tuple) else X
        array = validate_data(encoder, X, reset=reset, dtype=None, ensure_all_finite=False)
        if reset:
            encoder._names = list(range(array.shape[1]))
            encoder.has_names_ = False
        return dict(zip(encoder._names, read_columns(array).values(), strict=True))
    if 0 in frame.shape:
        raise ValueError(f"The frame is empty, with shape {frame.shape}.")
    names = frame.columns
    # scikit-learn refuses names of mixed types, such as "id", 0, 1, which are common.
    textual = all(isinstance(name, str) for name in names)
    validate_data(
        encoder, X if textual else np.empty((0, len(names))), reset=reset, skip_check_array=True
    )
    if reset:
        encoder._names, encoder.has_names_ = names, True
    elif encoder.has_names_ and set(names) == set(encoder._names):
        return read_columns(select(frame, list(encoder.columns_)))
    return dict(zip(encoder._names, read_columns(frame).values(), strict=True))


def fit_encode(encoder: TableEncoder, X: Any) -> Matrix:
    """Fit an encoder and return the matrix, whatever scikit-learn's ``set_output`` says."""
    values = fit_quietly(encoder, X)
    if not encoder.columns_:
        raise ValueError(
            f"No column is left to compare: {describe_skipped(encoder.skipped_)}. {_CURE} For "
            "free text, start a Pipeline with a TfidfVectorizer."
        )
    _refuse_infinity(encoder, values)
    if encoder.skipped_:
        warn_of_skipped(encoder.skipped_)
    return values


def fit_quietly(encoder: TableEncoder, X: Any) -> Matrix:
    """As ``fit_encode``, for callers that deal with skipped and infinite columns themselves."""
    check_option("skip_identifiers", encoder.skip_identifiers, (True, False))
    check_option("sparse_output", encoder.sparse_output, (True, False, "auto"))
    kept: dict[Hashable, Column] = {}
    skipped: dict[Hashable, str] = {}
    notes: dict[Hashable, str] = {}
    columns, n_rows = read_raw(encoder, X, reset=True), n_rows_of(X)
    for name, column in columns.items():
        reason = note = None
        if column.storage != "float":
            column, note = kinds.unmask_numbers(column)
            reason = kinds.why_unreadable(column)
            if encoder.skip_identifiers:
                reason = reason or kinds.why_identifier(name, column)
            elif column.storage == "integer" and kinds.is_named_as_identifier(name):
                column = _as_text(column)
        if reason:
            skipped[name] = reason
        else:
            kept[name] = column
            if note:
                notes[name] = note
    encoder.columns_ = _plan(kept)
    skipped |= {name: "no values" for name in kept if name not in encoder.columns_}
    encoder.skipped_, encoder.notes_ = skipped, notes
    width = _width(encoder)
    large = n_rows * width > _DENSE_CELLS and len(encoder.columns_) <= _SPARSE_SHARE * width
    encoder.sparse_output_ = large if encoder.sparse_output == "auto" else encoder.sparse_output
    return _assemble(encoder, kept, n_rows)


def encode(encoder: TableEncoder, X: Any) -> Matrix:
    """Return new rows as a matrix, whatever scikit-learn's ``set_output`` says."""
    columns = read_raw(encoder, X, reset=False)
    for name, plan in encoder.columns_.items():
        if columns[name].storage in ("date", "nested"):
            raise ValueError(
                f"The column {name!r} holds {kinds.why_unreadable(columns[name])}, but it was a "
                f"{plan.kind} in fit. Convert it to the type that it had."
            )
    values = _assemble(encoder, columns, n_rows_of(X))
    _refuse_infinity(encoder, values)
    return values


def describe_skipped(skipped: Mapping[Hashable, str]) -> str:
    return ", ".join(f"{name!r} ({reason})" for name, reason in skipped.items())


def warn_of_skipped(skipped: Mapping[Hashable, str]) -> None:
    warn(f"Left out: {describe_skipped(skipped)}. {_CURE}", SkippedColumnsWarning)


def _plan(columns: dict[Hashable, Column]) -> dict[Hashable, EncodedColumn]:
    """Give each column that has any value its places in the output."""
    numeric = [column.values for column in columns.values() if column.is_numeric]
    summaries = zip(*_medians_and_counts(numeric), strict=True)
    plans, start = {}, 0
    for name, column in columns.items():
        if column.is_numeric:
            median, n_known = next(summaries)
            if not n_known:
                continue
            kind: Any = "duration" if column.storage == "duration" else "number"
            plan = EncodedColumn(kind, range(start, start + 1), median=median)
            if has_gaps := n_known < len(column.values):
                # A mark of one standard deviation shows in distances, whatever the unit.
                known = column.values[np.isfinite(column.values)].astype(float)
                plan = plan._replace(gap_size=float(len(known) and known.std()) or 1.0)
        else:
            levels = list(dict.fromkeys(map(level_name, column.levels)))
            if not levels:
                continue
            if column.storage == "text":
                levels.sort()
            plan = EncodedColumn("category", range(start, start + len(levels)), tuple(levels))
            has_gaps = column.values.min() < 0
        if has_gaps:
            marker = plan.outputs.stop
            plan = plan._replace(outputs=range(start, marker + 1), gap_marker=marker)
        plans[name], start = plan, plan.outputs.stop
    return plans


def _medians_and_counts(columns: list[Floats]) -> tuple[list[float], list[int]]:
    """Return the median and the number of each column's known values, all in one sort."""
    if not columns:
        return [], []
    ordered = np.array(columns, dtype=float)
    ordered.sort(axis=1)  # NaN goes last
    counts, each = np.count_nonzero(ordered == ordered, axis=1), np.arange(len(columns))
    with np.errstate(invalid="ignore"):
        medians = (ordered[each, (counts - 1) // 2] + ordered[each, counts // 2]) / 2
    return medians.tolist(), counts.tolist()


def _assemble(encoder: TableEncoder, columns: dict[Hashable, Column], n_rows: int) -> Matrix:
    numbers = {name: plan for name, plan in encoder.columns_.items() if not plan.levels}
    block, width = np.empty((n_rows, 0)), _width(encoder)
    if numbers:
        block = np.array([kinds.as_numbers(columns[name]) for name in numbers], dtype=float).T
    gaps = np.isnan(block)
    if gaps.any():
        np.copyto(block, [plan.median for plan in numbers.values()], where=gaps)
    if width == len(numbers) and not encoder.sparse_output_:
        return np.ascontiguousarray(block)

    # Indicators and markers are few in each row: collect their rows, places and values.
    entries: list[tuple[Ints, Any, Any]] = []
    for missing, plan in zip(gaps.T, numbers.values(), strict=True):
        if plan.gap_marker is not None:
            entries.append((np.flatnonzero(missing), plan.gap_marker, plan.gap_size))
    for name, plan in encoder.columns_.items():
        if plan.levels:
            places = _level_places(plan, columns[name])
            entries.append((np.flatnonzero(places >= 0), places[places >= 0], 1.0))
    starts = [plan.outputs.start for plan in numbers.values()]
    if not encoder.sparse_output_:
        dense = np.zeros((n_rows, width))
        dense[:, starts] = block
        for rows, places, value in entries:
            dense[rows, places] = value
        return dense
    for values, start in zip(block.T, starts, strict=True):
        entries.append((np.flatnonzero(values), start, values[values != 0]))
    spread = [np.broadcast_arrays(*entry) for entry in entries]
    rows, places, values = map(np.concatenate, zip(*spread, strict=True))
    # scikit-learn's compiled routines take 32-bit indices only.
    return csr_array((values, (rows.astype(np.int32), places.astype(np.int32))), (n_rows, width))


def _level_places(plan: EncodedColumn, column: Column) -> Ints:
    """Return the output that each row switches on, or -1 for a level that fit did not see."""
    column = _as_text(column) if column.is_numeric else column
    known = dict(zip(plan.levels, plan.outputs, strict=False))
    places = [known.get(level_name(level), -1) for level in column.levels]
    return np.array([*places, -1 if plan.gap_marker is None else plan.gap_marker])[column.values]


def _as_text(column: Column) -> Column:
    levels, codes = factorize(column.values.tolist())
    return Column("text", codes, levels)


def _width(encoder: TableEncoder) -> int:
    return next((plan.outputs.stop for plan in reversed(encoder.columns_.values())), 0)


def _refuse_infinity(encoder: TableEncoder, values: Matrix) -> None:
    with np.errstate(invalid="ignore", over="ignore"):
        finite = np.isfinite(values.sum(axis=0))
    if not finite.all():
        names = [name for name, plan in encoder.columns_.items() if not finite[plan.outputs].all()]
        raise ValueError(
            f"The column {', '.join(map(repr, names[:10]))} holds infinity. Replace it with a "
            "number or a gap."
        )
