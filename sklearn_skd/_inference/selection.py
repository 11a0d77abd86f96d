"""The largest of many noisy estimates is too large. These rules allow for having chosen it."""

import numpy as np

from sklearn_skd._typing import Floats

# Estimates this many standard errors below the largest may still be the truly largest.
_CLOSE = 3.0
# Evidence this many times the noise's ceiling leaves an estimate as it is.
_CLEAR = 3.0


def noise_ceiling(n_candidates: Floats | float) -> Floats:
    """Return the squared z-score that the largest of so many null estimates seldom exceeds.

    It grows as 2 log n. With the factor, noise exceeds it about one time in five.
    """
    return 2 * np.log(2.5 * np.maximum(n_candidates, 1))


def kept_share(evidence: Floats, ceiling: Floats) -> Floats:
    """Return the share of a squared estimate to keep, given its evidence on the ceiling's scale.

    Nothing is kept up to the ceiling, and all of it from three times the ceiling on. So noise
    reads 0, and a clear difference does not depend on the number of its rivals.
    """
    ratio = ceiling / np.clip(evidence, ceiling, _CLEAR * ceiling)
    return 1 - ((_CLEAR * ratio - 1) / (_CLEAR - 1)) ** 2


def count_rivals(gaps: Floats, counts: Floats | float = 1.0) -> float:
    """Count the estimates that may be the truly largest, from their standard errors below it.

    A close one counts in full, and the others by the decay of their tails.
    """
    return float(np.sum(counts * np.exp(-2 * np.maximum(gaps - _CLOSE, 0))))
