"""Findings about a column of numbers: its location, its spread, its shape, or a fill value."""

from __future__ import annotations

from functools import partial

import numpy as np

from sklearn_skd._report import lmoments as lm
from sklearn_skd._report import pictures, words
from sklearn_skd._report.finding import Finding
from sklearn_skd._report.kinds import N_STATISTICS, Change, diagnose, fence, find_fill_value
from sklearn_skd._report.sides import Sides, two_sided
from sklearn_skd._report.variables import Variable, midranks
from sklearn_skd._typing import Floats

# A sentence may count the rows beyond a round number from one of these ranges of quantiles.
_UPPER, _MIDDLE, _LOWER = [0.85, 0.93], [0.4, 0.6], [0.07, 0.15]
# A change of shape is told by one range, whose ends are sought among so many quantiles.
_RANGES = 20
# A column that differs is given its likeliest kind, if that leads by this much in squared z-score:
# it is then about three times as likely as the next.
_LEAD = 2.2


def explain_numbers(
    variable: Variable, sides: Sides, alpha: float, n_tries: int, *, differs: bool = True
) -> list[Finding]:
    """Return a finding for each kind of change that the column shows.

    If it is known that the column ``differs``, its likeliest kind needs no further proof. Any
    other must be significant on its own, among ``n_tries`` such columns.
    """
    findings, aside = [], ""
    code, pvalue = find_fill_value(variable, sides) or (0, 1.0)
    if pvalue * (1 if differs else n_tries) <= alpha:
        findings.append(_fill_value(variable, sides, code, 0.0 if differs else pvalue * n_tries))
        aside = f" (leaving out the value {words.exactly(variable.support[code], variable.unit)})"
        variable, differs = variable.without(code), False
    changes = diagnose(variable, sides)
    pvalues = {change: two_sided(change.zscore, N_STATISTICS * n_tries) for change in changes}
    if differs and changes:
        *others, likeliest = sorted(changes, key=lambda change: change.claim)
        if likeliest.claim**2 >= max((other.claim for other in others), default=0) ** 2 + _LEAD:
            pvalues[likeliest] = 0.0
    shown = [change for change in changes if pvalues[change] <= alpha]
    largest = max((change.size for change in shown), default=0) or 1
    masses = sides.masses(variable)
    for change in shown:
        shape = _shape_by_range if change.size == largest else _shape_by_quantiles
        describe = {"location": _location, "spread": _spread, "shape": shape}[change.kind]
        findings.append(
            Finding(
                variable.name,
                change.kind,
                describe(variable, sides, masses, change) + aside,
                sides,
                partial(_draw, variable, sides),
                partial(_score_rows, variable, change),
                variable.as_columns,
                pvalues[change],
                change.size / largest,
                rises=change.zscore > 0,
            )
        )
    return findings


def _location(variable: Variable, sides: Sides, masses: Floats, change: Change) -> str:
    support, (first, second), sign = variable.support, sides.names, np.sign(change.zscore)
    start = f"{variable.title} is {'higher' if sign > 0 else 'lower'} in {second}{sides.proviso}"
    present = np.flatnonzero(masses.sum(axis=0))
    if (np.count_nonzero(masses, axis=1) == 1).all():
        before, after = (words.exactly(v, variable.unit) for v in support[masses.argmax(axis=1)])
        return f"{start}: always {after}, against always {before} in {first}"
    if len(present) == 2:
        before, after = words.percents(masses[:, present[1]])
        value = words.exactly(support[present[1]], variable.unit)
        return f"{start}: it is {value} in {after} of rows, against {before} in {first}"
    tamed = np.array([lm.l_moments(fence(support, own), own).values for own in masses])
    centres = {
        "mean": masses @ support,
        "median": np.array([lm.median(support, own) for own in masses]),
        "trimmed mean": tamed[:, lm.CENTRE],
        "mean, with far values pulled in,": tamed[:, lm.MEAN],
    }
    # Quote the plainest centre that moved as the sentence says.
    names = list(centres) if change.plain else ["median", *centres]
    name = next((name for name in names if sign * np.diff(centres[name])[0] > 0), "mean")
    before, after = words.figures(centres[name], variable.unit)
    text = f"{start}: {name} {after} against {before} in {first}"
    return text + _beyond(variable, masses, rises=sign > 0)


def _beyond(variable: Variable, masses: Floats, *, rises: bool) -> str:
    """Say how many rows lie past a round number, in the direction of the change."""
    support, best, clause = variable.support, 0.0, ""
    for shares in (_UPPER, _MIDDLE) if rises else (_LOWER, _MIDDLE):
        low, high = lm.quantiles(support, masses.mean(axis=0), shares)
        cut = words.roundest(low, high) if rises else -words.roundest(-high, -low)
        past = masses @ (support > cut if rises else support < cut)
        # The tail says more than the middle, unless the middle moved three times as many rows.
        if past[1] - past[0] > 3 * best + 1e-9:
            best, (before, after) = past[1] - past[0], words.percents(past)
            bound = f"{'over' if rises else 'under'} {words.exactly(cut, variable.unit)}"
            clause = f", and {bound} in {after} of rows against {before}"
    return clause


def _spread(variable: Variable, sides: Sides, masses: Floats, change: Change) -> str:
    support, sign, (first, second) = variable.support, np.sign(change.zscore), sides.names
    deviations = np.sqrt([lm.variance(support, own).values[0] for own in masses])
    ranges = np.array([lm.quantiles(support, own, [0.1, 0.9]) for own in masses])
    clauses = []
    if sign * (deviations[1] - deviations[0]) > 0:
        before, after = words.figures(deviations, variable.unit)
        clauses.append(f"standard deviation {after} against {before} in {first}")
    if not clauses or sign * np.diff(np.ptp(ranges, axis=1))[0] > 0:
        low, high, new_low, new_high = _quantiles_in_words(ranges, variable.unit)
        where = "" if clauses else f" in {first}"
        clauses.append(
            f"the middle 80% of rows span {new_low} to {new_high} against {low} to {high}{where}"
        )
    more = "more" if sign > 0 else "less"
    return f"{variable.title} varies {more} in {second}{sides.proviso}: {', and '.join(clauses)}"


def _shape_by_quantiles(variable: Variable, sides: Sides, masses: Floats, change: Change) -> str:
    """Describe a shape beside a shift or a stretch, which change the share of every range."""
    if change.plain:
        how = f"skewed further towards {'high' if change.zscore > 0 else 'low'} values"
    else:
        how = f"with {'heavier' if change.zscore > 0 else 'lighter'} tails for its spread"
    first, second = sides.names
    start = f"{variable.title} has another shape in {second}{sides.proviso}"
    ranks = [5, 50, 95] if change.plain else [5, 25, 75, 95]
    points = np.array(
        [lm.quantiles(variable.support, own, np.divide(ranks, 100)) for own in masses]
    )
    texts = _quantiles_in_words(points, variable.unit)
    before, after = words.listing(texts[: len(ranks)]), words.listing(texts[len(ranks) :])
    return (
        f"{start}, {how}: its {words.listing([f'{rank}th' for rank in ranks])} percentiles are "
        f"{after}, against {before} in {first}"
    )


def _shape_by_range(variable: Variable, sides: Sides, masses: Floats, change: Change) -> str:
    """Describe a shape by the range, between round numbers, whose share changed most."""
    support = variable.support
    edges = lm.quantiles(support, masses.mean(axis=0), np.linspace(0, 1, _RANGES + 1)).tolist()
    cuts = np.array([-np.inf, *sorted(set(map(words.roundest, edges, edges[1:]))), np.inf])
    below = masses @ (support[:, None] <= cuts)
    low, high = sorted([np.argmin(below[1] - below[0]), np.argmax(below[1] - below[0])])
    inside = support[(support > cuts[low]) & (support <= cuts[high])]
    limits = [("over", cuts[low]), ("at most", cuts[high])]
    bounds = [
        f"{word} {words.exactly(float(cut), variable.unit)}"
        for word, cut in limits
        if abs(cut) < np.inf
    ]
    if len(inside) == 1:
        bounds = [words.exactly(float(inside[0]), variable.unit)]
    before, after = words.percents(below[:, high] - below[:, low])
    return (
        f"{variable.title} has another shape in {sides.names[1]}{sides.proviso}: it is "
        f"{' and '.join(bounds)} in {after} of rows, against {before} in {sides.names[0]}"
    )


def _quantiles_in_words(points: Floats, unit: str) -> list[str]:
    """Write both sides' quantiles with the digits that their range calls for."""
    decimals = 2 - int(np.floor(np.log10(np.ptp(points) or 1)))
    return [words.exactly(float(round(x, max(decimals, 0))) + 0.0, unit) for x in points.flat]


def _fill_value(variable: Variable, sides: Sides, code: int, pvalue: float) -> Finding:
    shares, value = sides.masses(variable)[:, code], variable.support[code]
    before, after = words.percents(shares)
    text = (
        f"{variable.title} is exactly {words.exactly(value, variable.unit)} in {after} of rows in "
        f"{sides.names[1]}{sides.proviso}, against {before} in {sides.names[0]}"
    )
    scores = np.sign(shares[1] - shares[0]) * (np.arange(len(variable.support)) == code)
    draw, score_rows = partial(_draw, variable, sides, value), partial(variable.per_row, scores)
    measure = partial(variable.per_row, scores[:, None], 0.0)
    return Finding(
        variable.name, "shape", text, sides, draw, score_rows, measure, pvalue, fill_value=code
    )


def _draw(variable: Variable, sides: Sides, show: float | None = None) -> pictures.Picture:
    masses = sides.masses(variable)
    present = np.flatnonzero(masses.sum(axis=0))
    caption = f"Share of rows by {variable.title}"
    if len(present) <= 2:
        labels = [words.exactly(value, variable.unit) for value in variable.support[present]]
        return pictures.bars(caption, labels, masses[:, present].T)
    caption += f" ({variable.unit.strip()})" if variable.unit else ""
    n_rows = variable.counts[present].sum()
    return pictures.histogram(caption, variable.support[present], masses[:, present], n_rows, show)


def _score_rows(variable: Variable, change: Change) -> Floats:
    ranks = 2 * midranks(variable.counts) - 1
    # Legendre's polynomials of the rank grow with the location, spread, skew and tails in turn.
    degree = {"location": 1, "spread": 2, "shape": 3 if change.plain else 4}[change.kind]
    return variable.per_row(np.sign(change.zscore) * np.polynomial.Legendre.basis(degree)(ranks))
