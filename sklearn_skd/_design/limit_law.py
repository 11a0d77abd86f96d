"""The null limit law of Theorem 2, simulated with Gaussian multipliers in place of labels."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import DTypeLike

from sklearn_skd._design.base import Draws, Weights
from sklearn_skd._design.labellings import Labellings
from sklearn_skd._design.permutations import Permutations
from sklearn_skd._seeds import RELABELLINGS, stream
from sklearn_skd._typing import Floats

_BLOCK = 64  # draws that share a random stream


class LimitLaw(Permutations):
    """Draws from the Gaussian process that free permutations tend to."""

    def __init__(self, labellings: Labellings, contrasts: Floats) -> None:
        super().__init__(labellings, contrasts)
        self.count, self.void_rate = math.inf, 0.0
        weights = self.observed.weights(float)[:, 0]
        variances, axes = np.linalg.eigh(weights @ weights.T / self.n_units)
        self._factor = (axes * np.sqrt(np.maximum(variances, 0))).astype(np.float32)
        # Under labels, the squared weights vary far less than those of Gaussian multipliers.
        self._damping = (weights**2).sum(axis=0).std() / math.sqrt(2 * variances @ variances)

    def draw(self, start: int, size: int, seed: int) -> Draws:
        shape = (self.n_contrasts, _BLOCK, self.n_units)
        blocks = [
            stream(seed, RELABELLINGS, block).standard_normal(shape, dtype=np.float32)
            for block in range(start // _BLOCK, -(-(start + size) // _BLOCK))
        ]
        noise = np.concatenate(blocks, axis=1)[:, start % _BLOCK :][:, :size]
        return Weights(np.tensordot(self._factor, noise, axes=1))

    def squares(self, draws: Draws, dtype: DTypeLike) -> Floats:
        squares = super().squares(draws, dtype)
        return squares * float(self._damping) if isinstance(draws, Weights) else squares
