"""How far a batch's mean features lie from the reference's, in standard errors."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtri, rel_entr

from sklearn_skd._arrays import averager
from sklearn_skd._data.columns import factorize
from sklearn_skd._monitor.features import Feature
from sklearn_skd._monitor.table import GAP
from sklearn_skd._typing import Flags, Floats, Ints

# Features other than shares are scaled to a variance near 1. One with far less is constant but
# for a few odd rows, and would have a very long tail on its own scale.
_LEAST_VARIANCE = 0.1
# A new level counts up to this many times, so that one row of it is enough for an alarm in a
# column where ordinary batches bring none. The full weight takes a reference of this many times
# the batch's rows: a level that a shorter one has missed may well turn up by chance.
_NEW_LEVEL_WEIGHT, _LONG_REFERENCE = 3.0, 50
# A column's rare levels are the rarest fifth, as far as each has under a hundredth of the rows.
_RAREST_LEVELS, _RARE_SHARE = 0.2, 0.01
# An axis of whole rows counts for less by itself than in its set. A batch with many gaps moves
# some of them far, through the values that fill the gaps, and would raise the bar for all.
_AXIS_WEIGHT = 2 / 3
# Sets and single features are put level where each would pass this share of ordinary batches.
_TAIL = 0.025
# Keeps the log finite for a set that has not moved at all. Ordinary sets have sizes near 1.
_LEAST_SET_SIZE = 0.1


@dataclass(frozen=True)
class Layout:
    """Which features are of which kind, and which belong together."""

    is_share: Flags
    is_new_level: Flags
    least_shares: Floats  #: the reference counts as having at least this much of each feature
    weights: Floats  #: of each feature's score
    is_joint: Flags  #: whether a feature involves several columns
    sets: csr_array  #: (sets, features): averages the features of each set
    columns: csr_array  #: (columns, features): averages the shares of each column
    column_of: Ints  #: of each feature, as a row of ``columns``

    @classmethod
    def of(cls, features: Sequence[Feature], codes: Ints) -> Layout:
        """Lay out the features. ``codes`` are the reference's, of shape (rows, categories)."""
        kinds = np.array([feature.kind for feature in features])
        is_share = np.isin(kinds, ["share", "new level"])
        sets = _codes([feature.set for feature in features])
        columns = _codes([f.column if s else None for f, s in zip(features, is_share, strict=True)])
        # Code 0 holds the features that belong to no set, or that are no column's shares.
        is_new_level, is_joint = kinds == "new level", np.array([f.is_joint for f in features])
        weights = np.where(kinds == "rows", _AXIS_WEIGHT, 1)
        least_shares = np.zeros(len(features))
        least_shares[is_new_level] = list(map(_share_of_rare_levels, codes.T))
        averages = averager(sets)[1:], averager(columns)
        return cls(is_share, is_new_level, least_shares, weights, is_joint, *averages, columns)

    def sampling_deviations(
        self, means: Floats, sizes: Floats, others: Floats, n_others: Floats, variances: Floats
    ) -> Floats:
        """Return deviations that would be near standard normal if all rows were independent.

        ``means`` and ``others`` are of shape (batches, features), and their numbers of rows of
        shape (batches, 1). ``variances`` are those of single rows.
        """
        differences = means - others
        deviations = differences / np.sqrt(1 / sizes + 1 / n_others)
        deviations /= np.sqrt(np.maximum(variances, _LEAST_VARIANCE))
        # For a rare share that would have a long tail. The root of the deviance has not.
        own, rest = (np.clip(part[:, self.is_share], 0, 1) for part in (means, others))
        rest = np.maximum(rest, self.least_shares[self.is_share])
        pooled = (sizes * own + n_others * rest) / (sizes + n_others)
        deviance = 2 * (sizes * _divergence(own, pooled) + n_others * _divergence(rest, pooled))
        deviations[:, self.is_share] = np.sign(own - rest) * np.sqrt(np.maximum(deviance, 0))
        # Fewer new levels than usual are no news.
        deviations[:, self.is_new_level] = np.maximum(deviations[:, self.is_new_level], 0)
        return deviations

    def dispersions(self, excess: Floats, n_rows: Floats) -> Floats:
        """Return each feature's variance between batches, relative to that between rows.

        A squared deviation of n rows has the mean 1 + n * dispersion. ``excess`` is the sum of
        the squares less 1, of shape (estimates, features), over batches of ``n_rows`` in all.
        """
        own = np.maximum(excess, 0) / n_rows
        # In a column that is constant within batches, such as the day's weather, a share that has
        # not moved yet may jump to 1. The square is near 1 there, and negligible elsewhere.
        of_column = np.minimum((self.columns @ own.T).T, 1) ** 2
        return np.maximum(own, of_column[:, self.column_of] * self.is_share)

    def set_sizes(self, deviations: Floats) -> Floats:
        """Return the log of each set's root mean square deviation, of shape (batches, sets).

        Sets are there for many small changes. Without the log, one wild batch of the reference
        would get a score that no fault in a single column could reach.
        """
        return np.log(np.sqrt(self.sets @ (deviations * deviations).T).T + _LEAST_SET_SIZE)

    def single_scores(self, deviations: Floats, ratio: float) -> Floats:
        """Return each feature's score. The reference has ``ratio`` times the batch's rows."""
        weight = 1 + (_NEW_LEVEL_WEIGHT - 1) * min(ratio / _LONG_REFERENCE, 1)
        return np.abs(deviations) * np.where(self.is_new_level, weight, self.weights)

    def set_scores(self, sizes: Floats, means: Floats, spreads: Floats) -> Floats:
        """Return each set's score, on a par with those of the far more numerous features."""
        n_sets, n_features = self.sets.shape
        head_start = ndtri(_TAIL / n_sets) - ndtri(_TAIL / 2 / n_features)
        return (sizes - means) / spreads + head_start


def _share_of_rare_levels(codes: Ints) -> float:
    """Return the share of rows that new levels may take as a matter of course.

    A column with a long tail, such as an airport's destinations, gains and loses such levels.
    """
    shares = np.sort(np.bincount(codes[codes != GAP])) / len(codes)
    rarest = shares[: int(_RAREST_LEVELS * len(shares))]
    return float(rarest[rarest < _RARE_SHARE].sum())


def _codes(keys: list[Hashable | None]) -> Ints:
    return factorize(keys)[1] + 1


def _divergence(share: Floats, expected: Floats) -> Floats:
    expected = np.clip(expected, 1e-15, 1 - 1e-15)  # rounding may have reached 0 or 1
    return rel_entr(share, expected) + rel_entr(1 - share, 1 - expected)
