"""Which relabellings of the units are as likely as the observed one."""

from __future__ import annotations

import copy
import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, combinations
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike
from scipy.special import gammaln

from sklearn_skd._engine.seeds import RELABELLINGS, stream
from sklearn_skd._typing import Floats, Ints

_MEMO_BYTES = 2**24


def pair_contrasts(sizes: Ints, pair_weights: Floats) -> Floats:
    """Factor a weighted sum of squared distances between the groups' means.

    Returns ``c`` of shape (groups - 1, groups). With ``v = c[:, labels]``, the sum over
    j of ``v[j] @ K @ v[j]`` is that over g < h of ``pair_weights[g, h] * d²(g, h)``.
    """
    values, vectors = np.linalg.eigh(np.diag(pair_weights.sum(axis=1)) - pair_weights)
    return (vectors[:, 1:] * np.sqrt(values[1:])).T / sizes


def cross_table(strata: Ints, labels: Ints, n_groups: int) -> Ints:
    """Count the units of each stratum (row) and group (column)."""
    cells = (int(strata.max()) + 1) * n_groups
    return np.bincount(strata * n_groups + labels, minlength=cells).reshape(-1, n_groups)


class Draws(Protocol):
    """A batch of labellings, or of what stands in for them."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: Ints | slice) -> Draws: ...

    def weights(self, contrasts: Floats, dtype: DTypeLike) -> Floats:
        """Return each unit's weights, of shape (contrasts, draws, units)."""

    def squares(self, contrasts: Floats, dtype: DTypeLike) -> Floats:
        """Return the weights' squares, summed over contrasts, up to a constant."""


@dataclass(frozen=True)
class Labels:
    """Labellings, of shape (draws, units)."""

    values: Ints

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: Ints | slice) -> Labels:
        return Labels(self.values[index])

    def weights(self, contrasts: Floats, dtype: DTypeLike) -> Floats:
        table = contrasts.astype(dtype)
        if table.shape[1] > 2:
            return table.take(self.values, axis=1)
        # Arithmetic is several times faster than a look-up.
        weights = self.values.astype(dtype)
        weights *= table[0, 1] - table[0, 0]
        weights += table[0, 0]
        return weights[None]

    def squares(self, contrasts: Floats, dtype: DTypeLike) -> Floats:
        return self.weights((contrasts**2).sum(axis=0, keepdims=True), dtype)[0]


class Design:
    """Permutations of the units' labels within strata.

    Draw number i reads its own stretch of one random stream, so the sequence does not
    depend on how it is cut into batches or shared among workers.
    """

    def __init__(self, labels: Ints, strata: Ints, seed: int) -> None:
        self.labels, self.strata, self.seed = labels, strata, seed
        self.table = cross_table(strata, labels, int(labels.max()) + 1)
        self._unit_order: Ints | None = None
        self._memo: dict[tuple[int, int], Ints] | None = None

    @property
    def observed(self) -> Labels:
        return self._arranged(self.labels[None])

    @cached_property
    def count(self) -> float:
        """The number of distinct labellings, or infinity if that is astronomical."""
        log = gammaln(self.table.sum(axis=1) + 1).sum() - gammaln(self.table + 1).sum()
        return round(math.exp(log)) if log < 22 else math.inf

    @property
    def smallest_pvalue(self) -> float:
        """No p-value is lower: swapping two groups of equal sizes changes no statistic."""
        if self.count == math.inf:
            return 0.0
        mixed = self.table[np.count_nonzero(self.table, axis=1) > 1]
        twins = Counter(column.tobytes() for column in mixed.T if column.any())
        return math.prod(map(math.factorial, twins.values())) / self.count

    def shared(self, unit_order: Ints) -> Design:
        """Return the same relabellings, drawn once, for units listed in another order."""
        if self._memo is None:
            self._memo = {}
        view = copy.copy(self)
        view._unit_order = unit_order
        return view

    def everything(self) -> Draws:
        """Return each distinct labelling once."""
        labels = self.labels[None].astype(self._label_type)
        for stratum in np.flatnonzero(np.count_nonzero(self.table, axis=1) > 1):
            options = _arrangements(self.table[stratum], self._label_type)
            repeats = len(labels)
            labels = labels.repeat(len(options), axis=0)
            labels[:, self.strata == stratum] = np.tile(options, (repeats, 1))
        return self._arranged(labels)

    def draw(self, start: int, size: int) -> Draws:
        """Return draws ``start`` to ``start + size``, less the few that are void."""
        if self._memo is None or (start + size) * len(self.labels) > _MEMO_BYTES:
            return self._arranged(self._draw(start, size))
        if (start, size) not in self._memo:
            self._memo[start, size] = self._draw(start, size)
        return self._arranged(self._memo[start, size])

    @property
    def void_rate(self) -> float:
        """About the share of draws that are void."""
        return self._keys[2]

    @cached_property
    def _keys(self) -> tuple[np.dtype[np.unsignedinteger], int, float]:
        """The narrowest keys that seldom tie: their type, random bits and rate of ties."""
        n_strata, n_groups = self.table.shape
        for width in (16, 32, 64):
            bits = width - (n_strata - 1).bit_length()
            rate = (n_groups - 1) * len(self.labels) / 2**bits
            if rate < 0.03:
                break
        return np.dtype(f"<u{width // 8}"), bits, rate

    @property
    def _label_type(self) -> np.dtype[np.unsignedinteger]:
        return np.min_scalar_type(self.table.shape[1])

    def _draw(self, start: int, size: int) -> Ints:
        # Units are ranked by random keys, which is faster than shuffling. A tie between
        # the keys on both sides of a cut voids the draw; the others are exactly uniform.
        dtype, bits, _ = self._keys
        n_units = len(self.labels)
        words = -(-n_units * dtype.itemsize // 8)
        source = stream(self.seed, RELABELLINGS).bit_generator
        source.advance(start * words)  # type: ignore[attr-defined]
        keys = source.random_raw((size, words)).view(dtype)[:, :n_units]
        stratified = len(self.table) > 1
        if stratified:
            keys >>= 8 * dtype.itemsize - bits
            keys |= self.strata.astype(dtype) << bits
        ranked = np.sort(keys, axis=1)
        ends = self.table.cumsum().reshape(self.table.shape)
        labels = np.zeros(keys.shape, self._label_type)
        valid = np.ones(size, bool)
        for cuts in ends[:, :-1].T:
            below, above = ranked[:, cuts - 1], ranked[:, cuts % n_units]
            valid &= (below != above).all(axis=1)
            if stratified:
                labels += (keys > below.take(self.strata, axis=1)) | (cuts == 0)[self.strata]
            else:
                labels += keys > below
        return labels[valid]

    def _arranged(self, labels: Ints) -> Labels:
        return Labels(labels if self._unit_order is None else labels.take(self._unit_order, axis=1))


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
