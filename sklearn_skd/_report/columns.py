"""Which single columns differ, by the core's screen, and how each of them does."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, issparse

from sklearn_skd._arrays import averager, chunks
from sklearn_skd._core.pvalues import Budget
from sklearn_skd._core.screen import Blocks, rank_blocks, screen
from sklearn_skd._report import words
from sklearn_skd._report.finding import Finding
from sklearn_skd._report.numbers import explain_numbers
from sklearn_skd._report.shares import explain_gaps, explain_levels
from sklearn_skd._report.sides import Groups, Sides
from sklearn_skd._report.variables import Variable, Variables, midranks
from sklearn_skd._typing import Floats

# The screen takes this many draws, or enough for 20 of them to lie beyond the level.
_DRAWS, _BEYOND = 1999, 20
# Columns are read about this many values at a time.
_CHUNK_VALUES = 2**18
# So many of a column's commonest values get a look, if they hold this many rows. Each look has
# this weight, beside a total of 1 for the column's ranks.
_MODES, _MODE_ROWS, _MODE_WEIGHT = 16, 5, 0.01
# To choose the groups that a category sets furthest apart, its commonest levels are read.
_LEVELS_READ = 20
# A sentence quotes the means of at most this many groups.
_GROUPS_QUOTED = 6

#: One test of the screen: a column's place, and whether it is of the gaps and not the values.
Test = tuple[int, bool]


def find_in_columns(
    variables: Variables, groups: Groups, alpha: float, share: float
) -> tuple[list[Finding], list[str]]:
    """Return what differs in single columns, and the titles of those that differ in no clear way.

    Single columns may spend this ``share`` of the level.
    """
    tests: list[Test] = []
    budget = Budget(max(_DRAWS, math.ceil(_BEYOND / (alpha * share))), sequential=False)
    largest = screen(groups.plan, budget, _blocks(variables, tests)).pvalue_max_t
    assert largest is not None
    differing = {
        test: p / share for test, p in zip(tests, largest, strict=True) if p <= alpha * share
    }
    n_groups = len(groups.plan.units.groups)
    n_tries = len(differing) * math.comb(n_groups, 2)
    findings: list[Finding] = []
    unclear = []
    for (index, of_gaps), pvalue in differing.items():
        variable = variables[index]
        kinds: dict[str, Finding] = {}
        for rank, sides in enumerate(_furthest_apart(variable, groups, of_gaps=of_gaps)):
            own = variable.take(sides.rows)
            # More gaps in one group can move the screen of the values too.
            differs = rank == 0 and (index, True) not in differing
            if of_gaps:
                found = [explain_gaps(own, sides)]
            elif own.levels:
                found = explain_levels(own, sides, alpha, n_tries, differs=differs)
            else:
                found = explain_numbers(own, sides, alpha, n_tries, differs=differs)
            for finding in found:
                text = finding.text + _other_groups(variable, groups, finding)
                adjusted = max(pvalue, finding.pvalue)
                kinds.setdefault(finding.kind, replace(finding, text=text, pvalue=adjusted))
        findings += kinds.values()
        if not kinds and (index, True) not in differing:
            unclear.append(variable.title)
    return findings, unclear


def _blocks(variables: Variables, tests: list[Test]) -> Iterator[Blocks]:
    """Yield the screen's blocks, and list in ``tests`` what each one tests."""
    n_rows, n_columns = variables.matrix.shape[0], len(variables)
    if variables.is_plain and issparse(variables.matrix):
        for part in chunks(n_columns, variables.matrix.nnz // n_columns, _CHUNK_VALUES):
            tests += [(index, False) for index in range(part.start, part.stop)]
            yield rank_blocks(variables.columns[:, part])
        return
    for part in chunks(n_columns, n_rows, _CHUNK_VALUES):
        read = {index: variables[index] for index in range(part.start, part.stop)}
        if numbers := {index: own for index, own in read.items() if not own.levels}:
            tests += [(index, False) for index in numbers]
            yield _number_blocks(list(numbers.values()))
        if gaps := {index: ~own.known for index, own in read.items() if not own.known.all()}:
            tests += [(index, True) for index in gaps]
            yield Blocks(np.column_stack(list(gaps.values())), np.ones(len(gaps), np.intp))
        for index, own in read.items():
            if (width := len(own.levels)) > 1:
                tests.append((index, False))
                rows = np.flatnonzero(own.known)
                levels = csr_array((np.ones(len(rows)), (rows, own.codes[rows])), (n_rows, width))
                # Half of the level goes to single levels, and half to all of them together.
                yield Blocks(levels, [width], np.full(width, 1 / width), np.ones(1))


def _number_blocks(variables: list[Variable]) -> Blocks:
    """Return a test for each column: of its ranks, and of its commonest values, as fills are."""
    ranks = rank_blocks(np.hstack([variable.as_columns() for variable in variables]))
    modes = []
    for variable in variables:
        counts = variable.counts
        commonest = np.argsort(-counts, kind="stable")[:_MODES]
        commonest = commonest[counts[commonest] >= _MODE_ROWS]
        # A gap gets the mean, so that the rate of gaps has no say.
        centred = variable.indicators(commonest) - counts[commonest] / counts.sum()
        modes.append(np.nan_to_num(centred))
    assert ranks.weights is not None
    n_modes = [own.shape[1] for own in modes]
    ends = np.cumsum(ranks.widths).repeat(n_modes)
    features = np.insert(ranks.features, ends, np.hstack(modes), axis=1)
    weights = np.insert(ranks.weights, ends, _MODE_WEIGHT)
    return Blocks(features, np.add(ranks.widths, n_modes), weights)


def _furthest_apart(variable: Variable, groups: Groups, *, of_gaps: bool) -> list[Sides]:
    """Return the pairs of groups that the column sets furthest apart, the clearest first."""
    plan, units = groups.plan, groups.plan.units
    if len(units.groups) == 2:
        return groups.against_first()
    commonest = np.argsort(-variable.counts, kind="stable")
    if of_gaps:
        features: Floats = ~variable.known[:, None] * 1.0
    elif variable.levels:
        features = variable.indicators(commonest[:_LEVELS_READ])
    else:
        ranks = midranks(variable.counts)[:, None] - 0.5
        features = variable.per_row(np.hstack([ranks, np.abs(ranks), ranks**3]))
        features = np.hstack([features, variable.indicators(commonest[:1])])
    features = np.nan_to_num(features - np.nanmean(features, axis=0))[units.rows]
    features = averager(units.unit_of_row) @ features / (features.std(axis=0) + 1e-300)
    # Each group's effect on each feature, by least squares, given the strata and covariates.
    members = plan.unit_design(np.eye(len(units.groups))).observed.weights(float)[:, 0]
    effects = np.linalg.pinv(members @ members.T, rtol=1e-9) @ members @ features
    clearest = np.argsort(-(effects * (members @ features)).sum(axis=0))[
        : 1 if variable.levels else 3
    ]
    ends = zip(effects.argmin(axis=0)[clearest], effects.argmax(axis=0)[clearest], strict=True)
    pairs = (groups.sides(*units.groups[[low, high]].tolist()) for low, high in ends if low != high)
    return list(dict.fromkeys(sides for sides in pairs if sides))


def _other_groups(variable: Variable, groups: Groups, finding: Finding) -> str:
    """Quote the means of the groups that a sentence on location leaves out."""
    study, names = groups.study, groups.names
    plain = not groups.proviso and study.clusters is None
    if finding.kind != "location" or not plain or not 2 < len(names) <= _GROUPS_QUOTED:
        return ""
    labels, values = study.labels[variable.known], variable.as_columns()[variable.known, 0]
    held = np.unique(labels)
    means = [words.figures([values[labels == group].mean()], variable.unit)[0] for group in held]
    others = [
        f"{mean} in {names[group]}"
        for group, mean in zip(held, means, strict=True)
        if names[group] not in finding.sides.names
    ]
    return f"; the mean is {words.listing(others)}" if others else ""
