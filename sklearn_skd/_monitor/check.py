"""The outcome of checking one batch, and the reasons for an alarm."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sklearn_skd._monitor.baseline import Baseline, Verdict
from sklearn_skd._monitor.features import Feature
from sklearn_skd._monitor.table import Table

# This many columns are named for a change of whole rows, and as many levels or reasons printed.
_N_NAMED = 5


@dataclass(frozen=True, repr=False)
class DriftCheck:
    """What :meth:`DriftMonitor.check` found in one batch.

    Attributes
    ----------
    alarm : bool
        Whether ``pvalue`` is at most the monitor's ``alpha``.
    pvalue : float
        The share of ordinary batches of this size that lie as far out, counting this one.
        It is 0 if a column has vanished or can no longer be read.
    distance : float
        The batch's largest deviation from the reference, in standard deviations of an
        ordinary batch of its size.
    threshold : float
        The distance above which a batch of this size raises an alarm.
    n_rows : int
    reasons : dict
        For each column behind an alarm, what changed, the largest change first.
    columns : list
        The keys of ``reasons``. Empty without an alarm.
    new_levels : dict
        Each category's levels that the reference did not have, with an alarm or without.
    skipped : dict
        The reason for each column that was not compared.

    Examples
    --------
    >>> from sklearn_skd import DriftMonitor
    >>> monitor = DriftMonitor(random_state=0).fit([["cash"], ["card"]] * 200)
    >>> monitor.check([["cash"], ["card"], ["cheque"], ["card"]] * 10).reasons
    {0: "new level 'cheque' in 25.0% of rows"}
    """

    alarm: bool
    pvalue: float
    distance: float
    threshold: float
    n_rows: int
    reasons: dict[Hashable, str]
    new_levels: dict[Hashable, list[str]]
    skipped: dict[Hashable, str]

    @property
    def columns(self) -> list[Hashable]:
        return list(self.reasons)

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as plain Python values, for a log.

        Returns
        -------
        record : dict
        """
        return dataclasses.asdict(self) | {"columns": self.columns}

    def __repr__(self) -> str:
        lines = [
            f"{'Alarm' if self.alarm else 'No alarm'}: p = {self.pvalue:.3g} on {self.n_rows:,} "
            f"rows, distance {self.distance:.1f} (threshold {self.threshold:.1f})",
            *(f"  {name}: {self.reasons[name]}" for name in self.columns[:_N_NAMED]),
        ]
        if len(self.reasons) > _N_NAMED:
            lines.append(f"  and {len(self.reasons) - _N_NAMED} more columns")
        return "\n".join(lines)


def check_table(
    baseline: Baseline, table: Table, alpha: float, skipped: dict[Hashable, str]
) -> DriftCheck:
    """Judge a batch, and give the reasons for an alarm."""
    verdict, features = baseline.judge(table, alpha), baseline.features
    new_levels = {
        name: [levels[code] for code in np.unique(codes[codes >= n_known])]
        for name, levels, codes, n_known in zip(
            features.categories, table.levels, table.codes.T, features.n_levels, strict=True
        )
        if codes.max() >= n_known
    }
    reasons = _reasons(baseline, verdict, table, new_levels) if verdict.pvalue <= alpha else {}
    reasons = table.broken | {
        name: why for name, why in reasons.items() if name not in table.broken
    }
    pvalue = 0.0 if table.broken else verdict.pvalue
    return DriftCheck(
        bool(pvalue <= alpha),
        pvalue,
        verdict.score,
        verdict.threshold,
        len(table),
        reasons,
        new_levels,
        skipped | dict.fromkeys(table.extra, "not in the reference"),
    )


def _reasons(
    baseline: Baseline, verdict: Verdict, table: Table, new_levels: dict[Hashable, list[str]]
) -> dict[Hashable, str]:
    """Name the columns behind an alarm, each with the feature that says most about it."""
    described, sets = baseline.features.described, baseline.layout.sets
    scores = verdict.feature_scores.copy()
    # A set's score goes to its largest feature.
    for place in np.flatnonzero(verdict.set_scores > verdict.threshold):
        members = sets.indices[sets.indptr[place] : sets.indptr[place + 1]]
        largest = members[verdict.feature_scores[members].argmax()]
        scores[largest] = max(scores[largest], verdict.set_scores[place])
    ranked = [i for i in np.argsort(-scores, kind="stable") if described[i].column is not None]
    beyond = [i for i in ranked if scores[i] > verdict.threshold]
    # A column that changes by itself also upsets its relations with others, which are innocent.
    own = [i for i in beyond if not described[i].is_joint]
    if own:
        beyond = own if beyond[0] in own else [*own, beyond[0]]

    reasons: dict[Hashable, str] = {}
    for i in beyond:
        kind, name, words, _ = described[i]
        if kind == "gap relation":  # the gaps themselves say more
            i = described.index(Feature("share", name, words))
        now, usually = verdict.means[i], baseline.means[i]
        if kind == "new level":
            listed = ", ".join(map(repr, new_levels[name][:_N_NAMED]))
            reasons[name] = f"new level {listed} in {now:.1%} of rows"
        elif kind == "share":
            if words == "missing" and name in table.worded:
                words = "missing or not a number"
            reasons.setdefault(name, f"{words} in {now:.1%} of rows, usually {usually:.1%}")
        elif kind == "gap relation":
            share = f"missing in {now:.1%} of rows, usually {usually:.1%}"
            reasons.setdefault(name, f"{share}, and out of step with the other columns")
        else:
            reasons.setdefault(name, words[int(now > usually)])
    if reasons:
        return reasons
    leading = list(dict.fromkeys(described[i].column for i in ranked))[:_N_NAMED]
    return dict.fromkeys(leading, "the rows as a whole have moved, and this column among the most")
