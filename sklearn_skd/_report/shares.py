"""Findings about shares of the rows: a category's levels, and a column's gaps."""

from __future__ import annotations

from functools import partial

import numpy as np

from sklearn_skd._report import pictures, words
from sklearn_skd._report.finding import Finding
from sklearn_skd._report.sides import Sides, two_sided
from sklearn_skd._report.variables import Variable

# So many levels are tested one by one, are named in a sentence, and are drawn.
_TESTED, _NAMED, _DRAWN = 12, 4, 5


def explain_levels(
    variable: Variable, sides: Sides, alpha: float, n_tries: int, *, differs: bool
) -> list[Finding]:
    """Name the levels that appeared, vanished, rose or fell.

    If it is known that the column ``differs``, its clearest level needs no further proof.
    """
    masses, (first, second) = sides.masses(variable), sides.names
    if not masses.any(axis=1).all():
        return []
    rises = masses[1] - masses[0]
    clearest = np.argsort(-np.abs(np.diff(np.sqrt(masses), axis=0)[0]), kind="stable")[:_TESTED]
    indicators = variable.indicators(clearest).T
    pvalues = np.array([two_sided(sides.zscore(own), len(rises)) for own in indicators])
    if not (differs or pvalues.min() * n_tries <= alpha):
        return []
    named = clearest[pvalues <= alpha] if pvalues.min() <= alpha else clearest[:1]
    if np.count_nonzero(masses.sum(axis=0)) == 2 and masses.all():
        named = np.array([rises.argmax()])  # one level's rise is the other's fall
    absent = [~np.isin(named, variable.codes[sides.side == side]) for side in (0, 1)]
    # A level that appeared or vanished is news, however small.
    order = np.lexsort((-np.abs(rises[named]), ~(absent[0] | absent[1])))
    clauses: list[str] = []
    for place in order[:_NAMED]:
        level, (before, after) = (
            variable.levels[named[place]],
            words.percents(masses[:, named[place]]),
        )
        change = "more common" if rises[named[place]] > 0 else "less common"
        change = "new" if absent[0][place] else "gone" if absent[1][place] else change
        shares = f"{after} against {before}"
        if not clauses:
            shares = f"{after} of rows against {before} in {first}"
        clauses.append(f'"{level}" is {change} ({shares})')
    if len(named) > _NAMED:
        clauses.append("other levels changed too")
    text = f"{variable.title} has another mix in {second}{sides.proviso}: {words.listing(clauses)}"
    drawn = list(dict.fromkeys([*named[order].tolist(), *clearest.tolist()]))[:_DRAWN]
    labels = [variable.levels[level] for level in drawn]
    draw = partial(pictures.bars, f"Share of rows by {variable.title}", labels, masses.T[drawn])
    score_rows = partial(variable.per_row, rises / np.maximum(masses.sum(axis=0), 1e-300))
    measure = partial(variable.indicators, named)
    pvalue = 0.0 if differs else float(pvalues.min()) * n_tries
    return [Finding(variable.name, "categories", text, sides, draw, score_rows, measure, pvalue)]


def explain_gaps(variable: Variable, sides: Sides) -> Finding:
    """Give both sides' rates of missing values."""
    rates, (first, second) = sides.share(~variable.known), sides.names
    before, after = words.percents(rates)
    text = (
        f"{variable.title} is missing {'more' if rates[1] > rates[0] else 'less'} often in "
        f"{second}{sides.proviso}: {after} of rows against {before} in {first}"
    )
    draw = partial(
        pictures.bars, f"Share of rows without {variable.title}", ["missing"], rates[None]
    )
    present, gap = np.zeros(len(variable.support)), np.sign(rates[1] - rates[0])
    score_rows = partial(variable.per_row, present, gap)
    measure = partial(variable.per_row, present[:, None], 1.0)
    return Finding(
        variable.name, "gaps", text, sides, draw, score_rows, measure, rises=bool(gap > 0)
    )
