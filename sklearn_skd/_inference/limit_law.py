"""The null limit law of Theorem 2, simulated with Gaussian multipliers in place of labels."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike

from sklearn_skd._engine.design import Design, Draws
from sklearn_skd._engine.seeds import RELABELLINGS, stream
from sklearn_skd._typing import Floats, Ints

_BLOCK = 64


@dataclass(frozen=True)
class Multipliers:
    """Standard normal noise of shape (groups - 1, draws, units)."""

    noise: Floats
    shares: Floats  #: of the units in each group

    def __len__(self) -> int:
        return self.noise.shape[1]

    def __getitem__(self, index: Ints | slice) -> Multipliers:
        return replace(self, noise=self.noise[:, index])

    def weights(self, contrasts: Floats, dtype: DTypeLike) -> Floats:
        factor = np.linalg.cholesky((contrasts * self.shares) @ contrasts.T)
        return np.einsum("jl,lbu->jbu", factor.astype(dtype), self.noise.astype(dtype, copy=False))

    def squares(self, contrasts: Floats, dtype: DTypeLike) -> Floats:
        # These weigh the Gram matrix's diagonal. They get the variance that they have
        # under labels, which is far less than that of the multipliers' own squares.
        squares = (contrasts**2).sum(axis=0)
        variance = self.shares @ (squares - self.shares @ squares) ** 2
        return (self.noise[0].astype(dtype) ** 2 - 1) * math.sqrt(variance / 2)


class LimitLaw(Design):
    """Draws from the Gaussian process that the relabellings tend to."""

    @property
    def count(self) -> float:
        return math.inf

    @property
    def void_rate(self) -> float:
        return 0.0

    def draw(self, start: int, size: int) -> Draws:
        shape = (self.table.shape[1] - 1, _BLOCK, len(self.labels))
        blocks = [
            stream(self.seed, RELABELLINGS, block).standard_normal(shape, dtype=np.float32)
            for block in range(start // _BLOCK, -(-(start + size) // _BLOCK))
        ]
        noise = np.concatenate(blocks, axis=1)[:, start % _BLOCK :][:, :size]
        if self._unit_order is not None:
            noise = noise.take(self._unit_order, axis=2)
        return Multipliers(noise, self.table[0] / len(self.labels))
