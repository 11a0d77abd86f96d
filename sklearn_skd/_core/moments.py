"""The null scale of each kernel: permutation moments, and evidence from them."""

import math

import numpy as np
from scipy.special import lambertw, ndtri

from sklearn_skd._typing import Floats, Ints

# That of a chi-square with 2,500 degrees of freedom, which is as good as normal.
MIN_SKEWNESS = 0.057
# The trace of a cube is taken on this many units at most.
_TRACE_UNITS = 128
# Beyond this normal deviate (a tail of 1e-9) a fitted chi-square is no guide.
_FAR_DEVIATE = 6.0


def label_moments(similarity: Floats, sizes: Ints) -> tuple[float, float, float]:
    """Return the norm of A, the labels' U-centred Gram matrix, then T and U of A / norm.

    T(M) is the trace of M³, and U(M) the sum of its cubed entries. A has one value for each
    two groups, so it is never written out. ``similarity`` holds those before the centring.
    """
    total = int(sizes.sum())
    row_sums = similarity @ sizes - similarity.diagonal()
    additive = (row_sums - row_sums @ sizes / (2 * total - 2)) / (total - 2)
    entries = similarity - additive - additive[:, None]
    own = entries.diagonal()
    pairs = sizes * sizes[:, None] - np.diag(sizes)
    norm = math.sqrt((pairs * entries**2).sum())
    reduced = entries * sizes - np.diag(own)
    if norm < 1e-9 * np.abs(similarity).max():  # a lone unit against all the others
        return math.inf, 0.0, 0.0
    trace = ((reduced @ reduced) * reduced.T).sum() - (sizes - 1) @ own**3
    return norm, trace / norm**3, (pairs * entries**3).sum() / norm**3


def permutation_moments(
    matrices: Floats, norms: Floats, similarity: Floats, sizes: Ints
) -> tuple[Floats, Floats]:
    """Return the standard deviation and skewness of ``<C, A> / norm(C)`` over permutations.

    Both are exact, but for the trace of C³ in a large matrix, which comes from evenly
    spaced units. The permutations supply the p-value, so that can only cost power.
    """
    n = matrices.shape[1]
    norm, trace_a, cubes_a = label_moments(similarity, sizes)
    inverse = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
    step = -(-n // _TRACE_UNITS)
    rows = matrices[:, ::step] * inverse[:, None, None]
    part = np.ascontiguousarray(rows[..., ::step])
    trace = _inner(part @ part, part) * math.perm(n, 3) / math.perm(part.shape[1], 3)
    cubes = _inner(rows * rows, rows) * n / rows.shape[1]

    def factor(*terms: tuple[int, int]) -> float:
        return sum(count / math.perm(n, order) for count, order in terms if order <= n)

    # Each term belongs to one pattern in which the three pairs of units can overlap.
    third = (
        factor((4, 2), (24, 3), (56, 4)) * cubes_a * cubes
        + factor((8, 3)) * trace_a * trace
        + factor((24, 4)) * (cubes_a - trace_a) * (cubes - trace)
        + factor((48, 5), (64, 6)) * (trace_a - 2 * cubes_a) * (trace - 2 * cubes)
    )
    deviation = math.sqrt(2 / (n * (n - 3)))
    return np.full(len(matrices), deviation * norm), third / deviation**3


def _inner(first: Floats, second: Floats) -> Floats:
    """Return the Frobenius inner products of two stacks of matrices."""
    return np.vecdot(first, second).sum(axis=1)


def heavy_tail_shrinkage(heaviness: Floats, n_columns: Floats) -> Floats:
    """Return the factor that brings a heavy-tailed z-score to the normal scale.

    With rare values and a small group, z² overstates the evidence, and Bennett's
    ``2[(1 + bz) ln(1 + bz) - bz] / b²``, with b² the ``heaviness``, takes its place. The
    factor makes the two agree where a test at the usual levels decides, so that the
    correction costs nothing per permutation.
    """
    critical = np.maximum(heaviness, 1e-4) * ndtri(0.005 / n_columns) ** 2
    argument = (critical / 2 - 1) / math.e
    return np.sqrt(critical) / np.expm1(1 + lambertw(argument).real)


class Evidence:
    """Maps z-scores to ``log(1 / tail probability)``, for tails of given skewness.

    The tail is a chi-square's with that skewness, through Wilson and Hilferty's cube root
    and Pollak's formula for the normal tail. Far out, every kernel's evidence grows at one
    rate. The map is strictly increasing and never saturates.
    """

    def __init__(self, skewness: Floats) -> None:
        root = 2 / np.maximum(skewness, MIN_SKEWNESS)
        shift = 3 * root - 1 / (3 * root)
        far = root * (((_FAR_DEVIATE + shift) / (3 * root)) ** 3 - 1)
        self._constants = np.array([root, 3 * root ** (2 / 3), shift, far])[..., None]

    def __call__(self, scores: Floats) -> Floats:
        root, gain, shift, far = self._constants.astype(scores.dtype)
        near = np.minimum(scores, far)
        evidence = (scores - near) * math.sqrt(0.5)
        near += root
        # A tangent replaces the root's infinitely steep part, which would amplify rounding.
        knee = root / 8
        tangent = np.minimum(near - knee, 0) * (gain / (3 * knee ** (2 / 3)))
        deviate = np.cbrt(np.maximum(near, knee)) * gain + tangent - shift
        evidence += np.arcsinh(deviate * math.sqrt(math.pi / 8))
        evidence += np.maximum(deviate, 0) ** 2 / 2 + math.log(2)
        return evidence
