"""The search for a short rule, within which one column changed far more than elsewhere."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sklearn_skd._report import words
from sklearn_skd._report.aspects import MIN_UNITS, Aspect
from sklearn_skd._report.lmoments import quantiles
from sklearn_skd._report.variables import midranks
from sklearn_skd._typing import Flags, Floats, Ints

# A number is cut near these quantiles, at the roundest value within this share of the rows.
_CUTS, _NEAR = np.array([0.1, 0.2, 0.25, 0.33, 0.5, 0.67, 0.75, 0.8, 0.9]), 0.02
# Rules are made of this many aspects at most, and are sought in this many cells at most.
_RULE_ASPECTS, _CELLS = 100, 2**21
# The search reads no fewer rows than this, if there are so many.
_MIN_ROWS = 2000
# A second condition must raise the z-score by this much, which chance alone seldom does.
_GAIN = 1.5
# No variance is taken to be below this, in units of the whole column's.
_LEAST_VARIANCE = 0.05
# A segment holds this share of the rows at most.
_MAX_SHARE = 0.7
#: It changed at least this many times as much as the other rows.
TIMES = 2.0


@dataclass(frozen=True)
class Condition:
    """That an aspect is over a cut, or is not."""

    aspect: Aspect
    cut: float
    over: bool

    def holds(self, rows: Ints | slice = slice(None), *, by_rank: bool = False) -> Flags:
        """Flag the rows. ``by_rank`` cuts side 1 at the rank that the cut has on side 0."""
        variable, (masses, others) = self.aspect.variable, self.aspect.masses
        above = np.array([variable.support > self.cut] * 2)
        if by_rank and self.aspect.level is None:
            above[1] = midranks(others) > masses @ ~above[0]
        table = np.column_stack([above == self.over, [False, False]])  # the last is for a gap
        return table[self.aspect.sides.side[rows], variable.codes[rows]]

    def __str__(self) -> str:
        variable, level = self.aspect.variable, self.aspect.level
        if level is not None:
            return f'{variable.title} is "{level}"'
        kept = variable.support[
            ((variable.support > self.cut) == self.over) & (variable.counts > 0)
        ]
        if len(kept) == 1:
            return f"{variable.title} is {words.exactly(kept[0], variable.unit)}"
        bound = "over" if self.over else "at most"
        return f"{variable.title} is {bound} {words.exactly(self.cut, variable.unit)}"


@dataclass(frozen=True)
class Rule:
    """The rows that meet all the conditions, and the aspect that changed in them."""

    conditions: tuple[Condition, ...]
    target: Aspect

    def holds(self, *, by_rank: bool = False) -> Flags:
        return np.logical_and.reduce([own.holds(by_rank=by_rank) for own in self.conditions])

    def __str__(self) -> str:
        return " and ".join(map(str, self.conditions))


def list_conditions(aspects: Sequence[Aspect]) -> list[Condition]:
    """Return each level, and both sides of each cut of a number. No label is read."""
    conditions = []
    for aspect in sorted(aspects, key=lambda aspect: aspect.level is None)[:_RULE_ASPECTS]:
        if aspect.level is not None:
            conditions.append(Condition(aspect, 0.0, over=True))
            continue
        support, counts = aspect.variable.support, aspect.variable.counts
        lows, highs = (
            quantiles(support, counts / counts.sum(), _CUTS + d) for d in (-_NEAR, _NEAR)
        )
        cuts = set(map(words.roundest, lows.tolist(), highs.tolist()))
        conditions += [
            Condition(aspect, cut, over) for cut in sorted(cuts) for over in (True, False)
        ]
    return conditions


def search_rule(
    conditions: Sequence[Condition], targets: Sequence[Aspect], rows: Ints
) -> Rule | None:
    """Return the rule of one or two conditions that shows most in these rows, if any can be judged.

    The rows are in random order, as only the first are read where there are many.
    """
    sides, rows = targets[0].sides, rows[: max(_MIN_ROWS, _CELLS // len(conditions))]
    rows = rows[np.argsort(sides.side[rows], kind="stable")]
    weights, n_first = sides.weights[rows], int(np.sum(sides.side[rows] == 0))
    pooled = np.transpose([target.pooled_ranks[rows] for target in targets])
    own = np.transpose([target.own_ranks[rows] for target in targets])
    masks, rank_masks = (
        np.array([condition.holds(rows, by_rank=by_rank) for condition in conditions])
        for by_rank in (False, True)
    )
    columns = np.array([condition.aspect.variable.name for condition in conditions], object)
    others = columns[:, None] != np.array([target.variable.name for target in targets], object)
    # A moved column takes other rows into a rule, and so makes a steady target look changed.
    moved = np.array([condition.aspect.changed for condition in conditions])
    others &= ~moved[:, None] | np.array([target.changed for target in targets])

    def evidence(masks: Flags, rank_masks: Flags, kept: slice) -> Floats:
        """Return about the z-score that the test would give, as (conditions, targets)."""
        inside, excess = _changes(masks, pooled[:, kept], weights, n_first)
        by_rank = _changes(rank_masks, own[:, kept], weights, n_first)[1]
        return (np.sign(inside) * [inside, excess, by_rank]).min(axis=0) * others[:, kept]

    zscores = evidence(masks, rank_masks, slice(None))
    first, target = divmod(int(zscores.argmax()), len(targets))
    if zscores.max() <= 0:
        return None
    narrower = evidence(
        masks & masks[first], rank_masks & rank_masks[first], slice(target, target + 1)
    )
    chosen = [first, int(narrower.argmax())] if narrower.max() > zscores.max() + _GAIN else [first]
    return Rule(tuple(conditions[place] for place in chosen), targets[target])


def _changes(masks: Flags, values: Floats, weights: Floats, n_first: int) -> tuple[Floats, Floats]:
    """Return rough z-scores of the change within each mask, and of its excess over the rest."""
    known = ~np.isnan(values)
    values, weights = np.nan_to_num(values), weights[:, None] * known / weights.mean()
    powers = np.hstack([weights, weights**2, weights * values, weights * values**2], dtype="f4")
    means, errors, enough = [], [], masks.mean(axis=1, keepdims=True) <= _MAX_SHARE
    for side in (slice(n_first), slice(n_first, None)):
        inside = masks[:, side].astype("f4") @ powers[side]
        sums = np.array([inside, powers[side].sum(axis=0) - inside], float)
        total, squares, first, second = np.split(sums, 4, axis=2)
        total = np.maximum(total, 1e-9)
        sizes = total**2 / np.maximum(squares, 1e-9)  # Kish's effective number of rows
        means.append(first / total)
        errors.append(np.maximum(second / total - means[-1] ** 2, _LEAST_VARIANCE) / sizes)
        enough = enough & (sizes >= MIN_UNITS).all(axis=0)
    (inside, outside), variances = means[1] - means[0], errors[0] + errors[1]
    excess = (inside - outside) / np.sqrt(variances.sum(axis=0))
    leads = np.abs(inside) > TIMES * np.abs(outside)
    return enough * leads * inside / np.sqrt(variances[0]), enough * excess
