"""Kernels of rank one: a test for each column, and the evidence of a set of such tests.

A draw costs O(units) for each column, against O(units²) for a full kernel.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import issparse
from scipy.special import gammainccinv, gammaln

from sklearn_skd._arrays import chunks, scale_columns
from sklearn_skd._core.grams import chi_square_factors, squared_sums
from sklearn_skd._design.base import ColumnMoments, Design, Features
from sklearn_skd._typing import Flags, Floats, Ints, Matrix

# A set's evidence is exact where its best column has this p-value, times the number of columns.
_DECISIVE = 0.01
# So many tests share one product with the weights.
_CHUNK_TESTS = 256


@dataclass(frozen=True)
class ColumnSet:
    """Columns that are tested one by one.

    With a ``square`` above 0, the second half of the columns are the squares of the first. A
    test then adds the square's chi-square, times that factor, to its column's.
    """

    features: Features
    square: float = 0.0

    @property
    def n_tests(self) -> int:
        return int(self.features[0].shape[1]) // (2 if self.square else 1)


@dataclass(frozen=True)
class _Pack:
    """Some tests' features side by side: each one's column, then the squares of the first few."""

    moments: ColumnMoments
    n_tests: int
    sets: Ints  #: to which each feature belongs
    places: Ints  #: of each feature, in its set

    @property
    def live(self) -> Flags:
        """Which features a draw can change."""
        return self.moments.mean_square > 0


@dataclass(frozen=True)
class _Chunk:
    """A pack's live tests, scaled so that squared sums plus ``offsets`` are their evidence."""

    rows: list[Matrix]  #: the features, as (features, units)
    offsets: Floats
    sets: Ints  #: to which each test belongs
    places: Ints

    def evidence(self, forms: Floats) -> Floats:
        """Turn the features' squared sums into the tests' evidence, in place."""
        tests, squares = forms[: len(self.sets)], forms[len(self.sets) :]
        tests[: len(squares)] += squares
        tests += self.offsets.astype(forms.dtype)[:, None]
        return tests

    @cached_property
    def runs(self) -> list[tuple[int, slice]]:
        """Each set that has tests here, and where they are."""
        starts = [0, *(np.flatnonzero(np.diff(self.sets)) + 1).tolist()]
        stops = [*starts[1:], len(self.sets)]
        return [(int(self.sets[i]), slice(i, j)) for i, j in zip(starts, stops, strict=True)]


class ColumnEvidence:
    """For each set of columns, the log of the mean of 1 / p over the tests that can vary."""

    def __init__(self, sets: Sequence[ColumnSet], design: Design) -> None:
        self._n_sets, self._observed, self._dof = len(sets), design.observed, design.dof
        packs = list(_packs(sets, design))
        #: The number of live tests in each set.
        self.tries = np.zeros(len(sets))
        for pack in packs:
            tests = slice(pack.n_tests)
            self.tries += np.bincount(pack.sets[tests], pack.live[tests], len(sets))
        self._squares = np.array([column_set.square for column_set in sets])
        # Row 0 is for a column alone, and row 1 for a column with its square.
        both = np.stack([0 * self._squares, self._squares])
        self._slopes, self._offsets = _tangents(both, np.maximum(self.tries, 1), design.dof)
        self._chunks: list[_Chunk] = []
        while packs:  # wide data leaves no room for two copies of all the packs
            self._chunks += self._scaled(packs.pop())

    def _scaled(self, pack: _Pack) -> Iterator[_Chunk]:
        n_tests, n_squares = pack.n_tests, len(pack.sets) - pack.n_tests
        has_square = np.zeros(n_tests, np.intp)
        has_square[:n_squares] = pack.live[n_tests:]
        slopes, offsets = (
            a[has_square, pack.sets[:n_tests]] for a in (self._slopes, self._offsets)
        )
        slopes = np.append(slopes, slopes[:n_squares] * self._squares[pack.sets[n_tests:]])
        tries = np.maximum(self.tries, 1)[pack.sets]
        factors = chi_square_factors(pack.moments, self._dof, tries) * np.sqrt(slopes)
        rows = [scale_columns(matrix, factors).T for matrix in pack.moments.features]
        rows = [matrix.tocsr() if issparse(matrix) else matrix for matrix in rows]
        live = np.flatnonzero(pack.live[:n_tests])
        for part in chunks(len(live), 1, _CHUNK_TESTS):
            tests = live[part]
            features = np.append(tests, tests[tests < n_squares] + n_tests)
            chosen = [matrix[features] for matrix in rows]
            yield _Chunk(chosen, offsets[tests], pack.sets[tests], pack.places[features])

    def __call__(self, weights: Floats) -> Floats:
        """Return each set's evidence, as (sets, draws): -inf if none of its columns varies."""
        # The sum of 1 / p is held as its largest term's log, and the sum over that term.
        largest = np.full((self._n_sets, weights.shape[1]), -np.inf, weights.dtype)
        total = np.ones_like(largest)
        for chunk in self._chunks:
            evidence = chunk.evidence(squared_sums(chunk.rows, weights))
            for index, part in chunk.runs:
                tests = evidence[part]
                if self.tries[index] == 1:
                    largest[index] = tests[0]
                    continue
                top = np.maximum(tests.max(axis=0), largest[index])
                tests -= top
                total[index] *= np.exp(largest[index] - top)
                total[index] += np.exp(tests, out=tests).sum(axis=0)
                largest[index] = top
        return largest + np.log(total)

    def best_columns(self) -> list[int]:
        """Return the column of each set, or the square, that differs most between the groups."""
        weights = self._observed.weights(float)
        best, largest = [0] * self._n_sets, [-np.inf] * self._n_sets
        for chunk in self._chunks:
            forms, n_tests = squared_sums(chunk.rows, weights), len(chunk.sets)
            evidence = chunk.evidence(forms.copy())
            for index, part in chunk.runs:
                test = part.start + int(evidence[part].argmax())
                if evidence[test] > largest[index]:
                    column = test + n_tests * int(forms[test::n_tests].argmax())
                    best[index], largest[index] = int(chunk.places[column]), evidence[test, 0]
        return best


def _tangents(squares: Floats, tries: Floats, dof: float) -> tuple[Floats, Floats]:
    """Return the slope and offset of ``log(1 / (p * tries))`` as a line in a test's statistic.

    The statistic, a chi-square plus ``squares`` times another, is taken to follow the gamma law
    of its mean and variance. Its log tail is nearly straight, so the tangent at the point where
    a test decides stands in for it, and costs nothing per draw.
    """
    scale = 2 * (1 + squares**2) / (1 + squares)
    shape, tail = dof * (1 + squares) / scale, _DECISIVE / tries
    point = gammainccinv(shape, tail)
    hazard = np.exp((shape - 1) * np.log(point) - point - gammaln(shape)) / tail
    return hazard / scale, -np.log(_DECISIVE) - hazard * point


def _packs(sets: Sequence[ColumnSet], design: Design) -> Iterator[_Pack]:
    """Cut up wide dense sets, and put narrow ones side by side, those with squares first."""
    waiting: list[tuple[int, slice]] = []
    for index in sorted(range(len(sets)), key=lambda index: not sets[index].square):
        features, n_tests = sets[index].features, sets[index].n_tests
        if issparse(features[0]):
            places = np.arange(features[0].shape[1])
            yield _Pack(
                design.column_moments(features), n_tests, np.full(len(places), index), places
            )
            continue
        for part in chunks(n_tests, 1, _CHUNK_TESTS):
            if sum(p.stop - p.start for _, p in [*waiting, (index, part)]) > _CHUNK_TESTS:
                yield _side_by_side(sets, waiting, design)
                waiting = []
            waiting.append((index, part))
    if waiting:
        yield _side_by_side(sets, waiting, design)


def _side_by_side(
    sets: Sequence[ColumnSet], parts: list[tuple[int, slice]], design: Design
) -> _Pack:
    n_tests = sum(part.stop - part.start for _, part in parts)
    parts = parts + [
        (i, slice(part.start + sets[i].n_tests, part.stop + sets[i].n_tests))
        for i, part in parts
        if sets[i].square
    ]
    features = [
        np.concatenate([sets[i].features[contrast][:, part] for i, part in parts], axis=1)
        for contrast in range(len(sets[0].features))
    ]
    owners = np.array([i for i, _ in parts]).repeat([part.stop - part.start for _, part in parts])
    places = np.concatenate([np.arange(part.start, part.stop) for _, part in parts])
    return _Pack(design.column_moments(features), n_tests, owners, places)
