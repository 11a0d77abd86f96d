"""Small operations on codes, and on matrices that may be dense or sparse."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array, diags_array, issparse

from sklearn_skd._typing import Floats, Ints, Matrix

#: Work on this many cells at a time stays in the processor's cache.
CHUNK_CELLS = 2**17
_SOME_COLUMNS = 32


def as_matrix(X: Matrix, sparse: bool | None = None) -> Matrix:
    """Return X as a dense array or as a CSR array with no repeated entry."""
    if not (issparse(X) if sparse is None else sparse):
        return X.toarray() if issparse(X) else X
    X = csr_array(X, copy=True)
    X.sum_duplicates()
    if max(X.nnz, *X.shape) < 2**31:  # scikit-learn's sparse metrics take no wider indices
        X.indices, X.indptr = (a.astype(np.int32, copy=False) for a in (X.indices, X.indptr))
    return X


def dense(X: Matrix) -> Floats:
    return as_matrix(X, sparse=False)


def some_columns(X: Matrix, rows: Ints) -> Floats:
    """Return these rows of up to 32 evenly spaced columns: enough to learn how rows are related."""
    if X.shape[1] <= _SOME_COLUMNS:
        return dense(X[rows])
    return dense(X[np.ix_(rows, np.linspace(0, X.shape[1] - 1, _SOME_COLUMNS).astype(np.intp))])


def squared_norms(rows: Matrix) -> Floats:
    """Return each row's squared Euclidean length."""
    if issparse(rows):
        return rows.multiply(rows).sum(axis=1)
    return np.einsum("ij,ij->i", rows, rows)


def central_moments(values: Matrix, average: Matrix) -> tuple[Floats, Floats, Floats, Floats]:
    """Return each column's mean, variance, and third and fourth central moments.

    ``average`` holds the rows' weights: one vector, or one row for each set of rows. The moments
    come from raw ones, so that sparse columns need no centring.
    """
    squares = values * values
    powers = values, squares, squares * values, squares * squares
    m1, m2, m3, m4 = (dense(average @ power) for power in powers)
    third = m3 - 3 * m1 * m2 + 2 * m1**3
    return m1, m2 - m1**2, third, m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4


def root(squares: Floats) -> Floats:
    """Return the roots of estimated squares, which noise may have put below 0."""
    return np.sqrt(np.maximum(squares, 0))


def scale_columns(columns: Matrix, factors: Floats) -> Matrix:
    return columns @ diags_array(factors) if issparse(columns) else columns * factors


def chunks(length: int, width: int, cells: int = CHUNK_CELLS) -> Iterator[slice]:
    """Cut ``length`` items of ``width`` cells each into slices of about ``cells``."""
    step = max(1, cells // max(1, width))
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


def summer(codes: Ints, weights: Floats | None = None, n_codes: int = 0) -> csr_array:
    """Return the matrix that adds up the items of each code, with these weights."""
    counts = np.bincount(codes, minlength=n_codes)
    items = np.argsort(codes.astype(np.min_scalar_type(len(counts))), kind="stable")
    values = np.ones(len(codes)) if weights is None else weights[items]
    edges = np.concatenate([[0], counts.cumsum()])
    return csr_array((values, items, edges), shape=(len(counts), len(codes)))


def averager(codes: Ints) -> csr_array:
    """Return the matrix that averages the items of each code."""
    return summer(codes, 1 / np.bincount(codes)[codes])


def cross_table(strata: Ints, labels: Ints, n_groups: int) -> Ints:
    """Count the items of each stratum (row) and group (column)."""
    cells = (int(strata.max()) + 1) * n_groups
    return np.bincount(strata * n_groups + labels, minlength=cells).reshape(-1, n_groups)


def renumber(codes: Ints) -> Ints:
    """Number the distinct codes from 0, in order of first appearance."""
    if codes.max() > 4 * len(codes):
        codes = np.unique(codes, return_inverse=True)[1]
    return np.argsort(np.argsort(first_places(codes)))[codes]


def first_places(codes: Ints) -> Ints:
    """Return where each code first appears, or the number of items if it does not."""
    first = np.full(int(codes.max()) + 1, len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    return first


def combine(first: Ints, second: Ints) -> Ints:
    """Give each distinct pair of codes a code, in order of first appearance."""
    return renumber(first.astype(np.int64) * (int(second.max()) + 1) + second)


def varies_within(codes: Ints, values: Ints) -> np.ndarray:
    """Say for each code whether its items have more than one value."""
    one = np.zeros(int(codes.max()) + 1, values.dtype)
    one[codes] = values
    return np.bincount(codes, one[codes] != values) > 0


def rank_within(codes: Ints, rng: np.random.Generator | None = None) -> Ints:
    """Number the items of each code from 0: in their own order, or in a random one."""
    order = np.arange(len(codes)) if rng is None else rng.permutation(len(codes))
    narrow = codes.astype(np.min_scalar_type(codes.max()))  # sorts in linear time
    order = order[np.argsort(narrow[order], kind="stable")]
    counts = np.bincount(codes)
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(codes)) - (np.cumsum(counts) - counts).repeat(counts)
    return ranks
