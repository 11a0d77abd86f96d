"""The rows that are most typical of the change."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sklearn_skd._data.frames import row_index, take_rows
from sklearn_skd._report import words
from sklearn_skd._report.finding import Finding
from sklearn_skd._report.sides import Groups
from sklearn_skd._report.variables import Variable, Variables
from sklearn_skd._typing import Floats
from sklearn_skd._workflows.result import TwoSampleResult
from sklearn_skd._workflows.steps import rows_for

# So many rows of each sample are listed, by so many findings, with so many of their columns.
_ROWS, _FINDINGS, _COLUMNS = 3, 10, 4
# The witness is evaluated on this many rows at most.
_WITNESS_ROWS = 5000


def score_rows(
    findings: Sequence[Finding], result: TwoSampleResult, pooled: Any, groups: Groups
) -> Floats:
    """Return how far each row shows what sets its own sample apart, or NaN if it is not judged."""
    if not findings:
        return _by_witness(result, pooled, groups)
    n_rows = len(groups.study.labels)
    totals, judged = np.zeros(n_rows), np.zeros(n_rows, bool)
    for finding in findings[:_FINDINGS]:
        sides, scores = finding.sides, np.nan_to_num(finding.score_rows())
        # Each finding counts by its distance, and no single rare value outweighs the others.
        weight = (finding.distance or 1e-3) / (np.abs(scores).max() or 1)
        totals[sides.rows] += weight * scores * (2 * sides.side - 1)
        judged[sides.rows[sides.weights > 0]] = True
    return np.where(judged, totals, np.nan)


def _by_witness(result: TwoSampleResult, pooled: Any, groups: Groups) -> Floats:
    """Score the rows by the test's witness, for a difference that no finding accounts for."""
    labels, compared = groups.study.labels, groups.plan.canonical_rows
    rows = compared[:: -(-len(compared) // _WITNESS_ROWS)]
    part = rows_for(result.estimator, take_rows(pooled, rows), result.encoder)
    witness, scores = result.estimator.decision_function(part), np.full(len(labels), np.nan)
    if witness.ndim == 1:
        witness = np.column_stack([-witness, witness])
    scores[rows] = witness[np.arange(len(rows)), labels[rows]] - witness.mean(axis=1)
    return scores


def empty_table() -> dict[str, list[Any]]:
    return {"sample": [], "row": [], "position": [], "values": []}


def typical_rows(
    scores: Floats,
    samples: Sequence[Any],
    groups: Groups,
    variables: Variables,
    findings: Sequence[Finding],
) -> dict[str, list[Any]]:
    """Return a table of each sample's highest-scoring rows, with their values as text."""
    names = [name for finding in findings[:_FINDINGS] for name in finding.columns]
    shown = [
        variables[variables.names.index(name)] for name in list(dict.fromkeys(names))[:_COLUMNS]
    ]
    table = empty_table()
    for group, sample in enumerate(samples):
        rows, index = np.flatnonzero(groups.study.labels == group), row_index(sample)
        best = np.argsort(-scores[rows], kind="stable")[:_ROWS]
        for position in best[~np.isnan(scores[rows[best]])].tolist():
            table["sample"].append(groups.names[group])
            table["row"].append(position if index is None else index[[position]].tolist()[0])
            table["position"].append(position)
            table["values"].append({own.title: _cell(own, rows[position]) for own in shown})
    return table


def _cell(variable: Variable, row: int) -> str:
    code = variable.codes[row]
    if code < 0:
        return "missing"
    if variable.levels:
        return variable.levels[code]
    return words.figures([variable.support[code]], variable.unit)[0]
