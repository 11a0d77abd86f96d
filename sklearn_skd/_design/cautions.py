"""Warnings about a study that can be tested, but perhaps not as it was declared."""

import numpy as np
from scipy.special import logsumexp

from sklearn_skd._design.order import run_starts
from sklearn_skd._typing import Ints, Matrix
from sklearn_skd._warnings import warn
from sklearn_skd.exceptions import DuplicateRowsWarning, ResolutionWarning

_ALPHA = 0.05
# With fewer distinct rows than this, the data are categories and copies are natural.
_MIN_DISTINCT = 10
# Copies are suspect if this share of them stays in one group, and chance is this unlikely to.
_PURE_SHARE, _CHANCE = 0.9, 1e-4


def warn_if_coarse(n_draws: float, n_alike: int) -> None:
    """Warn if no data could be significant, as ``n_alike`` of the draws always tie."""
    if n_alike / n_draws > _ALPHA:
        warn(
            f"This design allows only {n_draws} relabelling(s), so the p-value cannot be "
            f"lower than {n_alike / n_draws:.3g}. To reach {_ALPHA} it needs more independent "
            "rows or clusters, in strata that hold more than one group.",
            ResolutionWarning,
        )


def warn_of_duplicates(X: Matrix, order: Ints, labels: Ints) -> None:
    """Warn if copies of a row keep to one group. ``order`` puts equal rows side by side."""
    starts = run_starts(X, order) if len(order) else order
    if not _MIN_DISTINCT <= len(starts) < len(order):
        return
    labels = labels[order]
    copies = np.diff(starts, append=len(order)) - 1
    pure = np.minimum.reduceat(labels, starts) == np.maximum.reduceat(labels, starts)
    if copies[pure].sum() < _PURE_SHARE * copies.sum():
        return
    log_shares = np.log(np.maximum(np.bincount(labels), 1) / len(labels))
    # How likely the copies were to stay in some one group, and in the group that they did.
    lengths, counts = np.unique(copies[pure & (copies > 0)] + 1, return_counts=True)
    anywhere = counts @ logsumexp(log_shares * lengths[:, None], axis=1)
    there = copies[pure] @ log_shares[labels[starts[pure]]]
    if min(anywhere, there) < np.log(_CHANCE):
        warn(
            f"{copies[pure].sum()} rows are duplicates of other rows in their own group, and "
            "hardly any across groups. If they are copies or repeated measures, the p-value is "
            "too small: drop them, or say which rows belong together with clusters.",
            DuplicateRowsWarning,
        )
