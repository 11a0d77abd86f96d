"""Each finding's size, on the scale of a single column's default distance."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sklearn_skd._arrays import chunks
from sklearn_skd._design.plan import make_plan
from sklearn_skd._inference.columns import column_distances
from sklearn_skd._report.finding import Finding
from sklearn_skd._report.sides import Sides
from sklearn_skd._typing import Floats

# Findings are measured about this many values at a time.
_CHUNK_VALUES = 2**22


def rank_by_distance(findings: Sequence[Finding]) -> list[Finding]:
    """Return the findings with their distances, the largest first."""
    measured = []
    n_rows = max((len(finding.sides.rows) for finding in findings), default=0)
    for part in chunks(len(findings), n_rows, _CHUNK_VALUES):
        # Findings about the same rows share a plan.
        alike = defaultdict(list)
        for finding in findings[part]:
            values = finding.measure()
            alike[finding.sides, np.isnan(values[:, 0]).tobytes()].append((finding, values))
        for (sides, _), members in alike.items():
            distances = iter(_distances(np.hstack([values for _, values in members]), sides))
            for finding, values in members:
                largest = max(next(distances) for _ in range(values.shape[1]))
                measured.append(replace(finding, distance=float(finding.distance * largest)))
    # A segment comes before its column's own findings if, and only if, it accounts for them.
    for place, finding in enumerate(measured):
        if finding.kind == "segment":
            whole = max((f.distance for f in measured if f.column == finding.target), default=None)
            if whole is not None:
                bound = max if finding.confined else min
                measured[place] = replace(finding, distance=bound(finding.distance, whole))
    return sorted(measured, key=lambda f: (-f.distance, not f.confined, f.is_joint, f.pvalue))


def _distances(values: Floats, sides: Sides) -> Floats:
    """Return the distance of each column, in the rows that are not NaN."""
    rows, plan = np.flatnonzero(~np.isnan(values[:, 0])), sides.plan
    if len(rows) == len(values):
        return column_distances(values, plan)
    try:
        plan = make_plan(values[rows], sides.study.subset(rows), plan.seed, cautions=False)
    except ValueError:  # in these rows alone, the covariates tell the groups apart
        return column_distances(
            np.where(np.isnan(values), np.nanmedian(values, axis=0), values), plan
        )
    return column_distances(values[rows], plan)
