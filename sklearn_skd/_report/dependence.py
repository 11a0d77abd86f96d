"""Pairs of columns that go together differently on the two sides.

Correlations are of each side's own ranks, so a change in one column alone leaves them as they are.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from sklearn_skd._report import pictures
from sklearn_skd._report.aspects import MIN_UNITS, Aspect
from sklearn_skd._report.finding import Finding
from sklearn_skd._report.lmoments import quantiles
from sklearn_skd._report.sides import Sides, two_sided
from sklearn_skd._typing import Flags, Floats

# The pairs whose correlations differ most are tested, and each pays for all the pairs.
_TESTED = 10
# A smaller change of correlation, such as 0.99 against 0.98, says nothing to a reader.
_LEAST_CHANGE = 0.05
# A correlation has gone if it is below this, and below this share of what it was.
_NONE, _GONE = 0.15, 0.25
# A picture follows one column over so many ranges of the other.
_RANGES = 8


@dataclass(frozen=True)
class Link:
    """Two aspects whose correlation differs between the sides. A level comes first."""

    x: Aspect
    y: Aspect
    correlations: Floats
    zscore: float
    n_pairs: int  #: how many pairs it was chosen from

    @property
    def is_drastic(self) -> bool:
        """Whether the correlation halved, doubled or turned."""
        return bool(_is_worth_saying(self.correlations, unstable=True))

    @property
    def columns(self) -> tuple[object, object]:
        return self.x.variable.name, self.y.variable.name


def find_links(aspects: Sequence[Aspect], sides: Sides, alpha: float) -> list[Link]:
    """Return the pairs of columns whose change is significant at ``alpha``, the clearest first."""
    names = list(dict.fromkeys(aspect.variable.name for aspect in aspects))
    if len(names) < 2:
        return []
    owners = np.array([names.index(aspect.variable.name) for aspect in aspects])
    first, second = np.nonzero(owners[:, None] < owners)
    ranks, rough = np.nan_to_num([aspect.own_ranks for aspect in aspects]), []
    for side in (0, 1):
        own = ranks[:, sides.side == side] * np.sqrt(sides.weights[sides.side == side])
        products = own @ own.T
        lengths = np.sqrt(products.diagonal())
        rough.append((products / lengths / lengths[:, None])[first, second])
    unstable = np.array([aspect.unstable for aspect in aspects])
    allowed = _is_worth_saying(np.array(rough), unstable[first] | unstable[second])
    # Fisher's transformation gives all correlations about the same noise.
    changes = np.abs(np.diff(np.arctanh(np.clip(rough, -0.99, 0.99)), axis=0)[0]) * allowed
    links: dict[frozenset[object], Link] = {}
    for pair in np.argsort(-changes, kind="stable")[: min(_TESTED, np.count_nonzero(changes))]:
        x, y = sorted((aspects[first[pair]], aspects[second[pair]]), key=lambda a: a.level is None)
        link = Link(x, y, *correlate(x, y), len(first))
        worth_saying = _is_worth_saying(link.correlations, x.unstable or y.unstable)
        if worth_saying and two_sided(link.zscore, link.n_pairs) <= alpha:
            links.setdefault(frozenset(link.columns), link)
    return list(links.values())


def _is_worth_saying(correlations: Floats, unstable: Flags | bool) -> Flags:
    """Where a column's own ties or mix changed, the correlation must halve, double or turn."""
    least = np.maximum(_LEAST_CHANGE, unstable * np.abs(correlations).max(axis=0) / 2)
    return np.abs(correlations[1] - correlations[0]) >= least


def correlate(x: Aspect, y: Aspect, among: Flags | bool = True) -> tuple[Floats, float]:
    """Return each side's rank correlation in some rows, and the z-score of their difference."""
    sides, used = x.sides, among & x.variable.known & y.variable.known
    standard = []
    for ranks in (x.own_ranks, y.own_ranks):
        centred = ranks - sides.means(ranks, used)[sides.side]
        variances = sides.means(centred**2, used)
        if not variances.min() > 1e-12 or sides.count_units(used).min() < MIN_UNITS:
            return np.zeros(2), 0.0
        standard.append(centred / np.sqrt(variances)[sides.side])
    u, v = standard
    correlations = sides.means(u * v, used)
    # The influence function of a correlation (Devlin, Gnanadesikan and Kettenring 1975), at the
    # value that the sides share under the null. At a side's own value it would vanish where
    # two rare levels meet in one row by chance, and make that look certain.
    shared = np.average(correlations, weights=sides.count_units(used))
    return correlations, sides.zscore(u * v - shared * (u * u + v * v) / 2, used)


def explain_link(link: Link, share: float) -> Finding:
    """Return a link as a finding. Pairs may spend this ``share`` of the level."""
    x, y, sides = link.x, link.y, link.x.sides
    (first, second), (old, new) = sides.names, np.abs(link.correlations)
    if new < min(_NONE, _GONE * old):
        how = "no longer go together"
    elif old < min(_NONE, _GONE * new):
        how = "go together only"
    elif link.correlations.prod() < 0:
        how = "go together the other way round"
    else:
        how = f"go together {'more' if new > old else 'less'} closely"
    text = f"{x.variable.title} and {y.variable.title} {how} in {second}{sides.proviso}: "
    if x.level is None:
        text += "rank correlation {1:z.2f} against {0:z.2f}".format(*link.correlations)
    else:
        before, after = (y.quote(means) for means in _means_by_level(link).T)
        value = f"mean {y.variable.title} is {after[0]}"
        if y.level is not None:
            value = f'{y.variable.title} is "{y.level}" in {after[0]} of rows'
        text += (
            f'{value} where {x.variable.title} is "{x.level}" and {after[1]} elsewhere, against '
            f"{before[0]} and {before[1]}"
        )

    def agreement() -> Floats:
        return np.sign(link.zscore) * x.own_ranks * y.own_ranks

    return Finding(
        link.columns,
        "dependence",
        f"{text} in {first}",
        sides,
        partial(_draw, link),
        agreement,
        partial(_quadrants, link),
        two_sided(link.zscore, link.n_pairs / share),
    )


def _quadrants(link: Link) -> Floats:
    """Flag the rows in which both aspects are high, in which both are low, and either."""
    u, v = link.x.own_ranks, link.y.own_ranks
    return np.column_stack([(u > 0) & (v > 0), (u < 0) & (v < 0), u * v > 0]) * 1.0


def _means_by_level(link: Link) -> Floats:
    """Return the means of y where x has its level and where it has another, as (2, sides)."""
    return np.array([link.y.means(link.x.values == value) for value in (1, 0)])


def _draw(link: Link) -> pictures.Picture:
    x, y = link.x, link.y
    caption = f"{y.caption}, by {x.variable.title}"
    if x.level is not None:
        labels = [x.level, "other levels"]
        return pictures.bars(caption, labels, _means_by_level(link), shares=y.level is not None)
    support, masses = x.variable.support, x.masses.mean(axis=0)
    places = np.unique(quantiles(support, masses, (np.arange(_RANGES) + 0.5) / _RANGES))
    places = places if len(places) > 1 else support[[0, -1]]
    nearest = x.variable.per_row(np.searchsorted((places[1:] + places[:-1]) / 2, support))
    means = np.transpose([y.means(nearest == place) for place in range(len(places))])
    return pictures.lines(caption, places, means)
