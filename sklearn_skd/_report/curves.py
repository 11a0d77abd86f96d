"""Curves: their points as columns, and findings at neighbouring points as one stretch."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import issparse

from sklearn_skd._data.frames import as_frame
from sklearn_skd._report import pictures, words
from sklearn_skd._report.finding import Finding
from sklearn_skd._report.variables import Variables
from sklearn_skd._typing import Floats, Ints
from sklearn_skd.preprocessing import FunctionalEmbedding

# Columns are taken for curves if there are this many, all numbers, and a step to the next one
# has under this share of the variance of a step across half of them. So many rows are read.
_MIN_POINTS, _SMOOTH, _ROWS_READ = 10, 0.4, 1000
# From this many columns on, only the typical step must be that small, as spectra are noisy.
_MANY_POINTS = 64
# A sentence names this many stretches, and a picture has this many points at most.
_NAMED, _DRAWN = 3, 200
_VERBS = {
    ("location", True): "are higher",
    ("location", False): "are lower",
    ("spread", True): "vary more",
    ("spread", False): "vary less",
    ("gaps", True): "have more gaps",
    ("gaps", False): "have fewer gaps",
}


@dataclass(frozen=True)
class Curves:
    """Columns that are points along curves, one component after the other."""

    variables: Variables
    positions: Sequence[int]  #: each one's place along the components, laid end to end
    grid: Floats
    labels: Sequence[str]  #: what each point of the grid is called
    subjects: Sequence[str] = ("The curves",)  #: what each component is called


def read_curves(rows: Any, embedding: FunctionalEmbedding, *, has_grid: bool) -> Curves:
    """Return the curves that a fitted embedding compares, with their gaps."""
    curves, grid, frame = (
        embedding.curves(rows, filled=False),
        embedding.grid_points_,
        as_frame(rows),
    )
    n_curves, n_points, n_components = curves.shape
    grid = grid if has_grid else np.arange(n_points, dtype=float)
    labels = [words.exactly(point) if has_grid else f"point {point:.0f}" for point in grid]
    order = embedding.derivative
    value, subject = "the value", "The curves"
    if order:
        value = "the slope" if order == 1 else f"derivative {order}"
        subject = (
            "The curves' slopes" if order == 1 else f"The curves' derivatives of order {order}"
        )
    parts = [f" of component {c}" for c in range(n_components)] if n_components > 1 else [""]
    titles = [f"{value}{part} at {label}" for part in parts for label in labels]
    variables = Variables(curves.transpose(0, 2, 1).reshape(n_curves, -1), titles)
    positions = variables.names
    if frame is not None:
        variables.names = [frame.columns[place] for place in positions]
    return Curves(variables, positions, grid, labels, [subject + part for part in parts])


def detect_curves(variables: Variables) -> Curves | None:
    """Return a plain table as curves, if each column is far nearer its neighbours than the rest."""
    n_points = len(variables)
    categories = any(map(variables.is_category, range(n_points)))
    if n_points < _MIN_POINTS or categories or variables.is_plain or issparse(variables.matrix):
        return None
    values = variables.matrix[:: -(-len(variables.matrix) // _ROWS_READ), variables.places]
    values = values / np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), np.inf)
    near, far = ((values[:, k:] - values[:, :-k]).var(axis=0) for k in (1, n_points // 2))
    # Nearly every step must be small: blocks of like columns, as in a survey, are not a curve.
    step = np.quantile(near, 0.9) if n_points < _MANY_POINTS else np.median(near)
    if not step < _SMOOTH * np.median(far):
        return None
    return Curves(variables, range(n_points), np.arange(n_points, dtype=float), variables.titles)


def join_stretches(findings: Sequence[Finding], curves: Curves) -> list[Finding]:
    """Make one finding of all the points that changed in one way. They come largest first."""
    variables, n_points = curves.variables, len(curves.grid)
    places = dict(zip(variables.names, curves.positions, strict=True))
    alike: dict[Hashable, list[Finding]] = defaultdict(list)
    for finding in findings:
        if finding.is_joint:  # neighbouring pairs say the same
            alike[finding.kind, finding.sides].append(finding)
        else:
            component = places[finding.column] // n_points
            alike[finding.kind, finding.sides, finding.rises, component].append(finding)
    joined = []
    for members in alike.values():
        if members[0].is_joint:
            joined.append(members[0])
            continue
        components, points = np.divmod([places[own.column] for own in members], n_points)
        if (np.diff(np.sort(points)) == 1).any():
            joined.append(_as_stretch(members[0], curves, int(components[0]), points))
        else:
            joined += members
    return sorted(joined, key=lambda finding: -finding.distance)


def _as_stretch(peak: Finding, curves: Curves, component: int, points: Ints) -> Finding:
    """Describe all the points, of which the first is the peak."""
    ordered, labels, sides = np.sort(points), curves.labels, peak.sides
    runs = np.split(ordered, np.flatnonzero(np.diff(ordered) > 1) + 1)
    runs.sort(key=lambda run: (points[0] not in run, -len(run)))
    where = [
        f"from {labels[run[0]]} to {labels[run[-1]]}" if len(run) > 1 else f"at {labels[run[0]]}"
        for run in sorted(runs[:_NAMED], key=lambda run: run[0])
    ]
    if rest := sum(map(len, runs[_NAMED:])):
        where.append(f"at {words.plural(rest, 'more point')}")
    verb = _VERBS.get((peak.kind, bool(peak.rises)), "are distributed differently")
    text = (
        f"{curves.subjects[component]} {verb} in {sides.names[1]} {words.listing(where)}. "
        f"Where this shows most, {peak.text}"
    )
    if peak.kind == "shape":
        return replace(peak, text=text)
    stretch = curves.grid[runs[0][0]], curves.grid[runs[0][-1]]
    return replace(peak, text=text, draw=partial(_draw, peak, curves, component, stretch))


def _draw(
    peak: Finding, curves: Curves, component: int, stretch: tuple[float, float]
) -> pictures.Picture:
    sides, variables = peak.sides, curves.variables
    components, points = np.divmod(curves.positions, len(curves.grid))
    own = np.flatnonzero(components == component)
    drawn = own[np.unique(np.linspace(0, len(own) - 1, _DRAWN).astype(np.intp))]
    heights = []
    for index in drawn:
        values = variables[index].take(sides.rows).as_columns()[:, 0]
        if peak.kind == "gaps":
            heights.append(sides.share(np.isnan(values)))
        elif peak.kind == "spread":
            heights.append(np.sqrt(sides.means((values - sides.means(values)[sides.side]) ** 2)))
        else:
            heights.append(sides.means(values))
    name = {"gaps": "Share of gaps", "spread": "Standard deviation"}.get(peak.kind, "Mean")
    caption = f"{name} along the curves"
    return pictures.lines(caption, curves.grid[points[drawn]], np.transpose(heights), stretch)
