"""The supremum over several kernels on an outcome, all on the same draws."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from numpy.typing import DTypeLike

from sklearn_skd._core.routes import Embedding, embed
from sklearn_skd._core.statistics import Calibrated
from sklearn_skd._design.base import Design, Draws
from sklearn_skd._design.plan import Plan
from sklearn_skd._typing import Flags, Floats, Ints, Matrix
from sklearn_skd.kernels._family import Grid

_SIMPLER_FIRST = 2.0  # a ratio of evidence, which is on a log scale


@dataclass(frozen=True)
class _SharedDraws:
    """One batch of draws, under each outcome kernel's contrasts."""

    parts: Sequence[Draws]

    def __len__(self) -> int:
        return len(self.parts[0])

    def __getitem__(self, index: Ints | slice) -> _SharedDraws:
        return _SharedDraws([part[index] for part in self.parts])


class _SharedDesign:
    """Designs that differ only in their contrasts, so that draw number i is the same in all.

    It has as much of a design as the permutation loop reads.
    """

    def __init__(self, designs: Sequence[Design]) -> None:
        self._designs, first = designs, designs[0]
        self.n_units, self.count, self.void_rate = first.n_units, first.count, first.void_rate
        self.n_contrasts = max(design.n_contrasts for design in designs)
        self.observed = _SharedDraws([design.observed for design in designs])

    def draw(self, start: int, size: int, seed: int) -> _SharedDraws:
        return _SharedDraws([design.draw(start, size, seed) for design in self._designs])

    def everything(self) -> _SharedDraws:
        return _SharedDraws([design.everything() for design in self._designs])


class OverOutcomes:
    """Each kernel's evidence, added over the outcome's kernels with their weights.

    There is a plan for each of those. ``design`` and ``embedding`` belong to the first.
    """

    join = staticmethod(Calibrated.join)

    def __init__(
        self,
        X: Matrix,
        plans: Sequence[Plan],
        design: Design,
        embedding: Embedding,
        grids: Sequence[Grid],
    ) -> None:
        designs = [design, *(plan.design(plan.contrasts()) for plan in plans[1:])]
        embeddings = [embedding]
        for plan, own in zip(plans[1:], designs[1:], strict=True):
            if plan.dealt:  # a bundle's Gram matrix has the contrasts in it
                embeddings.append(embed(X, plan, own, grids))
            else:
                embeddings.append(replace(embedding, matrices=embedding.matrices.copy()))
        self._parts = [part.calibrated(own) for part, own in zip(embeddings, designs, strict=True)]
        weights = np.array([plan.outcome_kernels[0].weight for plan in plans])
        self._log_weights = np.log(weights / weights.sum())[:, None, None]
        self.design = cast(Design, _SharedDesign(designs))

        observed = self._evidence(self.design.observed, np.float64)
        evidence = np.array([self.join(part)[0] for part in observed])
        # The last kernel sees what the simpler ones do, so it is named only if it sees far more.
        evidence[-1] = min(evidence[-1], evidence[-1] / _SIMPLER_FIRST)
        best = int(evidence.argmax())
        if best and not plans[best].dealt:  # its effects compare other halves of the rows
            embeddings[best] = embed(X, plans[best], designs[best], grids)
        #: The plan with the most evidence, its embedding, and each set's best column.
        self.best = plans[best], embeddings[best], self._parts[best].best_columns()

    def kernel_values(self, draws: Draws, dtype: DTypeLike, wanted: Flags | None = None) -> Floats:
        return np.logaddexp.reduce(self._evidence(draws, dtype))

    def errors(self, observed: float) -> tuple[float, float]:
        margins, ties = zip(*(part.errors(observed) for part in self._parts), strict=True)
        return max(margins), max(ties)

    def _evidence(self, draws: Draws, dtype: DTypeLike) -> Floats:
        """Return the weighted evidence, as (outcome kernels, kernels, draws)."""
        pairs = zip(self._parts, cast(_SharedDraws, draws).parts, strict=True)
        values = np.stack([part.kernel_values(own, dtype) for part, own in pairs])
        return values + self._log_weights.astype(dtype)
