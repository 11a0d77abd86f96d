"""The columns as single numbers, for what shows only in two or more of them together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sklearn_skd._report import words
from sklearn_skd._report.finding import Finding
from sklearn_skd._report.sides import Sides
from sklearn_skd._report.variables import Variable, Variables, midranks
from sklearn_skd._typing import Flags, Floats

#: Each side needs this many units behind a correlation or a segment's mean.
MIN_UNITS = 10
#: Pairs and segments are sought among this many aspects at most, with this many cells in all.
MAX_ASPECTS, _MAX_CELLS = 500, 2**24
# A category has an aspect for each of this many of its commonest levels, if they are not rare.
_LEVELS = 12


@dataclass(frozen=True, eq=False)
class Aspect:
    """A column of numbers, or whether a category has one of its levels."""

    variable: Variable  #: a level's has the values 0 and 1
    sides: Sides
    level: str | None
    changed: bool  #: whether the column has a finding of its own, other than its gaps

    @cached_property
    def unstable(self) -> bool:
        """Whether the column's own change can move its correlations, as it has many ties."""
        counts = self.variable.counts
        return self.changed and bool(counts.max() > counts.sum() / MIN_UNITS)

    @cached_property
    def values(self) -> Floats:
        return self.variable.per_row(self.variable.support)

    @cached_property
    def masses(self) -> Floats:
        return self.sides.masses(self.variable)

    @cached_property
    def pooled_ranks(self) -> Floats:
        """Each row's rank among both sides, in standard deviations."""
        return self.variable.per_row(_standard_ranks(self.masses.mean(axis=0)))

    @cached_property
    def own_ranks(self) -> Floats:
        """Each row's rank on its own side, which no shift or stretch of either side changes."""
        first, second = (self.variable.per_row(_standard_ranks(own)) for own in self.masses)
        return np.where(self.sides.side == 0, first, second)

    def quote(self, values: Floats) -> list[str]:
        """Write means of the aspect: in the column's unit, or as shares of the rows."""
        if self.level is None:
            return words.figures(values, self.variable.unit)
        return words.percents(values)

    @property
    def caption(self) -> str:
        title = self.variable.title
        return f"Mean of {title}" if self.level is None else f'Share with {title} "{self.level}"'

    def means(self, among: Flags) -> Floats:
        return self.sides.means(self.values, among)


def _standard_ranks(masses: Floats) -> Floats:
    ranks = midranks(masses) - 0.5
    return ranks / (np.sqrt(masses @ ranks**2) or 1)


def searched_columns(variables: Variables) -> list[int]:
    """Return the columns to search: categories first, and then numbers, evenly spaced."""
    limit = min(MAX_ASPECTS, max(_LEVELS, _MAX_CELLS // variables.matrix.shape[0]))
    categories = [index for index in range(len(variables)) if variables.is_category(index)]
    numbers = sorted(set(range(len(variables))) - set(categories))
    # Where not all fit, categories take half of the room at most.
    categories = categories[: max(limit - len(numbers), limit // 2) // 2]
    room = min(len(numbers), limit - len(categories))
    return sorted(categories + [numbers[len(numbers) * i // room] for i in range(room)])


def read_aspects(
    variables: Sequence[Variable], sides: Sides, findings: Sequence[Finding]
) -> list[Aspect]:
    """Return the aspects that vary on both sides, given the single columns' ``findings``."""
    changed = {finding.column for finding in findings if finding.kind != "gaps"}
    fills = {f.column: f.fill_value for f in findings if f.fill_value is not None}
    aspects = []
    n_levels = max(2, min(_LEVELS, MAX_ASPECTS // len(variables)))
    for variable in variables:
        own = variable.take(sides.rows)
        if own.name in fills:  # a fill value stands for a gap, and goes with nothing
            own = own.without(fills[own.name])
        if not own.levels:
            aspects.append(Aspect(own, sides, None, own.name in changed))
            continue
        commonest = np.argsort(-own.counts, kind="stable")[:n_levels]
        for code in commonest[own.counts[commonest] >= 2 * MIN_UNITS]:
            codes = np.where(own.known, own.codes == code, -1)
            flag = Variable(own.name, own.title, codes, np.arange(2.0))
            aspects.append(Aspect(flag, sides, own.levels[code], own.name in changed))
    return [aspect for aspect in aspects if np.count_nonzero(aspect.masses, axis=1).min() > 1]
