"""Rows in time order: stretches of them move as clusters, with gaps between the stretches."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.stats import rankdata

from sklearn_skd._arrays import (
    averager,
    combine,
    first_places,
    rank_within,
    renumber,
    some_columns,
    varies_within,
)
from sklearn_skd._data.study import Study
from sklearn_skd._typing import Floats, Ints, Matrix
from sklearn_skd._warnings import warn
from sklearn_skd.exceptions import SerialDependenceWarning

# Rows count as unrelated once their correlation has fallen below this.
_FADED = 0.15
# A correlation counts only beyond this many standard errors, as there are many columns.
_NOISE = 3.0
# Six stretches a group allow a p-value of 0.002. More than 200 add no power.
_MIN_STRETCHES, _MAX_STRETCHES = 6, 200
# A stretch and its gap are this many gaps long, where the series is long enough.
_PERIOD = 6
# A warning reads this many rows, and needs a correlation of this size and significance.
_WARNING_ROWS, _WARNING_CORRELATION, _WARNING_DEVIATE = 4096, 0.1, 4.5


def cut_into_stretches(X: Matrix, study: Study) -> tuple[Study, Ints]:
    """Return the study with stretches of time as its clusters, and the rows outside the gaps."""
    n_rows = len(study.labels)
    strata = np.zeros(n_rows, np.intp) if study.strata is None else study.strata
    # A step in time is a row, a cluster or a matched set. An outcome leaves one series.
    groups = study.labels if study.outcome is None else np.zeros(n_rows, np.intp)
    steps = np.arange(n_rows) if study.clusters is None else renumber(study.clusters)
    if _is_matched(study):
        steps, strata = renumber(strata), np.zeros(n_rows, np.intp)
        study = replace(study, strata=None, stratum_names=None)
    in_several = varies_within(steps, groups)[steps]
    first = first_places(steps)
    series = combine(strata, np.where(in_several, groups.max() + 1, groups))[first]
    series = renumber(series)
    time, lengths = rank_within(series), np.bincount(series)

    # Each group's own rows say how long the memory is, so a difference does not lengthen it.
    courses = combine(series[steps], groups)
    cells = combine(steps, groups)
    values = averager(cells) @ some_columns(X, np.arange(n_rows))
    gap = _memory(values, courses[first_places(cells)])

    group_lengths = np.bincount(groups[first], minlength=groups.max() + 1)
    shortest = group_lengths[group_lengths > 0].min()
    period = max(_PERIOD * gap, math.sqrt(shortest) / 2, lengths.max() / _MAX_STRETCHES)
    if study.outcome is not None:
        # It is averaged over each stretch, which costs power. So a stretch is as short as its
        # gap, and that is a little shorter than the memory, as the stretch adds to the distance.
        gap = math.ceil(0.75 * gap)
        period = 2 * gap
    period = max(1, int(min(period, shortest // _MIN_STRETCHES)))
    if gap > period / 2:
        warn(
            f"Rows stay alike for about {gap} steps, and a group has only {shortest}. The series "
            "is too short for its memory, or has a trend or a season, so the p-value may be too "
            "small. Use a longer series, or remove the trend, for instance by differences.",
            SerialDependenceWarning,
        )
        gap = int(period / 2)
    n_stretches = np.maximum(lengths // period, 1).astype(np.intp)[series]
    stretch = time * n_stretches // lengths[series]
    # Where there is a gap at all, it also takes up what does not divide evenly.
    kept = np.ones(len(series), bool)
    if gap:
        place = rank_within(combine(series, stretch))
        kept = place < np.maximum(lengths[series] // n_stretches - gap, 1)
    clusters = combine(series, stretch)[steps]
    return replace(study, clusters=clusters), np.flatnonzero(kept[steps])


def _is_matched(study: Study) -> bool:
    """Whether the strata are matched sets, with at most one row of each group."""
    if study.strata is None or study.outcome is not None:
        return False
    return bool(combine(study.strata, study.labels).max() + 1 == len(study.labels))


def _memory(values: Floats, courses: Ints) -> int:
    """Return the number of steps that it takes for every column's correlation to fade."""
    n_lags = min(max(2, np.bincount(courses).max() // 4), 2**16)
    products = 0.0
    order = np.argsort(courses, kind="stable")
    for rows in np.split(order, np.cumsum(np.bincount(courses))[:-1]):
        ranks = (rankdata(values[rows], axis=0) - 0.5) / len(rows) - 0.5
        # The size of a rank shows stretches of high or low volatility.
        features = np.column_stack([ranks, np.abs(ranks), ranks.mean(axis=1)])
        size = next_fast_len(len(rows) + n_lags)
        spectrum = np.abs(rfft(features - features.mean(axis=0), size, axis=0)) ** 2
        products = products + irfft(spectrum, size, axis=0)[:n_lags]
    covariances = np.asarray(products)
    correlations = covariances[1:] / np.maximum(covariances[0], 1e-9)
    # Bartlett's standard error, which grows with the correlations at shorter lags.
    earlier = np.cumsum(correlations**2, axis=0) - correlations**2
    noise = _NOISE * np.sqrt((1 + 2 * earlier) / len(values))
    faded = correlations < np.maximum(_FADED, noise)
    seen = np.where(faded.any(axis=0), faded.argmax(axis=0), len(faded))
    # Past the last clear lag, the decay is taken to go on at the same rate.
    last = np.clip(correlations[np.maximum(seen - 1, 0), np.arange(len(seen))], _FADED, 0.99)
    return math.ceil((seen * math.log(_FADED) / np.log(last)).max())


def warn_if_serial(X: Matrix, study: Study) -> None:
    """Warn if neighbouring rows of a group are clearly alike."""
    if len(study.labels) <= _WARNING_DEVIATE**2:
        return
    courses = study.labels if study.outcome is None else np.zeros_like(study.labels)
    matched = _is_matched(study)
    if study.strata is not None and not matched:
        courses = combine(courses, study.strata)
    rows = np.argsort(courses.astype(np.min_scalar_type(courses.max())), kind="stable")
    if study.strata is not None and matched:  # the first sets, whole
        sets = renumber(study.strata)
        rows = rows[sets[rows] < _WARNING_ROWS // 2]
    elif len(rows) > _WARNING_ROWS:  # the start and the end, which belong to different groups
        rows = np.delete(rows, slice(_WARNING_ROWS // 2, -_WARNING_ROWS // 2))
    courses, values = courses[rows], some_columns(X, rows)
    if matched:  # only the differences within a set are compared
        values = values - (averager(sets[rows]) @ values)[sets[rows]]
    starts = np.flatnonzero(np.diff(courses, prepend=-1))
    counts = np.diff(starts, append=len(rows))

    def centred(columns: Floats) -> Floats:
        return columns - (np.add.reduceat(columns, starts) / counts[:, None]).repeat(counts, axis=0)

    # Only the side of the mean is read, so that outliers have no say.
    sides = centred((centred(values) > 0).astype(float))
    neighbours = courses[1:] == courses[:-1]
    products = (sides[1:] * sides[:-1])[neighbours]
    total = products.sum(axis=0)
    alike = total > _WARNING_DEVIATE * np.sqrt((products**2).sum(axis=0))
    if not alike.any():
        return
    correlation = total / np.maximum((sides**2).sum(axis=0), 1e-9)
    # Rows that were sorted by a column say nothing about time.
    changes = np.diff(values, axis=0, append=0) * np.append(neighbours, False)[:, None]
    rises, falls = (np.logical_or.reduceat(c, starts) for c in (changes > 0, changes < 0))
    ordered = ~(rises & falls).any(axis=0)
    if (alike & (correlation > _WARNING_CORRELATION)).any() and not (ordered & alike).any():
        warn(
            "Neighbouring rows of a group are alike (serial dependence, or autocorrelation), so "
            "the p-value may be far too small. If the rows are in time order, pass serial=True. "
            "If neighbours share a subject or a batch, pass clusters or strata. If the rows are "
            "independent and were only sorted, shuffle them.",
            SerialDependenceWarning,
        )
