"""The segment that changed most: found on one half of the rows, and tested on the other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from sklearn_skd._report import pictures, words
from sklearn_skd._report.aspects import MIN_UNITS, Aspect
from sklearn_skd._report.dependence import Link, correlate
from sklearn_skd._report.finding import Finding
from sklearn_skd._report.rules import TIMES, Rule, list_conditions, search_rule
from sklearn_skd._report.sides import Sides, two_sided
from sklearn_skd._typing import Flags, Floats

# A change elsewhere below this share of the segment's may be due to a rule that is slightly off.
_NEGLIGIBLE = 0.15
# Below this z-score, a change counts as none; above the second, as beyond doubt.
_NOISE, _CLEAR = 2.0, 3.5


@dataclass(frozen=True)
class Segment:
    """A rule that stood its test, with what all the rows say of it."""

    rule: Rule
    pvalue: float
    #: The change in the target's mean rank, and its z-score: inside, outside and overall.
    changes: Floats
    zscores: Floats


def find_segment(
    aspects: Sequence[Aspect], sides: Sides, alpha: float, rng: np.random.Generator
) -> Segment | None:
    """Let each half of the rows propose a rule to the other. Return the better, if it stands."""
    conditions = list_conditions(aspects)
    # Where a category's mix changed overall, its shares move unevenly in every segment.
    targets = [aspect for aspect in aspects if aspect.level is None or not aspect.unstable]
    half, compared = sides.halve(rng), sides.weights > 0
    if not targets or sides.count_units(compared).min() < 4 * MIN_UNITS:
        return None
    segments = []
    for proposing in (half, ~half):
        rows = rng.permutation(np.flatnonzero(proposing & compared))
        rule = search_rule(conditions, targets, rows)
        if rule and (pvalue := 2 * _test(rule, ~proposing)) <= alpha:
            inside, ranks = rule.holds(), rule.target.pooled_ranks
            parts = inside, ~inside, compared
            changes = np.diff([sides.means(ranks, part) for part in parts])[:, 0]
            in_units = np.diff([rule.target.means(part) for part in parts])[:, 0]
            if all(np.sign(changes[0]) * c[0] > TIMES * abs(c[1]) for c in (changes, in_units)):
                zscores = np.array([sides.zscore(ranks, part) for part in parts])
                segments.append(Segment(rule, pvalue, changes, zscores))
    return min(segments, key=lambda segment: segment.pvalue, default=None)


def _test(rule: Rule, held_out: Flags) -> float:
    """Return the largest p-value of three claims, which is a valid one for all of them together.

    The target changed in the segment. It changed more than elsewhere. And that is so of each
    side's own ranks too, so no change of single columns can account for it.
    """
    target, sides = rule.target, rule.target.sides
    zscores = []
    for by_rank, ranks in ((False, target.pooled_ranks), (True, target.own_ranks)):
        holds, used = rule.holds(by_rank=by_rank), held_out & target.variable.known
        parts = holds & used, ~holds & used
        if min(sides.count_units(part).min() for part in parts) < MIN_UNITS:
            return 1.0
        inside, outside = (sides.mean_pseudo_values(ranks, part) for part in parts)
        claims = [inside - outside] if by_rank else [inside, inside - outside]
        zscores += sides.zscores(np.hstack(claims)).tolist()
    return two_sided(max(0, (np.sign(zscores[0]) * np.array(zscores)).min()))


def settle(
    segment: Segment | None, links: list[Link], alpha: float
) -> tuple[Segment | None, list[Link]]:
    """Keep one account of a change that shows both as a segment and as a dependence.

    A change in a segment leaves the other rows as they were. A change of dependence leaves the
    column as a whole as it was, so the other rows make up for the segment.
    """
    if segment is None:
        return None, links
    target = segment.rule.target.variable.name
    rivals = [link for link in links if target in link.columns]
    inside, outside, overall = np.abs(segment.zscores)
    clearer = any(abs(link.zscore) > inside and link.is_drastic for link in rivals)
    if (rivals or outside > _NOISE) and overall < max(outside, _CLEAR if clearer else 0):
        return None, links
    rest = ~segment.rule.holds()
    return segment, [
        link
        for link in links
        if link not in rivals
        or two_sided(correlate(link.x, link.y, rest)[1], link.n_pairs) <= alpha
    ]


def explain_segment(segment: Segment, share: float) -> Finding:
    """Return a segment as a finding. Segments may spend this ``share`` of the level."""
    rule, target, sides = segment.rule, segment.rule.target, segment.rule.target.sides
    inside, (first, second), sign = rule.holds(), sides.names, np.sign(segment.changes[0])
    means = np.array([target.means(inside), target.means(~inside)])
    size = float(inside[sides.unit >= 0].mean())
    (before, after), others = map(target.quote, means)
    title = target.variable.title
    change = f"{title} is {'higher' if sign > 0 else 'lower'} in {second}{sides.proviso}: mean"
    if target.level is not None:
        more = "more" if sign > 0 else "less"
        change = f'{title} is {more} often "{target.level}" in {second}{sides.proviso}:'
    text = (
        f"Where {rule} ({words.percents([size])[0]} of rows), {change} {after} against {before} "
        f"in {first}; elsewhere {others[1]} against {others[0]}"
    )
    labels = ["in the segment", "elsewhere"]
    elsewhere = abs(segment.changes[1] / segment.changes[0])
    confined = abs(segment.zscores[1]) <= _NOISE or elsewhere < _NEGLIGIBLE
    names = [condition.aspect.variable.name for condition in rule.conditions]
    return Finding(
        tuple(dict.fromkeys([*names, target.variable.name])),
        "segment",
        text,
        sides,
        partial(pictures.bars, target.caption, labels, means, shares=target.level is not None),
        lambda: sign * inside * target.pooled_ranks,
        lambda: np.where(inside, target.values, np.nan)[:, None],
        segment.pvalue / share,
        np.sqrt(size),  # as in a root mean square over all the rows
        target=target.variable.name,
        confined=confined,
    )
