"""What a column holds: a measurement, a category, or nothing that can be compared."""

from __future__ import annotations

import re
from collections.abc import Hashable
from typing import Any

import numpy as np

from sklearn_skd._data.columns import Column, level_name
from sklearn_skd._typing import Floats

#: Text with more distinct values is taken for names of things, unless declared a category.
MAX_TEXT_LEVELS = 1000
#: With this many distinct numbers, text is a scale and not a set of grades such as 1, 2, "3+".
_SCALE_LEVELS = 10
#: A scale may hold this many words ("refused", "<0.5"), or words in this share of its rows.
_STRAY_WORDS, _STRAY_SHARE = 5, 0.05
#: Row numbers are a few runs of consecutive integers, one a sample, too long to be chance.
_MAX_RUNS, _MIN_RUN = 5, 20

_GAP_WORDS = {
    "", "?", "-", "--", ".", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "missing",
    "unknown",
}  # fmt: skip
# A leading zero, as in the postcode 02139, marks a code.
_NUMBER = re.compile(r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d\d?)?")
_CODE = re.compile(r"0\d+")
_ID_NAME = re.compile(r"(?i:(.*[_ .])?(id|uuid)|unnamed: 0|rownames)|.*[a-z](Id|ID)")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[- ]?{_MONTH}[- ]?\d\d(\d\d)?|{_MONTH} \d\d?,? \d{{4}})([ T].*)?"
    r"|(19|20)\d\d-(0[1-9]|1[0-2])|\d\d?:\d\d:\d\d(\.\d+)?",
    re.IGNORECASE,
)


def as_numbers(column: Column) -> Floats:
    """Return a column's numbers, with NaN for gaps and for text that is not a number."""
    if column.is_numeric:
        return column.values
    return np.append(_parse(column.levels), np.nan)[column.values]


def unmask_numbers(column: Column) -> tuple[Column, str | None]:
    """If text is numbers with a few stray words, return it as numbers, and say what was done."""
    if column.storage != "text":
        return column, None
    parsed = _parse(column.levels)
    is_word = np.isnan(parsed)
    words = sorted(level_name(column.levels[place]) for place in np.flatnonzero(is_word).tolist())
    strays = [word for word in words if word.strip().lower() not in _GAP_WORDS]
    if is_word.all() or any(map(_CODE.fullmatch, strays)):
        return column, None
    n_words = np.count_nonzero(np.append(is_word, False)[column.values])
    few = len(strays) <= _STRAY_WORDS or n_words <= _STRAY_SHARE * len(column.values)
    if strays and not (few and np.count_nonzero(~is_word) >= _SCALE_LEVELS):
        return column, None
    note = "text read as numbers"
    if words:
        note += f", with {', '.join(map(repr, words[:_STRAY_WORDS]))} as a gap in {n_words} row(s)"
    whole = all(str(level).strip().isdigit() for level in np.array(column.levels, object)[~is_word])
    return Column("integer" if whole else "float", as_numbers(column)), note


def is_named_as_identifier(name: Hashable) -> bool:
    return _ID_NAME.fullmatch(str(name)) is not None


def why_unreadable(column: Column) -> str | None:
    """Say why a column can be neither numbers nor categories, if it cannot."""
    if column.storage == "nested":
        return "lists or other nested values"
    if column.storage == "date":
        return "dates or times"
    if column.storage == "text":
        # The first levels are enough to tell, among a million distinct ones.
        texts = [str(level).strip() for level in column.levels[:MAX_TEXT_LEVELS]]
        texts = [text for text in texts if text.lower() not in _GAP_WORDS]
        if 2 * sum(_DATE.fullmatch(text) is not None for text in texts) > len(texts):
            return "dates or times"
    return None


def why_identifier(name: Hashable, column: Column) -> str | None:
    """Say why a column names its rows instead of describing them, if it does."""
    if column.storage not in ("integer", "text"):
        return None
    if is_named_as_identifier(name):
        return "an identifier, by its name"
    if column.storage == "integer":
        return "an identifier: it counts the rows" if _counts_rows(column.values) else None
    n_levels, n_known = len(column.levels), np.count_nonzero(column.values >= 0)
    # Levels of two rows or fewer on average; among very few rows, only if no value repeats.
    sparse = n_levels >= max(_SCALE_LEVELS, n_known / 2) or n_levels == len(column.values) > 4
    if sparse or n_levels > MAX_TEXT_LEVELS:
        return f"an identifier or free text: {n_levels:,} values in {n_known:,} rows"
    return None


def _counts_rows(values: Floats) -> bool:
    # Most measurements, counts above all, end here: each run holds a value once.
    if len(values) < _MIN_RUN or not values.max() >= values.min() + len(values) / _MAX_RUNS - 1:
        return False
    distinct, counts = np.unique(values, return_counts=True)
    carried_on = np.minimum(counts[1:], counts[:-1])[np.diff(distinct) == 1].sum()
    n_runs = len(values) - carried_on
    return bool(n_runs <= min(_MAX_RUNS, len(values) / _MIN_RUN))


def _parse(levels: Any) -> Floats:
    texts = (str(int(v) if isinstance(v, bool | np.bool_) else v).strip() for v in levels)
    return np.array([float(text) if _NUMBER.fullmatch(text) else np.nan for text in texts])
