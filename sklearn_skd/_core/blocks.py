"""What a screen tests: blocks of features, and those that a column's ranks or levels give."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array, csr_array, issparse
from scipy.special import ndtri

from sklearn_skd._typing import Flags, Floats, Ints, Matrix

#: The features that ``rank_features`` makes of a column, in order: what each looks at, and its
#: share of the level. A shift is the commonest change, and with this share it is found about as
#: often as by a rank test that looks for nothing else.
RANK_KINDS = "location", "spread", "shape", "shape", "zeros", "mean"
_RANK_WEIGHTS = np.array([0.76, 0.1, 0.03, 0.03, 0.04, 0.04])
# The first four are made uncorrelated, so that a shift is not taken for a change of spread.
_N_UNCORRELATED = 4
# Values a few rounding errors apart tie, or a change of unit would change their ranks.
_TIE = 1e-15
# A feature of about unit variance that keeps less than this is made of the earlier ones.
_SPENT = 1e-16


@dataclass(frozen=True)
class Blocks:
    """Some tests, each of which is a block of neighbouring columns of features.

    A test asks whether the mean of any of its features differs between the groups. Features
    must be made without the labels. Their scale does not matter, nor the origin of dense ones.
    """

    features: Matrix  #: (rows, columns), dense or sparse, with a row for every row of the data
    widths: Sequence[int] | Ints  #: the number of columns of each test, at least 1
    #: (columns,): each column's share of its test's level, above 0. None shares it equally.
    weights: Floats | None = None
    #: (tests,): the share of one more look, at the sum of all the test's columns' squared
    #: z-scores. It finds many small changes, as among a category's levels. 0 leaves it out.
    joint_weights: Floats | None = None


def rank_blocks(X: Matrix) -> Blocks:
    """Return a test for each column of X, on all its ``rank_features``."""
    n_columns = X.shape[1]
    widths = np.full(n_columns, len(RANK_KINDS))
    return Blocks(rank_features(X), widths, np.tile(_RANK_WEIGHTS, n_columns))


def rank_features(X: Matrix) -> Matrix:
    """Return features whose means follow each column's distribution, as in ``RANK_KINDS``.

    They are the normal score of a value's rank; its square; two cosines of the rank, which are
    the third and fourth components of Cramér and von Mises' statistic; whether the value is 0;
    and the value itself, which shows a few far ones. Ties get their mean rank.

    Parameters
    ----------
    X : {ndarray, sparse array} of shape (rows, columns)
        In an array, NaN is a gap. It gets each feature's mean, so that the features compare
        the values that are there, and not the rates of gaps.

    Returns
    -------
    features : {ndarray, sparse array} of shape (rows, 6 * columns)
        Feature k of column j is at ``6 * j + k``. One that a column cannot have, such as the
        spread of a column with two values, is all 0. Sparse input stays sparse: its features
        are shifted so that those of a zero are 0.

    Examples
    --------
    >>> rank_features(np.array([[1.0], [10.0], [1000.0]]))[:, 0].round(2)
    array([-1.22,  0.  ,  1.22])
    """
    (n_rows, n_columns), n_kinds = X.shape, len(RANK_KINDS)
    if not issparse(X):
        codes, values, counts, owners = _distinct_values(np.ascontiguousarray(X.T))
        table = _features_of_values(values, counts, owners)
        return table.take(codes.reshape(n_columns, n_rows).T, axis=0).reshape(n_rows, -1)
    X = csc_array(X)
    # One more entry at the end of each column stands for all its zeros that are not stored.
    ends, padded_ends = X.indptr[1:], X.indptr[1:] + np.arange(n_columns)
    padded = np.split(np.insert(X.data, ends, 0), padded_ends[:-1] + 1)
    codes, values, counts, owners = _distinct_values(padded)
    zeros = codes[padded_ends]
    counts[zeros] += n_rows - np.diff(X.indptr) - 1
    table = _features_of_values(values, counts, owners)
    table -= table[zeros[owners]]
    coded = csc_array((np.delete(codes, padded_ends), X.indices, X.indptr), X.shape).tocsr()
    places = coded.indices[:, None] * n_kinds + np.arange(n_kinds, dtype=coded.indices.dtype)
    entries = table.take(coded.data, axis=0).ravel(), places.ravel(), coded.indptr * n_kinds
    return csr_array(entries, (n_rows, n_columns * n_kinds))


def _distinct_values(columns: Sequence[Floats] | Floats) -> tuple[Ints, Floats, Ints, Ints]:
    """List the columns' distinct values, column after column, ascending, with NaN last.

    Returns each entry's place in the list, and each distinct value, its count and its column.
    """
    ends = np.cumsum([len(column) for column in columns])
    starts = np.append(0, ends[:-1])
    order = np.concatenate([c.argsort() + at for c, at in zip(columns, starts, strict=True)])
    values = np.concatenate(columns, dtype=float)[order]
    gaps = np.isnan(values)
    new: Flags = np.ones(len(values), bool)
    new[1:] = (np.diff(values) > _TIE * np.abs(values[:-1])) | (gaps[1:] > gaps[:-1])
    new[starts] = True
    first = np.flatnonzero(new)
    counts = np.diff(first, append=len(values))
    codes = np.empty(len(values), np.intp)
    codes[order] = np.arange(len(first)).repeat(counts)
    return codes, values[first], counts, ends.searchsorted(first, "right")


def _features_of_values(values: Floats, counts: Ints, owners: Ints) -> Floats:
    """Return the features of each distinct value, with mean 0 and variance 1 in its column."""
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    counts = counts * ~np.isnan(values)
    seen, values = counts > 0, np.where(counts > 0, values, 0)
    totals = np.add.reduceat(counts, starts)
    below = np.cumsum(counts) - counts - (np.cumsum(totals) - totals)[owners]
    quantiles = np.where(seen, (below + (counts + 1) / 2) / (totals + 1)[owners], 0.5)
    shares = counts / np.maximum(totals, 1)[owners]

    def mean(feature: Floats) -> Floats:
        return np.add.reduceat(shares * feature, starts)[owners]

    scores, offsets = ndtri(quantiles), (values - mean(values)) * seen
    reach = np.maximum.reduceat(np.abs(offsets), starts)[owners]
    cosines = [np.cos(order * np.pi * quantiles) for order in (3, 4)]
    raw = [scores, scores**2, *cosines, values == 0, offsets / np.where(reach > 0, reach, 1)]
    features: list[Floats] = []
    for feature in raw:
        feature = feature - mean(feature)
        for earlier in features if len(features) < _N_UNCORRELATED else ():
            feature -= mean(feature * earlier) * earlier
        variance = mean(feature**2)
        features.append(feature * seen / np.sqrt(np.where(variance > _SPENT, variance, np.inf)))
    return np.column_stack(features)
