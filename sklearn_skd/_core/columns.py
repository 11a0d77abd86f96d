"""Kernels of rank one: a test for each column, and the evidence of a set of such tests.

A draw costs O(units) for each column, against O(units²) for a full kernel.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import issparse
from scipy.special import gammainccinv, gammaln

from sklearn_skd._arrays import chunks, scale_columns
from sklearn_skd._core.grams import chi_square_factors, squared_sums
from sklearn_skd._design.base import Design, Features
from sklearn_skd._typing import Floats, Ints, Matrix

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
class _Chunk:
    """Some tests, scaled so that squared sums plus ``offsets`` are their evidence."""

    rows: list[Matrix]  #: (features, units): each test's column, then the squares of the first few
    offsets: Floats
    sets: Ints
    places: Ints  #: of the features, in their sets

    def evidence(self, weights: Floats) -> Floats:
        forms, n_tests = squared_sums(self.rows, weights), len(self.sets)
        forms[: len(forms) - n_tests] += forms[n_tests:]
        return np.add(forms[:n_tests], self.offsets.astype(forms.dtype)[:, None], forms[:n_tests])

    def runs(self) -> Iterator[tuple[int, slice]]:
        """Yield each set that has tests here, and where they are."""
        starts = [0, *(np.flatnonzero(np.diff(self.sets)) + 1).tolist()]
        for start, stop in zip(starts, [*starts[1:], len(self.sets)], strict=True):
            yield int(self.sets[start]), slice(start, stop)


class ColumnEvidence:
    """For each set of columns, the log of the mean of 1 / p over the tests that can vary."""

    def __init__(self, sets: Sequence[ColumnSet], design: Design) -> None:
        self._n_sets, self._observed = len(sets), design.observed
        packs = [
            (owners, places, n_tests, design.column_moments(features))
            for features, owners, places, n_tests in _packs(sets)
        ]
        self.tries = np.zeros(len(sets))
        for owners, _, n_tests, moments in packs:
            self.tries += np.bincount(
                owners[:n_tests], moments.mean_square[:n_tests] > 0, len(sets)
            )
        tries, squares = np.maximum(self.tries, 1), np.array([s.square for s in sets])
        slopes, offsets = _tangents(np.stack([0 * squares, squares]), tries, design.dof)

        self._chunks = []
        while packs:  # wide data leaves no room for two copies of all the packs
            owners, places, n_tests, moments = packs.pop()
            live, tests = moments.mean_square > 0, np.arange(n_tests)
            n_squares = len(owners) - n_tests
            has_square = np.append(live[n_tests:], np.zeros(n_tests - n_squares)).astype(np.intp)
            gains = slopes[has_square, owners[:n_tests]]
            gains = np.append(gains, gains[:n_squares] * squares[owners[n_tests:]])
            factors = chi_square_factors(moments, design.dof, tries[owners]) * np.sqrt(gains)
            rows = [scale_columns(matrix, factors).T for matrix in moments.features]
            rows = [matrix.tocsr() if issparse(matrix) else matrix for matrix in rows]
            tests = tests[live[:n_tests]]
            for part in chunks(len(tests), 1, _CHUNK_TESTS):
                some = tests[part]
                kept, own = np.append(some, some[some < n_squares] + n_tests), owners[some]
                chosen = [matrix[kept] for matrix in rows]
                self._chunks.append(
                    _Chunk(chosen, offsets[has_square[some], own], own, places[kept])
                )
        self._runs = [list(chunk.runs()) for chunk in self._chunks]

    def __call__(self, weights: Floats) -> Floats:
        """Return each set's evidence, as (sets, draws): -inf if none of its columns varies."""
        # The sum of 1 / p is held as its largest term's log, and the sum over that term.
        largest = np.full((self._n_sets, weights.shape[1]), -np.inf, weights.dtype)
        total = np.ones_like(largest)
        for chunk, runs in zip(self._chunks, self._runs, strict=True):
            evidence = chunk.evidence(weights)
            for index, part in runs:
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
        for chunk, runs in zip(self._chunks, self._runs, strict=True):
            forms, n_tests = squared_sums(chunk.rows, weights)[:, 0], len(chunk.sets)
            evidence = forms[:n_tests] + chunk.offsets
            evidence[: len(forms) - n_tests] += forms[n_tests:]
            for index, part in runs:
                test = part.start + int(evidence[part].argmax())
                if evidence[test] > largest[index]:
                    column = test + n_tests * int(forms[test::n_tests].argmax())
                    best[index], largest[index] = int(chunk.places[column]), evidence[test]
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


def _packs(sets: Sequence[ColumnSet]) -> Iterator[tuple[Features, Ints, Ints, int]]:
    """Cut up wide sets, and put narrow ones side by side.

    Yields the features, each one's set and place in it, and the number of tests. The tests'
    columns come first, and are followed by the squares of those at the front.
    """
    waiting: list[tuple[int, slice]] = []
    for index in sorted(range(len(sets)), key=lambda index: not sets[index].square):
        features, n_tests = sets[index].features, sets[index].n_tests
        if issparse(features[0]):
            places = np.arange(features[0].shape[1])
            yield features, np.full(len(places), index), places, n_tests
            continue
        for part in chunks(n_tests, 1, _CHUNK_TESTS):
            if sum(p.stop - p.start for _, p in [*waiting, (index, part)]) > _CHUNK_TESTS:
                yield _side_by_side(sets, waiting)
                waiting = []
            waiting.append((index, part))
    if waiting:
        yield _side_by_side(sets, waiting)


def _side_by_side(
    sets: Sequence[ColumnSet], parts: list[tuple[int, slice]]
) -> tuple[Features, Ints, Ints, int]:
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
    return features, owners, places, n_tests
