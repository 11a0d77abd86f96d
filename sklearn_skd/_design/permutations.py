"""Permutations of the units' labels within strata."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import issparse

from sklearn_skd._arrays import averager, central_moments
from sklearn_skd._design.base import ColumnMoments, Design, Draws, Features, effective_dof
from sklearn_skd._design.centring import (
    ROUNDING,
    Centred,
    centre_within,
    frobenius_norms,
    u_centre,
)
from sklearn_skd._design.contrasts import MANY_GROUPS
from sklearn_skd._design.labellings import Labellings
from sklearn_skd._typing import Floats, Ints, Matrix


@dataclass(frozen=True)
class Relabelled:
    """Draws that are held as labels. A unit's weights are its group's, less its stratum's mean."""

    labels: Ints  #: (draws, units)
    contrasts: Floats  #: (contrasts, groups)
    strata: Ints | None = None  #: None if the contrasts are centred already
    means: Floats | None = None  #: (contrasts, strata)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: Ints | slice) -> Relabelled:
        return replace(self, labels=self.labels[index])

    def weights(self, dtype: DTypeLike) -> Floats:
        table = self.contrasts.astype(dtype)
        if table.shape == (1, 2):  # arithmetic is several times faster than a look-up
            weights = self.labels.astype(dtype)[None]
            weights *= table[0, 1] - table[0, 0]
            weights += table[0, 0]
        else:
            weights = table.take(self.labels, axis=1)
        if self.means is not None and self.strata is not None:
            weights -= self.means.astype(dtype)[:, None, self.strata]
        return weights


class Permutations(Design):
    """Every rearrangement of the labels within the strata is equally likely."""

    def __init__(self, labellings: Labellings, contrasts: Floats) -> None:
        labels, self.strata = labellings.labels, labellings.strata
        self._labellings, self._sizes = labellings, np.bincount(labels)
        self.n_units, self.n_contrasts = len(labels), len(contrasts)
        self.count, self.void_rate = labellings.count, labellings.void_rate
        self.stratified = bool(self.strata.any())
        if self.stratified or len(contrasts) > MANY_GROUPS:
            means = (averager(self.strata) @ contrasts.T[labels]).T
            self._observed = Relabelled(labels[None], contrasts, self.strata, means)
            stratum_sizes = np.bincount(self.strata)
            explained = (means * stratum_sizes) @ means.T
        else:
            contrasts = contrasts - (contrasts @ self._sizes / len(labels))[:, None]
            self._observed, explained = Relabelled(labels[None], contrasts), 0.0
        covariance = (contrasts * self._sizes) @ contrasts.T - explained
        self._total, self.dof = np.trace(covariance), effective_dof(covariance)

    @property
    def observed(self) -> Relabelled:
        return self._observed

    def draw(self, start: int, size: int, seed: int) -> Draws:
        return replace(self._observed, labels=self._labellings.draw(start, size, seed))

    def everything(self) -> Draws:
        return replace(self._observed, labels=self._labellings.everything())

    def label_similarity(self) -> tuple[Floats, Ints] | None:
        contrasts = self._observed.contrasts
        return None if self.stratified else (contrasts.T @ contrasts, self._sizes)

    def centre(self, grams: Floats, *, unbiased: bool) -> Centred:
        additive, diagonal = u_centre(grams)
        removed = np.sqrt((2 * self.n_units * additive**2 + diagonal**2).sum(axis=1))
        if unbiased and self.stratified:
            removed += frobenius_norms(grams)
            centre_within(grams, self.strata)
        mean = diagonal.mean(axis=1)
        # If every unit weighs the same, the diagonal adds a constant.
        weights = self._observed.weights(float)
        squares = np.einsum("cbu,cbu->u", weights, weights)
        even = unbiased or np.ptp(squares) <= ROUNDING * squares.max()
        varying = None if even else diagonal - mean[:, None]
        return Centred(grams, removed, self._total * mean, varying)

    def column_moments(self, features: Features) -> ColumnMoments:
        (columns,), strata, n_units = features, self.strata, self.n_units
        # Hoeffding's variance of a sum over a random permutation, stratum by stratum.
        sizes = np.bincount(strata)
        label_squares = (self._observed.weights(float)[:, 0] ** 2).sum(axis=0)
        label_variance = np.bincount(strata, label_squares) / np.maximum(sizes - 1, 1)
        unit_variance = label_variance[strata]
        if issparse(columns):
            means = averager(strata) @ columns
            magnitude = unit_variance @ (columns * columns)
            variance, floor = magnitude - (label_variance * sizes) @ (means * means), ROUNDING
        else:
            means = averager(strata) @ columns if self.stratified else columns.mean(axis=0)[None]
            magnitude = (label_variance * sizes) @ (means * means)
            columns = columns - (means[strata] if self.stratified else means)
            variance, floor = np.einsum("i,ij,ij->j", unit_variance, columns, columns), ROUNDING**2
        variance[variance <= floor * magnitude] = 0
        # The sum has heavy tails if both the column and the weights have them.
        label_kurtosis = n_units * (label_squares @ label_squares) / self._total**2 - 3
        if label_kurtosis <= 0:
            return ColumnMoments([columns], variance)
        return ColumnMoments(
            [columns], variance, _excess_kurtosis(columns, variance) * label_kurtosis / n_units
        )


def _excess_kurtosis(columns: Matrix, variance: Floats) -> Floats:
    _, spread, _, central = central_moments(
        columns, np.full(columns.shape[0], 1 / columns.shape[0])
    )
    spread = np.where(variance > 0, spread, 1)
    return central / spread / spread - 3
