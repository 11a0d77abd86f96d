"""Many small tests at once: one matrix product for all of them, on the same draws.

Each test is a block of a few features of the rows. A *look* is one feature's squared z-score,
or the sum of those of a whole block. As in a single test, a look's evidence is about the log of
its weight over its tail probability, and the statistic is the largest evidence in the block.

Most tests of a screen are null, and a few hundred draws settle them. So each chunk of blocks
first meets the same opening draws, and only the undecided tests are kept for the later ones.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import block_diag, csr_array, issparse, vstack
from scipy.stats import chi2
from tqdm import tqdm

from sklearn_skd._arrays import dense, scale_columns, summer
from sklearn_skd._core.blocks import RANK_KINDS, Blocks, rank_blocks, rank_features
from sklearn_skd._core.floors import Floors
from sklearn_skd._core.grams import chi_square_factors, squared_sums
from sklearn_skd._core.pvalues import DEFAULT_CAP, EXCEEDANCES, Budget
from sklearn_skd._design.base import Design, Draws
from sklearn_skd._design.bundles import Bundles
from sklearn_skd._design.plan import Plan
from sklearn_skd._design.summation import Means
from sklearn_skd._memory import check_memory
from sklearn_skd._seeds import RELABELLINGS, stream
from sklearn_skd._typing import Flags, Floats, Ints

__all__ = ["RANK_KINDS", "Blocks", "Screened", "rank_blocks", "rank_features", "screen"]

# The looks' weights hold exactly at this p-value, near which a screen decides.
_LEVEL = 1e-3
# Heavy tails are put on the normal scale where a feature is one of so many: at that level too.
_TRIES = 5.0
# A draw that falls short of the observed value by less than this share counts as a tie. That is
# over ten times the error of float32 sums, and can only raise a p-value, by a part in a thousand.
_TIE = 2e-4
# The opening draws settle every p-value above 0.08.
_OPENING = 1280
# A batch has about this many weights or sums, and a number of draws between these two.
_BATCH_CELLS, _BATCH_SIZES = 2**21, (64, 8192)
# Features of the units are made this many cells at a time, and this many wait for later draws.
_PIECE_CELLS, _WAITING_CELLS = 2**22, 2**25
# All the labellings are listed only if they fit in this many bytes.
_LISTED_BYTES = 2**28
# With ``fdr``, the cap is lowered once more tests than this are clearly significant.
_MANY_FOUND = 10

#: Each test's statistic, its best look, and the lowest p-value that it may have.
_Scores = tuple[Floats, Ints, Floats]


@dataclass(frozen=True)
class Screened:
    """The tests' results, in the order of their blocks. Each array has shape (tests,)."""

    #: The evidence: 0 if no feature varies, and NaN if one is not finite.
    statistic: Floats
    pvalue: Floats  #: 1 if no feature varies, and NaN if the statistic is, or without draws
    n_draws: Ints
    #: The column within its block that has the most evidence, or the block's width if the joint
    #: look has. It is -1 if no feature varies.
    best: Ints
    #: Westfall and Young's single-step p-value, which bounds the chance of any false alarm.
    #: None under a sequential budget, where the tests do not all see the same number of draws.
    pvalue_max_t: Floats | None


def screen(
    plan: Plan, budget: Budget, blocks: Iterable[Blocks], *, fdr: bool = False, verbose: int = 0
) -> Screened:
    """Test each block of features for a difference between the plan's groups.

    Parameters
    ----------
    plan : Plan
        Any design. The p-values are as exact as it is. See ``Floors`` for those that are not.
    budget : Budget
        If sequential, each test stops at its 100th draw that is as extreme as the data.
        ``cap_for`` gives a cap at which one test among many can be significant.
    blocks : iterable of Blocks
        Read once, one at a time, so a generator keeps memory bounded. Every chunk meets the
        same draws.
    fdr : bool, default=False
        Whether the p-values are for a false discovery rate, which needs less resolution the
        more it finds. If R > 10 tests have beaten all of 9,999 draws, a sequential cap is
        then divided by R / 10.
    verbose : int, default=0
        Above 0, show the progress of the draws after the opening ones.

    Returns
    -------
    results : Screened

    Examples
    --------
    >>> from sklearn_skd import SupKernelTwoSampleTest
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> X[100:, 2] *= 4
    >>> plan = SupKernelTwoSampleTest(random_state=0).plan(X, np.repeat([0, 1], 100))
    >>> results = screen(plan, Budget(999, sequential=True), [rank_blocks(X)])
    >>> print(results.pvalue[2], RANK_KINDS[results.best[2]])
    0.001 spread
    """
    scorer = _Scorer(plan)
    sampler = _Sampler(scorer.design, plan.seed, budget, fdr, verbose)
    scores: list[_Scores] = [(np.empty(0), np.empty(0, np.intp), np.empty(0))]
    for chunk in blocks:
        for piece in _pieces(chunk, scorer.cells_per_column):
            looks, own = scorer.score(piece, first=len(sampler.n_draws))
            scores.append(own)
            sampler.open(looks, len(piece.widths))
    sampler.finish()
    statistic, best, least = map(np.concatenate, zip(*scores, strict=True))
    least[best < 0] = 1
    least[np.isnan(statistic) | (budget.cap == 0)] = np.nan
    max_t = None if budget.sequential else np.maximum(sampler.max_t(statistic), least)
    return Screened(statistic, np.maximum(sampler.pvalues(), least), sampler.n_draws, best, max_t)


def _pieces(blocks: Blocks, cells_per_column: int) -> Iterator[Blocks]:
    """Cut a chunk between its tests, so that a piece's features of the units are small."""
    widths = np.asarray(blocks.widths)
    edges = np.append(0, np.cumsum(widths))
    weights = np.ones(edges[-1]) if blocks.weights is None else blocks.weights
    joint = np.zeros(len(widths)) if blocks.joint_weights is None else blocks.joint_weights
    first = np.flatnonzero(np.diff(edges[:-1] * cells_per_column // _PIECE_CELLS, prepend=-1))
    for start, stop in zip(first, [*first[1:], len(widths)], strict=False):
        part = slice(edges[start], edges[stop])
        features = blocks.features if len(first) == 1 else blocks.features[:, part]
        yield Blocks(features, widths[start:stop], weights[part], joint[start:stop])


def _lowest_tie(statistic: Floats) -> Floats:
    return statistic - _TIE * (1 + np.abs(statistic))


@dataclass(frozen=True)
class _Looks:
    """The looks of some tests. Their evidence is ``mix @ squared z-scores + offsets``."""

    columns: list[Floats]  #: (features, units): one matrix for all contrasts, or one for each
    mix: csr_array  #: (looks, features)
    offsets: Floats  #: (looks,)
    tests: Ints  #: (looks,): each one's test
    observed: Floats  #: (looks,): that test's statistic

    def evidence(self, weights: Floats) -> Floats:
        """Return each look's evidence under each draw, as (looks, draws)."""
        evidence = self.mix.astype(weights.dtype) @ squared_sums(self.columns, weights)
        evidence += self.offsets.astype(weights.dtype)[:, None]
        return evidence

    def select(self, kept: Flags) -> _Looks:
        if kept.all():
            return self
        mix = self.mix[kept]
        used = np.unique(mix.indices)
        columns = [matrix[used] for matrix in self.columns]
        rest = self.offsets[kept], self.tests[kept], self.observed[kept]
        return _Looks(columns, mix[:, used], *rest)

    @staticmethod
    def join(parts: Sequence[_Looks]) -> _Looks:
        return _Looks(
            [np.vstack(each) for each in zip(*(part.columns for part in parts), strict=True)],
            block_diag([part.mix for part in parts], "csr"),
            np.concatenate([part.offsets for part in parts]),
            np.concatenate([part.tests for part in parts]),
            np.concatenate([part.observed for part in parts]),
        )


class _Scorer:
    """Turns features of the rows into looks at the design's units, and scores the data."""

    def __init__(self, plan: Plan) -> None:
        self._units, self.design = plan.units, plan.design(plan.contrasts())
        self._means = None if plan.units.are_rows else Means(plan.units.unit_of_row)
        matrices = self.design.n_contrasts if plan.dealt else 1
        # The sums under a batch of draws take room too, however few the units are.
        self.cells_per_column = max(self.design.n_units * matrices, 4 * _BATCH_SIZES[0])
        self._floors = Floors(plan)

    def score(self, blocks: Blocks, first: int) -> tuple[_Looks, _Scores]:
        """Return the looks and the scores of some tests, whose numbers start at ``first``."""
        design, widths = self.design, np.asarray(blocks.widths)
        request = f"A test of {widths.max()} features or levels"
        check_memory(32.0 * widths.sum() * self.cells_per_column, request, "Merge its rare levels")
        owners = np.repeat(np.arange(len(widths)), widths)
        rows = blocks.features[self._units.rows].astype(float, copy=False)
        finite = np.isfinite(np.ones(rows.shape[0]) @ rows)
        failed = np.bincount(owners, ~finite) > 0
        if failed.any():
            np.nan_to_num(rows.data if issparse(rows) else rows, copy=False, posinf=0, neginf=0)
            rows = scale_columns(rows, ~failed[owners] * 1.0)
        if not issparse(rows):
            rows -= rows.mean(axis=0)  # or a far origin would leave float32 too few digits
        units = rows if self._means is None else self._means.totals(rows)[0]
        sums = design.totals(rows) if isinstance(design, Bundles) else [units]
        moments = design.column_moments([dense(matrix) for matrix in sums])
        factors = chi_square_factors(moments, design.dof, np.full(len(owners), _TRIES))
        live = np.flatnonzero(factors > 0)
        columns = [matrix.T[live] * factors[live, None] for matrix in moments.features]
        mix, offsets, tests, places = _make_looks(blocks, live, design.dof)

        squares = squared_sums(columns, design.observed.weights(float))[:, 0]
        squares *= self._floors.trust(rows, units, moments)[live]
        evidence = mix @ squares + offsets
        statistic, best = np.zeros(len(widths)), np.full(len(widths), -1)
        order = evidence.argsort(kind="stable")  # the last assignment to a test stands
        statistic[tests[order]], best[tests[order]] = evidence[order], places[order]
        statistic[failed] = np.nan
        largest = np.zeros(len(widths))
        np.maximum.at(largest, owners[live], squares)
        # A joint look has its evidence from many features, and no one of them bounds it.
        least = self._floors.least_pvalues(largest, design.dof) * (best < widths)
        columns = [matrix.astype(np.float32) for matrix in columns]
        looks = _Looks(columns, mix, offsets, first + tests, statistic[tests])
        return looks.select(np.isfinite(looks.observed)), (statistic, best, least)


def _make_looks(blocks: Blocks, live: Ints, dof: float) -> tuple[csr_array, Floats, Ints, Ints]:
    """Return the looks at the ``live`` columns: their mix, offsets, tests and places there."""
    assert blocks.weights is not None and blocks.joint_weights is not None
    widths = np.asarray(blocks.widths)
    owners = np.repeat(np.arange(len(widths)), widths)[live]
    counts = np.bincount(owners, minlength=len(widths))
    joint = np.flatnonzero((blocks.joint_weights > 0) & (counts > 1))
    members = [summer(np.arange(len(live))), summer(owners, n_codes=len(widths))[joint]]
    tests = np.append(owners, joint)
    places = np.append(live - (np.cumsum(widths) - widths)[owners], widths[joint])
    weights = np.append(blocks.weights[live], blocks.joint_weights[joint])
    weights = weights / np.bincount(tests, weights)[tests]
    dofs = dof * np.append(np.ones(len(live)), counts[joint])
    # The log of a chi-square's tail is nearly straight, so its tangent at the level will do.
    # The few distinct pairs are found as complex numbers, as the quantile is slow to compute.
    pairs, inverse = np.unique(weights + 1j * dofs, return_inverse=True)
    tails = _LEVEL * pairs.real
    critical = chi2.isf(tails, pairs.imag)
    slopes = chi2.pdf(critical, pairs.imag) / tails
    offsets = -math.log(_LEVEL) - slopes * critical
    mix = csr_array(vstack(members).multiply(slopes[inverse, None]))
    return mix, offsets[inverse], tests, places


class _Sampler:
    """Counts, for each test, the draws that are at least as extreme as the data."""

    def __init__(self, design: Design, seed: int, budget: Budget, fdr: bool, verbose: int) -> None:
        self._design = design
        self._seed, self._verbose, self._cap = seed, verbose, budget.cap
        self._sequential, self._listed = budget.sequential, None
        self._weights_per_draw = design.n_units * design.n_contrasts
        if design.count <= budget.cap and design.count * design.n_units <= _LISTED_BYTES:
            # In a random order, any first part of the list is a fair sample to stop on.
            everything = design.everything()
            self._listed = everything[stream(seed, RELABELLINGS).permutation(len(everything))]
            self._cap = len(everything)
            self._sequential &= self._cap > DEFAULT_CAP
        self._relaxes = fdr and self._sequential and self._listed is None
        self._n_opening = int(np.clip(_WAITING_CELLS // self._weights_per_draw, 1, _OPENING))
        self._opening = self._draw(0, self._n_opening)[: self._cap]
        self._waiting: list[_Looks] = []
        self._n_found = 0
        self._maxima = None if budget.sequential else np.full(self._cap, -np.inf, np.float32)
        self.n_draws, self._counts = np.zeros(0, np.intp), np.zeros(0, np.intp)

    def open(self, looks: _Looks, n_tests: int) -> None:
        """Run new tests on the opening draws, and put the undecided ones aside."""
        self.n_draws = np.pad(self.n_draws, (0, n_tests))
        self._counts = np.pad(self._counts, (0, n_tests))
        done = 0
        while done < len(self._opening) and len(looks.tests):
            draws = self._opening[done : done + self._batch_size(looks, done)]
            looks, done = self._count(looks, draws, done), done + len(draws)
        if len(looks.tests):
            self._waiting.append(looks)
        if sum(matrix.size for part in self._waiting for matrix in part.columns) > _WAITING_CELLS:
            self.finish()

    def finish(self) -> None:
        """Run the tests that were put aside, until they are decided or the cap is met."""
        if not self._waiting:
            return
        looks, self._waiting = _Looks.join(self._waiting), []
        start, done, cap = self._n_opening, len(self._opening), self._cap
        with tqdm(total=cap, initial=done, desc="Permutations", disable=not self._verbose) as bar:
            while done < cap and len(looks.tests):
                # A batch ends at the default cap, where the cap may be lowered.
                wanted = min(cap, DEFAULT_CAP if done < DEFAULT_CAP else cap) - done
                size = min(wanted, self._batch_size(looks, done))
                draws, start = self._draw(start, size), start + size
                looks, done = self._count(looks, draws, done), done + len(draws)
                if self._relaxes and done == DEFAULT_CAP:
                    self._n_found += int(np.sum(self._counts[np.unique(looks.tests)] == 0))
                    relaxed = cap * _MANY_FOUND // max(self._n_found, _MANY_FOUND)
                    bar.total = cap = max(done, relaxed)
                bar.update(len(draws))

    def pvalues(self) -> Floats:
        """Return each test's p-value, which is Besag and Clifford's where it stopped early."""
        stopped = self._sequential & (self._counts >= EXCEEDANCES)
        extra = ~stopped & (self._listed is None)  # the data count as one more draw
        return (self._counts + extra) / np.maximum(self.n_draws + extra, 1)

    def max_t(self, statistic: Floats) -> Floats:
        """Return how often the largest statistic of a draw is as large as each of these."""
        assert self._maxima is not None
        bars = _lowest_tie(statistic).astype(np.float32)
        counts = self._cap - np.sort(self._maxima).searchsorted(bars)
        extra = self._listed is None
        return (counts + extra) / max(self._cap + extra, 1)

    def _draw(self, start: int, size: int) -> Draws:
        if self._listed is not None:
            return self._listed[start : start + size]
        return self._design.draw(start, size, self._seed)

    def _batch_size(self, looks: _Looks, done: int) -> int:
        # Batches grow with the draws so far, so that few are spent on a test that has stopped.
        room = _BATCH_CELLS // max(self._weights_per_draw, len(looks.tests))
        return int(np.clip(min(room, max(2 * EXCEEDANCES, done)), *_BATCH_SIZES))

    def _count(self, looks: _Looks, draws: Draws, done: int) -> _Looks:
        """Count a batch that follows ``done`` draws. Return the looks of the undecided tests."""
        if not len(draws):
            return looks
        evidence = looks.evidence(draws.weights(np.float32))
        if self._maxima is not None:
            maxima = self._maxima[done : done + len(draws)]
            np.maximum(maxima, evidence.max(axis=0), out=maxima)
        tests, owners = np.unique(looks.tests, return_inverse=True)
        # Written so that a draw whose evidence is NaN counts against the data.
        reached = ~(evidence < _lowest_tie(looks.observed).astype(np.float32)[:, None])
        hits = summer(owners).astype(bool) @ reached
        before = self._counts[tests]
        self._counts[tests] += np.count_nonzero(hits, axis=1)
        self.n_draws[tests] = done + len(draws)
        stopped = self._sequential & (self._counts[tests] >= EXCEEDANCES)
        last = (before[stopped, None] + hits[stopped].cumsum(axis=1) >= EXCEEDANCES).argmax(axis=1)
        self._counts[tests[stopped]], self.n_draws[tests[stopped]] = EXCEEDANCES, done + last + 1
        return looks.select(~stopped[owners])
