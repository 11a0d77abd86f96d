"""Bundles: a design for many units that costs no more than one for a few hundred.

The units are dealt into bundles without a look at their labels. Each bundle keeps a few
labellings: the observed one, and others that the design draws within that bundle. A draw
then picks one labelling for each bundle. Under the null a bundle's labellings are
exchangeable, so the test is as exact as the design, and every row is in it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array

from sklearn_skd._arrays import averager, central_moments, dense, rank_within, renumber, summer
from sklearn_skd._design.base import ColumnMoments, Design, Draws, Features, Weights
from sklearn_skd._design.centring import ROUNDING, Centred, Projector, frobenius_norms
from sklearn_skd._design.flips import Flips
from sklearn_skd._design.labellings import Labellings
from sklearn_skd._design.permutations import Permutations, Relabelled
from sklearn_skd._design.summation import Block, PlainBlock, Summation
from sklearn_skd._seeds import BUNDLES, random_words, stream
from sklearn_skd._typing import Floats, Ints, Matrix

#: A stratum is cut into pieces no smaller than this, so that most pieces hold several groups.
MIN_PIECE = 16
# With more contrasts than this, rows are summed group by group, and fewer labellings are kept.
_MANY_CONTRASTS = 16
# With fewer units outside their stratum's largest group, each needs many labellings.
_FEW_MOVERS = 8


def bundle_shape(n_movers: int, n_contrasts: int) -> tuple[int, int]:
    """Return the number of bundles, and of labellings in each.

    Their product is the order of the Gram matrices. Evidence that lies in one bundle gets a
    p-value no lower than one over the labellings, which is always under 0.05.
    """
    if n_movers < _FEW_MOVERS:
        return 4, 128
    return (8, 24) if n_contrasts > _MANY_CONTRASTS else (16, 32)


def deal(strata: Ints, n_bundles: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Return each unit's piece and bundle. A large stratum has a piece in every bundle."""
    n_pieces = np.clip(np.bincount(strata) // MIN_PIECE, 1, n_bundles)
    shuffled = rng.permutation(len(n_pieces))
    first = np.empty_like(n_pieces)
    first[shuffled] = np.cumsum(n_pieces[shuffled]) - n_pieces[shuffled]
    pieces = first[strata] + rank_within(strata, rng) % n_pieces[strata]
    return pieces, pieces % n_bundles


@dataclass(frozen=True)
class Dealt:
    """How the units, which are listed bundle after bundle, were dealt."""

    pieces: Ints
    bundles: Ints
    n_labellings: int
    scales: Floats | None = None  #: by which each unit's residual is multiplied, if they differ


@dataclass(frozen=True)
class Picks:
    """Draws that are held as the labelling picked in each bundle, as (draws, bundles)."""

    picks: Ints
    n_labellings: int

    def __len__(self) -> int:
        return len(self.picks)

    def __getitem__(self, index: Ints | slice) -> Picks:
        return replace(self, picks=self.picks[index])

    def weights(self, dtype: DTypeLike) -> Floats:
        chosen = np.eye(self.n_labellings, dtype=dtype)[self.picks]
        return chosen.reshape(1, len(self), -1)


class Bundles(Design, Summation):
    """Picks among the bundles' labellings, and the sums of the rows under each of those.

    The "units" of this design are the labellings, bundle after bundle.
    """

    def __init__(self, base: Permutations | Flips, dealt: Dealt, rows: Ints, seed: int) -> None:
        self._base, self._dealt, self._seed = base, dealt, seed
        self._starts = np.concatenate([[0], np.cumsum(np.bincount(dealt.bundles))])
        self._shape = len(self._starts) - 1, dealt.n_labellings
        self.n_units = self.n_entries = self._shape[0] * self._shape[1]
        self.n_contrasts, self.dof = base.n_contrasts, base.dof
        self._unit_of_row = np.repeat(np.arange(len(rows)), rows)
        self._shares = 1 / rows[self._unit_of_row]
        self.edges = np.concatenate([[0], np.cumsum(rows)])[self._starts].tolist()
        self._latest: tuple[int, Relabelled | Weights] | None = None
        if isinstance(base, Flips) and (basis := base.projector.basis) is not None:
            parts = [
                self._labellings(bundle).weights(float) @ basis[self._units(bundle)]
                for bundle in range(self._shape[0])
            ]
            if len(self._shares) > len(basis):
                basis = basis[self._unit_of_row] * self._shares[:, None]
            self.regression = basis, np.concatenate(parts, axis=1)

    @property
    def observed(self) -> Draws:
        return Picks(np.zeros((1, self._shape[0]), np.intp), self._shape[1])

    def draw(self, start: int, size: int, seed: int) -> Draws:
        n_bundles, n_labellings = self._shape
        picks = random_words(start, size, n_bundles, seed) % np.uint64(n_labellings)
        return Picks(picks.astype(np.intp), n_labellings)

    def block(self, rows: slice) -> Block:
        units = self._unit_of_row[rows]
        bundle, n_labellings = int(self._dealt.bundles[units[0]]), self._shape[1]
        entries = slice(bundle * n_labellings, (bundle + 1) * n_labellings)
        labellings, places = self._labellings(bundle), units - self._starts[bundle]
        if isinstance(labellings, Weights):
            return PlainBlock(entries, labellings.values[..., places] * self._shares[rows])
        strata = None if labellings.strata is None else labellings.strata[places]
        own = replace(labellings, labels=labellings.labels[:, places], strata=strata)
        block = _GroupedBlock(entries, own, self._shares[rows])
        few_groups = own.contrasts.shape[1] <= 2 * self.n_contrasts  # not so for an outcome
        grouped = self.n_contrasts > _MANY_CONTRASTS and few_groups
        return block if grouped else PlainBlock(entries, block.matrices)

    def centre(self, grams: Floats, *, unbiased: bool) -> Centred:
        n_bundles, n_labellings = self._shape
        removed, own = frobenius_norms(grams), np.einsum("kii->ki", grams).copy()
        blocks = grams.reshape(len(grams), n_bundles, n_labellings, n_bundles, n_labellings)
        # Two labellings of one bundle are never picked together.
        np.einsum("kaiaj->kaij", blocks)[:] = 0
        means = blocks.mean(axis=4)
        grand = means.mean(axis=2)
        blocks -= means[..., None]
        blocks -= (means - grand[:, :, None]).transpose(0, 3, 1, 2)[:, :, None]
        # What a labelling adds whatever the other bundles pick goes on the diagonal.
        own = own.reshape(len(grams), n_bundles, n_labellings)
        offsets = own.mean(axis=2).sum(axis=1) + grand.sum(axis=(1, 2))
        own += 2 * means.sum(axis=3)
        own -= own.mean(axis=2, keepdims=True)
        np.einsum("kii->ki", grams)[:] = own.reshape(len(grams), self.n_units)
        return Centred(grams, removed, offsets)

    def column_moments(self, features: Features) -> ColumnMoments:
        average = averager(np.arange(self.n_units) // self._shape[1])
        variance, offset, cumulant, magnitude = np.zeros((4, features[0].shape[1]))
        for sums in features:
            means, spread, _, central = central_moments(sums, average)
            # Cumulants add up over the bundles, which pick independently.
            cumulant += (central - 3 * spread**2).sum(axis=0)
            variance += spread.sum(axis=0)
            offset += means.sum(axis=0) ** 2
            magnitude += (spread + means**2).sum(axis=0)
        live = variance > ROUNDING * magnitude
        scale = np.where(live, variance, 1)
        kurtosis = cumulant / scale / scale * len(features)
        return ColumnMoments(features, (variance + offset) * live, kurtosis * live)

    def _units(self, bundle: int) -> slice:
        return slice(self._starts[bundle], self._starts[bundle + 1])

    def _labellings(self, bundle: int) -> Relabelled | Weights:
        """Return a bundle's labellings, the observed one first."""
        if self._latest is None or self._latest[0] != bundle:
            seed = int(stream(self._seed, BUNDLES, bundle).integers(2**63))
            units, n_others = self._units(bundle), self._shape[1] - 1
            pieces = renumber(self._dealt.pieces[units])
            if isinstance(self._base, Flips):
                self._latest = bundle, _flipped(self._base, units, pieces, n_others, seed)
            else:
                drawn = _permuted(self._base.observed, units, pieces, n_others, seed)
                self._latest = bundle, drawn
                if self._dealt.scales is not None:
                    self._latest = bundle, _scaled(drawn, pieces, self._dealt.scales[units])
        return self._latest[1]


def _permuted(observed: Relabelled, units: slice, pieces: Ints, size: int, seed: int) -> Relabelled:
    labels = observed.labels[:, units]
    labellings, start = Labellings(labels[0], pieces), 0
    labels = labels.astype(np.min_scalar_type(observed.contrasts.shape[1]))
    while (missing := size + 1 - len(labels)) > 0:
        labels = np.vstack([labels, labellings.draw(start, missing, seed)])
        start += missing
    strata = None if observed.strata is None else observed.strata[units]
    return replace(observed, labels=labels, strata=strata)


def _scaled(labellings: Relabelled, pieces: Ints, scales: Floats) -> Weights:
    """Return the weights that permute the labels over the units' scaled residuals."""
    centre = Projector(pieces, levels=scales)
    return Weights(np.stack([centre(w.T).T * scales for w in labellings.weights(float)]))


def _flipped(design: Flips, units: slice, pieces: Ints, size: int, seed: int) -> Weights:
    centre = Projector(pieces)
    others = np.stack([centre(errors).T for errors in design.drawn_errors(units, 0, size, seed)])
    return Weights(np.concatenate([design.residuals[units].T[:, None], others], axis=1))


@dataclass(frozen=True)
class _GroupedBlock:
    """Sums the rows group by group first, which with many groups is far less work."""

    entries: slice
    labellings: Relabelled
    shares: Floats

    @cached_property
    def matrices(self) -> Floats:
        return self.labellings.weights(float) * self.shares

    def sums(self, values: Matrix) -> Floats:
        contrasts, means = self.labellings.contrasts, self.labellings.means
        sums: Floats = dense(self._members @ values).reshape(contrasts.shape[1], -1)
        if np.count_nonzero(contrasts) == np.count_nonzero(contrasts.diagonal()) == len(sums):
            sums *= contrasts.diagonal()[:, None]
        else:
            sums = contrasts @ sums
        sums = sums.reshape(len(contrasts), len(self.labellings), -1)
        if means is not None and (strata := self.labellings.strata) is not None:
            present, strata = np.unique(strata, return_inverse=True)
            sums -= (means[:, present] @ dense(summer(strata, self.shares) @ values))[:, None]
        return sums

    @cached_property
    def _members(self) -> csr_array:
        labels = self.labellings.labels.astype(np.intp)
        n_labellings, n_rows = labels.shape
        cells = (labels * n_labellings + np.arange(n_labellings)[:, None]).ravel()
        places = np.tile(np.arange(n_rows), n_labellings)
        shape = self.labellings.contrasts.shape[1] * n_labellings, n_rows
        return csr_array((self.shares[places], (cells, places)), shape=shape)
