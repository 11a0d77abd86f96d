"""A study: the groups, the units, and the relabellings that its design allows."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import logsumexp

from sklearn_skd._data.labels import encode
from sklearn_skd._engine.design import Design, cross_table
from sklearn_skd._engine.layout import Layout, arrange
from sklearn_skd._engine.order import canonical_order, run_starts
from sklearn_skd._engine.pvalues import DEFAULT_CAP
from sklearn_skd._inference.limit_law import LimitLaw
from sklearn_skd._typing import Flags, Floats, Ints, Matrix
from sklearn_skd._warnings import warn
from sklearn_skd.exceptions import DuplicateRowsWarning, ResolutionWarning

_ALPHA = 0.05


@dataclass(frozen=True)
class Labelled:
    """Each row's group, stratum and cluster, as codes from 0."""

    classes: NDArray[Any]
    labels: Ints
    strata: Ints | None
    clusters: Ints | None

    @classmethod
    def of(
        cls,
        classes: NDArray[Any],
        labels: Ints,
        strata: ArrayLike | None,
        clusters: ArrayLike | None,
    ) -> Labelled:
        if len(classes) < 2:
            raise ValueError(
                f"y holds only one class, {classes[0]}. A test needs rows from two or more groups."
            )
        blocks = None if strata is None else encode(strata, "strata", len(labels))[1]
        if clusters is None:
            return cls(classes, labels, blocks, None)
        names, units = encode(clusters, "clusters", len(labels))
        for codes, kind, cure in (
            (labels, "group", "If a subject appears in several groups, pass the subjects as "
             "strata; if equal names are different subjects, rename them."),
            (blocks, "stratum", "Merge those strata, or split the cluster."),
        ):  # fmt: skip
            if codes is not None:
                one = np.empty(len(names), codes.dtype)
                one[units] = codes
                if len(mixed := units[one[units] != codes]):
                    raise ValueError(
                        f"The cluster {names[mixed[0]]} has rows in more than one {kind}, but a "
                        f"cluster has one label and one stratum. {cure}"
                    )
        return cls(classes, labels, blocks, units)

    def describe(self) -> str:
        """Say in words what is assumed."""
        units = "rows" if self.clusters is None else f"clusters ({self.clusters.max() + 1})"
        if self.strata is None:
            return f"independent {units}"
        table = cross_table(self.strata, self.labels, len(self.classes))
        if (table == 1).all():
            return f"{len(table)} matched {'pairs' if len(self.classes) == 2 else 'sets'}"
        return f"independent {units} within {len(table)} strata"


@dataclass(frozen=True)
class Study:
    """Everything about a test that the kernels do not decide."""

    rows: Labelled
    layout: Layout
    design: Design
    seed: int

    @classmethod
    def plan(
        cls,
        X: Matrix,
        rows: Labelled,
        approximation: str | None,
        method: str,
        seed: int,
        complete: Flags | None = None,
    ) -> Study:
        order = canonical_order(X, rows.clusters, rows.strata)
        layout = arrange(order, rows.labels, rows.strata, rows.clusters, approximation, seed)
        if method == "asymptotic" and layout.strata.any():
            raise ValueError(
                "The limit law does not cover strata, or clusters of several sizes. "
                "Use method='permutation'."
            )
        design = (LimitLaw if method == "asymptotic" else Design)(
            layout.labels, layout.strata, seed
        )
        warn_if_coarse(design, symmetric=True)
        if rows.clusters is None:
            _warn_of_duplicates(
                X, order if complete is None else order[complete[order]], rows.labels
            )
        return cls(rows, layout, design, seed)

    def following(self, X: Matrix) -> Study:
        """Return the same units and relabellings, for other measurements of the same rows."""
        layout, units = self.layout.sorted_by(canonical_order(X))
        return replace(self, layout=layout, design=self.design.shared(units))


@dataclass(frozen=True)
class Shared:
    """What a workflow hands to one ``fit``, so that many fits share their work."""

    cap: int = DEFAULT_CAP
    study: Study | None = None
    #: Squared distances between the first rows of X, where they are known already.
    squared: Floats | None = None
    #: What to call the columns of X, where it has no names of its own.
    names: Sequence[Hashable] | None = None


def warn_if_coarse(design: Design, *, symmetric: bool) -> None:
    """Warn if no data could give a significant result under this design."""
    floor = design.smallest_pvalue if symmetric else 1 / design.count
    if floor > _ALPHA:
        warn(
            f"This design allows only {design.count} relabelling(s), so the p-value cannot be "
            f"lower than {floor:.3g}. To reach {_ALPHA} it needs more independent rows or "
            "clusters, in strata that hold more than one group.",
            ResolutionWarning,
        )


def _warn_of_duplicates(X: Matrix, order: Ints, labels: Ints) -> None:
    starts = run_starts(X, order) if len(order) else order
    # With a handful of distinct rows, the data are categories and copies are natural.
    if not 10 <= len(starts) < len(order):
        return
    labels = np.unique(labels[order], return_inverse=True)[1]  # a group may have no complete row
    copies = np.diff(starts, append=len(order)) - 1
    pure = np.minimum.reduceat(labels, starts) == np.maximum.reduceat(labels, starts)
    shares = np.bincount(labels) / len(labels)
    # How likely the copies were to stay in some one group, and in the group that they did.
    anywhere = logsumexp(np.log(shares) * (copies[pure & (copies > 0), None] + 1), axis=1).sum()
    there = copies[pure] @ np.log(shares)[labels[starts[pure]]]
    if min(anywhere, there) < np.log(1e-4) and copies[pure].sum() >= 0.9 * copies.sum():
        warn(
            f"{copies[pure].sum()} rows are duplicates of other rows in their own group, and "
            "hardly any across groups. If they are copies or repeated measures, the p-value is "
            "too small: drop them, or say which rows belong together with clusters.",
            DuplicateRowsWarning,
        )
