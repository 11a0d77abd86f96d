"""What every design offers: weights on the units, as observed and as they might have been."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from sklearn_skd._design.centring import Centred
from sklearn_skd._typing import Floats, Ints, Matrix

#: So many draws estimate a null's variance to about 10%, which can cost power but not validity.
PILOT_DRAWS = 1024
#: A pilot reads the seed 0's stream from this draw on, far from any that a test uses.
PILOT_START = 2**40

#: Features of the units: one matrix for all the contrasts, or one for each.
Features = Sequence[Matrix]


class Draws(Protocol):
    """A batch of draws."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: Ints | slice) -> Draws: ...

    def weights(self, dtype: DTypeLike) -> Floats:
        """Return each unit's weights, of shape (contrasts, draws, units)."""


@dataclass(frozen=True)
class Weights:
    """Draws that are held as their weights."""

    values: Floats

    def __len__(self) -> int:
        return self.values.shape[1]

    def __getitem__(self, index: Ints | slice) -> Weights:
        return Weights(self.values[:, index])

    def weights(self, dtype: DTypeLike) -> Floats:
        return self.values.astype(dtype, copy=False)


@dataclass(frozen=True)
class ColumnMoments:
    """How each column's weighted sums vary over a design's draws."""

    features: Features  #: the columns, with what no draw changes taken out where that is cheap
    mean_square: Floats  #: of the sums, added over the contrasts; 0 for a constant column
    kurtosis: Floats | None = None  #: their excess kurtosis, where it may be large
    scales: Floats | None = None  #: (units, columns): what the values were multiplied by, if at all


class Design(ABC):
    """The weights that the labels put on the units, and the law of those under the null.

    Draw number i depends on the seed and on i alone, so the sequence does not depend on how
    it is cut into batches or shared among workers.
    """

    n_units: int
    n_contrasts: int
    #: A weighted sum of squares over the contrasts is like a chi-square with this many degrees.
    dof: float
    #: The number of distinct draws, if they are few enough to list.
    count: float = math.inf
    #: About the share of draws that ``draw`` leaves out.
    void_rate: float = 0.0

    @property
    @abstractmethod
    def observed(self) -> Draws:
        """The study's own weights, as a batch of one."""

    @abstractmethod
    def draw(self, start: int, size: int, seed: int) -> Draws:
        """Return draws ``start`` to ``start + size``, less the few that are void."""

    def everything(self) -> Draws:
        """Return each distinct draw once. Only a design with a finite ``count`` can."""
        raise NotImplementedError

    def pilot(self) -> Draws:
        """Return draws from which to learn the null's scale. No seed or labelling changes them."""
        if self.count <= PILOT_DRAWS:
            return self.everything()
        return self.draw(PILOT_START, PILOT_DRAWS, 0)

    @abstractmethod
    def centre(self, grams: Floats, *, unbiased: bool) -> Centred:
        """Take out of a stack of Gram matrices, in place, what every draw has in common.

        If ``unbiased``, only the matrices that are returned will be used, and their mean over
        the draws should be 0.
        """

    @abstractmethod
    def column_moments(self, features: Features) -> ColumnMoments:
        """Return how the weighted sums of each column vary over the draws."""

    def squares(self, draws: Draws, dtype: DTypeLike) -> Floats:
        """Return what weighs a Gram matrix's diagonal, as (draws, units), up to a constant."""
        weights = draws.weights(dtype)
        return np.einsum("cbu,cbu->bu", weights, weights)

    def label_similarity(self) -> tuple[Floats, Ints] | None:
        """Return the inner products of the groups' weights, and the groups' sizes.

        Only free permutations have them. Their null moments are then known in closed form.
        """
        return None


def effective_dof(covariance: Floats) -> float:
    """Return Satterthwaite's degrees of freedom of the squared length of a Gaussian vector."""
    return float(np.trace(covariance) ** 2 / max(np.vdot(covariance, covariance), 1e-300)) or 1.0
