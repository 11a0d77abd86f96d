"""Rearrangements of labels within strata: counted, listed, or drawn at random."""

from __future__ import annotations

import math
from collections import Counter
from functools import cached_property
from itertools import chain, combinations

import numpy as np
from numpy.typing import DTypeLike
from scipy.special import gammaln

from sklearn_skd._arrays import cross_table
from sklearn_skd._seeds import random_words
from sklearn_skd._typing import Ints

# Up to this many groups, comparing keys with each cut is faster than sorting the units by them.
_FEW_GROUPS = 8
# Keys are as narrow as they can be while under this share of the draws has a tie.
_VOID_RATE = 0.03
# The logarithm of a count that no budget reaches: about 3.6 billion.
_LOG_COUNTLESS = 22


class Labellings:
    """All the rearrangements of the units' labels within their strata."""

    def __init__(self, labels: Ints, strata: Ints) -> None:
        self.labels, self.strata = labels, strata
        self._n_groups, self._n_strata = int(labels.max()) + 1, int(strata.max()) + 1
        self._label_type = np.min_scalar_type(self._n_groups)
        for width in (16, 32, 64) if self._n_groups <= _FEW_GROUPS else (64,):
            self._key_bits = width - (self._n_strata - 1).bit_length()
            rate = (self._n_groups - 1) * len(labels) / 2**self._key_bits
            if rate < _VOID_RATE:
                break
        self._key_type = np.dtype(f"<u{width // 8}")
        #: About the share of draws that are void.
        self.void_rate = rate if self._n_groups <= _FEW_GROUPS else 0.0

    @cached_property
    def table(self) -> Ints:
        return cross_table(self.strata, self.labels, self._n_groups)

    @cached_property
    def count(self) -> float:
        """The number of distinct labellings, or infinity if that is astronomical."""
        if self._n_groups <= _FEW_GROUPS:
            cells = self.table
        else:
            cells = np.unique(self.strata * self._n_groups + self.labels, return_counts=True)[1]
        log = gammaln(np.bincount(self.strata) + 1).sum() - gammaln(cells + 1).sum()
        return round(math.exp(log)) if log < _LOG_COUNTLESS else math.inf

    @property
    def n_twins(self) -> int:
        """How many labellings only rename the groups of the observed one."""
        twins = Counter(column.tobytes() for column in self.table.T if column.any())
        return math.prod(map(math.factorial, twins.values()))

    def everything(self) -> Ints:
        """Return each distinct labelling once, as (labellings, units)."""
        labels = self.labels[None].astype(self._label_type)
        for stratum in np.flatnonzero(np.count_nonzero(self.table, axis=1) > 1):
            options = _arrangements(self.table[stratum], self._label_type)
            repeats = len(labels)
            labels = labels.repeat(len(options), axis=0)
            labels[:, self.strata == stratum] = np.tile(options, (repeats, 1))
        return labels

    def draw(self, start: int, size: int, seed: int) -> Ints:
        """Return uniform draws ``start`` to ``start + size``, less the few that are void."""
        # Units are ranked by random keys, which is faster than shuffling. A key starts with
        # its stratum's number.
        dtype, n_units = self._key_type, len(self.labels)
        words = -(-n_units * dtype.itemsize // 8)
        keys = random_words(start, size, words, seed).view(dtype)[:, :n_units]
        if self._n_strata > 1:
            keys >>= 8 * dtype.itemsize - self._key_bits
            keys |= self.strata.astype(dtype) << self._key_bits
        if self._n_groups <= _FEW_GROUPS:
            return self._cut(keys)
        labels = np.empty(keys.shape, self._label_type)
        in_order = self.labels[np.lexsort((self.labels, self.strata))].astype(self._label_type)
        np.put_along_axis(labels, keys.argsort(axis=1), in_order[None], axis=1)
        return labels

    def _cut(self, keys: Ints) -> Ints:
        """Give each stratum's lowest keys to group 0, the next to group 1, and so on.

        A tie between the keys on both sides of a cut voids the draw; the others are exactly
        uniform.
        """
        ranked = np.sort(keys, axis=1)
        ends = self.table.cumsum().reshape(self.table.shape)
        labels = np.zeros(keys.shape, self._label_type)
        valid = np.ones(len(keys), bool)
        for cuts in ends[:, :-1].T:
            below, above = ranked[:, cuts - 1], ranked[:, cuts % keys.shape[1]]
            valid &= (below != above).all(axis=1) | (keys.shape[1] == 1)
            if self._n_strata > 1:
                labels += (keys > below.take(self.strata, axis=1)) | (cuts == 0)[self.strata]
            else:
                labels += keys > below if cuts[0] else True
        return labels[valid]


def _arrangements(counts: Ints, dtype: DTypeLike) -> Ints:
    """Return every distinct sequence that holds label g ``counts[g]`` times."""
    *smaller, largest = np.argsort(counts)
    labels = np.full((1, counts.sum()), largest, dtype)
    for group in filter(counts.__getitem__, smaller):
        free = np.nonzero(labels == largest)[1].reshape(len(labels), -1)
        picks = chain.from_iterable(combinations(range(free.shape[1]), counts[group]))
        places = free[:, np.fromiter(picks, np.intp)].reshape(-1, counts[group])
        labels = labels.repeat(len(places) // len(labels), axis=0)
        np.put_along_axis(labels, places, group, axis=1)
    return labels
