"""A small picture for each finding, as coordinates that the template draws in SVG."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from sklearn_skd._report import words
from sklearn_skd._report.lmoments import quantiles
from sklearn_skd._typing import Floats

#: The drawing area, in the SVG's own units.
WIDTH, HEIGHT = 260, 80
_MIN_BINS, _MAX_BINS = 6, 24  # between them, a histogram has the root of its number of rows
# A histogram spans each side from this quantile to its mirror image. The rest is piled at the ends.
_TAIL = 0.02


@dataclass(frozen=True)
class Bars:
    """For each label, a bar for each side: its start, its length and its value in words."""

    caption: str
    rows: list[tuple[str, list[tuple[float, float, str]]]]


@dataclass(frozen=True)
class Lines:
    """A line for each side, as the points of an SVG polyline."""

    caption: str
    points: list[str]
    ticks: list[tuple[float, str]]  #: places along the x axis, and their labels
    filled: bool = False
    limits: Sequence[str] = ()  #: the values at the bottom and at the top
    band: tuple[float, float] | None = None  #: the start and the width of a stretch to shade


Picture: TypeAlias = Bars | Lines


def bars(caption: str, labels: Sequence[str], values: Floats, *, shares: bool = True) -> Bars:
    """Draw ``values``, of shape (labels, 2). Lengths are shares of the room for a bar."""
    low, high = min(values.min(), 0), max(values.max(), 0)
    starts, lengths = (np.minimum(values, 0) - low, np.abs(values)) / np.array(high - low or 1)
    texts = map(words.percents if shares else words.figures, values)
    rows = zip(labels, starts.tolist(), lengths.tolist(), texts, strict=True)
    return Bars(caption, [(label, list(zip(*own, strict=True))) for label, *own in rows])


def lines(
    caption: str, x: Floats, heights: Floats, stretch: tuple[float, float] | None = None
) -> Lines:
    """Draw ``heights``, of shape (2, points), against x. A NaN is passed over."""
    limits, band = (float(np.nanmin(heights)), float(np.nanmax(heights))), None
    if stretch:
        start, stop = _scaled(np.array(stretch), x[0], x[-1], WIDTH).tolist()
        band = start, max(stop - start, 1.0)
    points = [_points(x, own, *limits) for own in heights]
    return Lines(caption, points, _ticks(x[0], x[-1]), False, words.figures(limits), band)


def histogram(
    caption: str, support: Floats, masses: Floats, n_rows: int, show: float | None = None
) -> Lines:
    """Draw two distributions on the same values, over a range that holds ``show``."""
    ends = np.concatenate([quantiles(support, own, [_TAIL, 1 - _TAIL]) for own in masses])
    ends = np.append(ends, [] if show is None else show)
    low, high = (ends.min(), ends.max()) if np.ptp(ends) else (support[0], support[-1])
    n_bins = np.clip(round(n_rows**0.5), _MIN_BINS, _MAX_BINS)
    # Bins are whole multiples of the values' spacing, or whole numbers would look like a comb.
    spacing = max(np.diff(support).min(), (high - low) / _MAX_BINS**2)
    width = spacing * np.ceil((high - low) / spacing / n_bins)
    edges = low - spacing / 2 + width * np.arange((high - low + spacing / 2) // width + 2)
    bins = np.clip(np.searchsorted(edges, support) - 1, 0, len(edges) - 2)
    heights = np.array([np.bincount(bins, own, len(edges) - 1) for own in masses])
    points = [
        _points(edges.repeat(2), np.pad(own.repeat(2), 1), 0, heights.max()) for own in heights
    ]
    return Lines(caption, points, _ticks(edges[0], edges[-1]), filled=True)


def _scaled(values: Floats, low: float, high: float, length: float) -> Floats:
    return np.round((values - low) / (high - low or 1) * length, 1)


def _points(x: Floats, y: Floats, low: float, high: float) -> str:
    across, down = _scaled(x, x[0], x[-1], WIDTH), _scaled(y, high, low, HEIGHT)
    return " ".join(f"{a:g},{b:zg}" for a, b in zip(across, down, strict=True) if b == b)


def _ticks(low: float, high: float) -> list[tuple[float, str]]:
    """Return two to five evenly spaced round numbers, with their places."""
    step = words.roundest((high - low) / 4.5, (high - low) / 2)
    values = step * np.arange(np.ceil(low / step), np.floor(high / step) + 1)
    places = _scaled(values, low, high, WIDTH).tolist()
    return [
        (place, words.exactly(value + 0.0)) for place, value in zip(places, values, strict=True)
    ]
