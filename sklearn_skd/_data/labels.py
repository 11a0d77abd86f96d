"""Groups, strata, clusters and covariates, as codes and numbers."""

from __future__ import annotations

import datetime
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils.validation import column_or_1d

from sklearn_skd._data.columns import declared_order, factorize, items_of
from sklearn_skd._data.encoder import TableEncoder, describe_skipped, fit_quietly
from sklearn_skd._data.frames import align, as_array, as_frame, n_rows_of
from sklearn_skd._data.study import Study
from sklearn_skd._memory import check_memory
from sklearn_skd._parameters import check_option
from sklearn_skd._typing import Floats, Ints

TWO_SAMPLES = (
    "fit takes the pooled rows X and each row's group y. "
    "To compare two samples, call two_sample_test(sample_a, sample_b)."
)
#: More distinct numbers than this in y are a measurement, such as ages, and not groups.
MAX_NUMERIC_GROUPS = 24


def read_study(
    X: Any,
    y: Any,
    strata: Any = None,
    clusters: Any = None,
    covariates: Any = None,
    serial: bool = False,
    *,
    few_rows: bool = False,
) -> Study:
    """Check what is known of the rows of X, and match it to them.

    The classes are sorted, as scikit-learn's tools expect of ``classes_``. ``few_rows`` is for
    held-out rows, whose labels need not look like groups any more.
    """
    classes, labels = check_labels(match_rows(y, X, "y"), n_rows_of(X), few_rows=few_rows)
    if len(classes) < 2:
        raise ValueError(
            f"y holds only one class, {classes[0]}. A test needs rows from two or more groups."
        )
    return add_design(Study(classes, labels), X, strata, clusters, covariates, serial)


def add_design(
    study: Study,
    X: Any,
    strata: Any = None,
    clusters: Any = None,
    covariates: Any = None,
    serial: bool = False,
) -> Study:
    """Check the keywords of a design, and add them to a study that holds only its labels."""
    check_option("serial", serial, (True, False))
    n_rows, stratum_names = len(study.labels), None
    if strata is not None:
        stratum_names, strata = encode(match_rows(strata, X, "strata"), "strata", n_rows)
    if clusters is not None:
        clusters = encode(match_rows(clusters, X, "clusters"), "clusters", n_rows)[1]
    if covariates is not None:
        covariates = read_covariates(match_rows(covariates, X, "covariates"), n_rows)
    study = replace(study, strata=strata, stratum_names=stratum_names, clusters=clusters)
    return replace(study, covariates=covariates, serial=bool(serial))


def match_rows(values: Any, X: Any, role: str) -> Any:
    """Return an estimator's y, or an argument of its design, in the order of the rows of X."""
    if values is None or type(values) is np.ndarray:
        return values
    if hasattr(type(X), "obs") and names_columns(values, X):
        return take_columns(X, values, role)[1]
    if isinstance(values, str):
        raise ValueError(
            f"{role}={values!r} is a name, but an estimator takes the values. Pass that column, "
            "and X without it; or call two_sample_test or compare_groups, which take names."
        )
    return align(values, X, role)


def names_columns(value: Any, data: Any) -> bool:
    """Whether an argument names columns, rather than holding a value for each row."""
    if not isinstance(value, list | tuple):
        return isinstance(value, str)
    if not value or not all(isinstance(item, str) for item in value):
        return False
    frame = _descriptions(data)
    if frame is None:
        return False
    distinct = len(set(value)) == len(value)
    return distinct and (len(value) != len(frame) or set(value) <= set(frame.columns))


def take_columns(data: Any, names: Any, role: str) -> tuple[Any, Any]:
    """Return the data without the named columns, and those: a series for a single name."""
    frame, wanted = _descriptions(data), [names] if isinstance(names, str) else list(names)
    absent = wanted if frame is None else [name for name in wanted if name not in frame.columns]
    if frame is None or absent:
        raise ValueError(
            f"{role} names the column {absent[0]!r}, but the data have no such column."
        )
    for name in wanted if role != "covariates" else ():
        if frame[name].null_count():
            raise ValueError(f"The column {name!r} ({role}) has missing values. Drop those rows.")
    rest = data if hasattr(type(data), "obs") else frame.drop(wanted).to_native()
    return rest, (frame[names] if isinstance(names, str) else frame[:, wanted]).to_native()


def _descriptions(data: Any) -> nw.DataFrame[Any] | None:
    """Return the frame in which columns' names are looked up."""
    return as_frame(data.obs if hasattr(type(data), "obs") else data)


def as_labels(values: Any) -> NDArray[Any]:
    """Return an array of labels. Dates keep their time zone; several columns become tuples."""
    frame = as_frame(values)
    if frame is None:
        # An index or a categorical of pandas is no series.
        return as_array(values)
    columns = [frame.get_column(name) for name in frame.columns]
    if len(columns) == 1:
        zoned = getattr(columns[0].dtype, "time_zone", None)
        return np.array(items_of(columns[0]), dtype=object) if zoned else np.asarray(values)
    rows = zip(*map(items_of, columns), strict=True)
    complete = (None if any(v is None or v != v for v in row) else row for row in rows)
    return np.fromiter(complete, object, len(frame))


def encode(values: Any, name: str, n_rows: int) -> tuple[NDArray[Any], Ints]:
    """Return the sorted distinct values of a column of labels, and each row's code."""
    if np.ma.is_masked(values):
        raise _missing_error(name)
    values = as_labels(values)
    if values.shape[1:] == (1,):
        values = values[:, 0]
    if values.shape != (n_rows,):
        raise ValueError(
            f"{name} needs one value for each of the {n_rows} rows, but has shape {values.shape}."
        )
    if values.dtype == object:
        try:
            levels, codes = factorize(values.tolist())
            order = sorted(range(len(levels)), key=levels.__getitem__)
        except TypeError:
            raise _missing_error(name) from None
        if codes.min(initial=0) < 0:
            raise _missing_error(name)
        return np.fromiter(levels, object, len(levels))[order], np.argsort(order)[codes]
    distinct = np.unique(values)
    if distinct.dtype.kind in "fcmM" and np.isnan(distinct).any():
        raise _missing_error(name)
    codes = distinct.searchsorted(values)
    if distinct.dtype.kind in "mM":
        # NumPy would turn nanoseconds into integers, where it turns microseconds into dates.
        if np.datetime_data(distinct.dtype)[0] == "ns":
            distinct = distinct.astype(f"{distinct.dtype.kind}8[us]")
        distinct = distinct.astype(object)
    return distinct, codes


def _missing_error(name: str) -> ValueError:
    return ValueError(
        f"{name} has missing values (NaN or None), or mixes numbers with text. "
        "Drop those rows, or give them a value of the same type."
    )


def check_labels(
    y: Any, n_rows: int, *, few_rows: bool = False, numbered: bool = False
) -> tuple[NDArray[Any], Ints]:
    """Return the sorted classes, and each row's code. If ``numbered``, any integers are groups."""
    if y is None:
        raise ValueError(
            f"The test requires y to be passed, but the target y is None. {TWO_SAMPLES}"
        )
    if issparse(y):
        raise ValueError(f"y is a sparse matrix. {TWO_SAMPLES}")
    if np.ma.is_masked(y):
        raise _missing_error("y")
    y = y if hasattr(y, "shape") else as_array(y)
    declared, shape = declared_order(y) is not None, y.shape
    if shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"y should be a 1d array with one label for each of the {n_rows} rows of X, but has "
            f"shape {shape}: inconsistent numbers of samples or columns. {TWO_SAMPLES}"
        )
    classes, codes = encode(y, "y", n_rows)
    if len(shape) == 2 and len(classes) < n_rows:
        column_or_1d(codes[:, None], warn=True)
    if classes.dtype.kind in "fc" and not np.isfinite(classes).all():
        raise ValueError("y contains infinity. Give each row the label of its group.")
    if not (few_rows or declared) and _is_measurement(classes, n_rows, numbered):
        raise ValueError(
            f"Unknown label type: y looks continuous, with {len(classes)} values in {n_rows} "
            "rows. To test against a dose, an age or another number, call independence_test(X, y)."
            f" If the values name groups, convert them to text or to a category. {TWO_SAMPLES}"
        )
    return classes, codes


def _is_measurement(classes: NDArray[Any], n_rows: int, numbered: bool) -> bool:
    if len(classes) == n_rows > 2:
        return True
    if len(classes) <= 2 or not isinstance(classes[0], int | float | np.number):
        return False
    if (classes % 1).any():  # doses are few, and each has several rows
        return len(classes) > min(MAX_NUMERIC_GROUPS, n_rows / 2)
    # Numbered groups run 0, 1, 2, ... or 1, 2, 3, ...
    return len(classes) > MAX_NUMERIC_GROUPS and not (
        numbered or (classes[0] in (0, 1) and (np.diff(classes) == 1).all())
    )


def read_groups(
    y: Any, n_rows: int, reference: Hashable | None = None, *, numbered: bool = False
) -> tuple[list[Any], Ints]:
    """Return the groups as people order them, and each row's code.

    The reference comes first. The rest follow their categories' order, or else are sorted.
    """
    classes, labels = check_labels(y, n_rows, numbered=numbered)
    if len(classes) < 2:
        raise ValueError("y holds only one class. A comparison needs two or more groups.")
    groups = classes.tolist()
    places = {group: place for place, group in enumerate(declared_order(y) or groups)}
    order = sorted(range(len(groups)), key=lambda group: places[groups[group]])
    if reference is not None:
        first = _find_group(groups, reference)
        order.sort(key=lambda group: group != first)
    return [groups[group] for group in order], np.argsort(order)[labels]


def group_name(group: Any) -> str:
    """Return a group as text. A day has no time of day."""
    return str(group).removesuffix(" 00:00:00") if isinstance(group, datetime.date) else str(group)


def _find_group(groups: list[Any], reference: Any) -> int:
    if isinstance(groups[0], datetime.date):
        wanted = _as_moment(reference)
        moments: list[Any] = list(map(_as_moment, groups))
        # A day without a time zone means that day where the groups are.
        if wanted and wanted.tzinfo is None:
            moments = [moment.replace(tzinfo=None) for moment in moments]
        if wanted in moments:
            return moments.index(wanted)
    elif reference in groups:
        return groups.index(reference)
    known = ", ".join(repr(g) if isinstance(g, str) else group_name(g) for g in groups[:20])
    raise ValueError(f"reference={reference!r} is not a group of y, which has {known}.")


def _as_moment(value: Any) -> datetime.datetime | None:
    try:
        return datetime.datetime.fromisoformat(str(value))
    except ValueError:
        return None


def read_covariates(covariates: Any, n_rows: int) -> Floats:
    """Return covariates as (rows, columns). Categories become indicators, and gaps are marked."""
    frame = as_frame(covariates)
    if frame is not None:
        table = frame.to_native()
    else:
        table = covariates.toarray() if issparse(covariates) else as_array(covariates)
        if np.ma.is_masked(covariates):
            table = np.array(covariates.tolist(), dtype=object)
        if declared_order(covariates) is not None:  # a pandas categorical is no series
            table = np.array([f"level {value}" for value in table], dtype=object)
        table = table[:, None] if table.ndim == 1 else table
    if len(table.shape) != 2 or table.shape[0] != n_rows or not table.shape[1]:
        raise ValueError(
            f"covariates needs one row for each of the {n_rows} rows, but has shape {table.shape}."
        )
    if frame is None and table.dtype.kind in "mM":
        raise ValueError("The covariates hold dates or times. Convert them to numbers.")
    if frame is None and table.dtype.kind in "biuf" and np.isfinite(table).all():
        return table.astype(float, copy=False)
    encoder = TableEncoder(skip_identifiers=False)
    values = fit_quietly(encoder, table)
    if encoder.skipped_:
        raise ValueError(
            f"These covariates cannot be adjusted for: {describe_skipped(encoder.skipped_)}. "
            "Convert them to numbers or to a category type."
        )
    if issparse(values):
        cure = "Pass a category of many levels as strata"
        check_memory(8.0 * n_rows * values.shape[1], "The covariates' indicators", cure)
        values = values.toarray()
    if not np.isfinite(values).all():
        raise ValueError("The covariates hold infinity. Replace it with a number or a gap.")
    return values
