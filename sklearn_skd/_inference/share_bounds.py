"""Confidence bounds for the largest difference between two groups' shares."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri, stdtrit

from sklearn_skd._inference.columns import Shares
from sklearn_skd._inference.selection import count_rivals
from sklearn_skd._typing import Floats

# This many ranges are kept for each bound. The rest cannot set it.
_SHORTLIST = 64
# They are chosen by their bounds at about the usual level, in standard errors.
_USUAL = 3.0
# A share's bound is a quantile of a beta law with this much of an event added. Jeffreys's half
# falls short where events are rare, and Clopper and Pearson's whole one is wider than needed.
_EXTRA = 0.85
# A pooled share of 0 or 1 would overflow the ratio of two statistics. This leaves no bound either.
_BOUNDLESS = 1e12
_TINY = 1e-300


@dataclass(frozen=True)
class ShareBounds:
    """The ranges that may set a bound, each with the group of the higher share first."""

    shares: Floats  #: (2, ranges)
    sizes: Floats  #: (2, ranges)
    evidence: Floats  #: each range's G statistic
    dof: float
    #: For every column, its largest difference, that one's standard error, and its looks.
    leaders: Floats

    @classmethod
    def of(cls, batch: Shares) -> ShareBounds:
        """Keep what the bounds need of a batch of columns."""
        swap = batch.values[0] < batch.values[1]
        sizes = np.broadcast_to(batch.sizes, batch.values.shape)
        shares, sizes = (np.where(swap, pair[::-1], pair) for pair in (batch.values, sizes))
        gaps = shares[0] - shares[1]
        best = np.arange(len(gaps)), gaps.argmax(axis=1)
        leaders = np.array([gaps[best], _errors(shares, sizes)[best], batch.n_looks])
        shares, sizes = shares.reshape(2, -1), sizes.reshape(2, -1)
        return cls(
            shares, sizes, batch.likelihood_ratio.ravel(), batch.dof[0], leaders
        )._shortened()

    @classmethod
    def join(cls, parts: Sequence[ShareBounds]) -> ShareBounds:
        """Join the batches."""
        shares, sizes, evidence, leaders = (
            np.concatenate([getattr(part, name) for part in parts], axis=-1)
            for name in ("shares", "sizes", "evidence", "leaders")
        )
        return cls(shares, sizes, evidence, parts[0].dof, leaders)._shortened()

    def lower(self, alpha: float) -> float:
        """Invert the score test: move both shares towards the pooled one, as far as it allows."""
        largest, errors, looks = self.leaders
        rivals = count_rivals((largest.max() - largest) / errors, looks)
        # Near 0, every range of a column is a rival, and with either sign.
        rivals += count_rivals(largest.max() / errors, np.maximum(3 * looks - 2, 0))
        squared = self._quantile(alpha / max(rivals, 1)) ** 2
        (high, low), (n, m) = self.shares, self.sizes
        gap, pooled = high - low, (n * high + m * low) / (n + m)
        # Where rare events make Pearson's statistic exceed the G statistic, trust the latter.
        pearson = gap**2 / (pooled * (1 - pooled) * (1 / n + 1 / m) + _TINY)
        evidence = self.evidence / (1 + (1 / n + 1 / m) / 2)  # Williams's correction, at its least
        squared = squared * np.clip(pearson / np.maximum(evidence, 1e-9), 1, _BOUNDLESS)
        # After a move of x in all, the variance is constant + slope x - bend x².
        down, up = m / (n + m), n / (n + m)
        constant = high * (1 - high) / n + low * (1 - low) / m
        slope = down * (2 * high - 1) / n + up * (1 - 2 * low) / m
        leading = 1 + squared * (down**2 / n + up**2 / m)
        half = squared * slope / 2
        move = (half + np.sqrt(half**2 + leading * squared * constant)) / leading
        return float(np.max(gap - move))

    def upper(self, alpha: float) -> float:
        """Join a bound for each share, as Newcombe does."""
        # Outward is up for the higher share, and up for the complement of the lower one.
        shares, level = np.array([self.shares[0], 1 - self.shares[1]]), ndtr(-self._quantile(alpha))
        events = shares * self.sizes
        bounds = 1 - betaincinv(self.sizes - events + (1 - _EXTRA), events + _EXTRA, level)
        reaches = np.maximum(bounds - shares, 0)
        # They add in squares, but plainly where both all but use up the room below 1.
        power = 2 - np.prod(reaches / (1 - shares + _TINY), axis=0) ** 2
        reach = (reaches**power).sum(axis=0) ** (1 / power)
        return float(np.max(self.shares[0] - self.shares[1] + reach))

    def _shortened(self) -> ShareBounds:
        if len(self.evidence) <= 2 * _SHORTLIST:
            return self
        gaps, reach = self.shares[0] - self.shares[1], _USUAL * _errors(self.shares, self.sizes)
        ends = np.argpartition([gaps - reach, gaps + reach], -_SHORTLIST, axis=1)
        kept = ends[:, -_SHORTLIST:].ravel()
        return replace(
            self,
            shares=self.shares[:, kept],
            sizes=self.sizes[:, kept],
            evidence=self.evidence[kept],
        )

    def _quantile(self, alpha: float) -> float:
        return -float(ndtri(alpha) if np.isinf(self.dof) else stdtrit(self.dof, alpha))


def _errors(shares: Floats, sizes: Floats) -> Floats:
    """Return Agresti and Caffo's standard error of a difference, which is never 0."""
    padded = (shares * sizes + 1) / (sizes + 2)
    return np.sqrt((padded * (1 - padded) / (sizes + 2)).sum(axis=0))
