"""The default's statistic for two groups, from the formulas of the manual. Slow, and obvious.

It uses none of the package. Null moments are taken over every labelling of the design.
"""

from itertools import combinations, product

import numpy as np
from scipy.optimize import brentq
from scipy.spatial.distance import cdist
from scipy.stats import gamma, kurtosis, norm, rankdata, skew


def labellings(y, strata):
    """Return every rearrangement of the 0/1 labels within the strata, the observed one first."""
    members = [np.flatnonzero(strata == s) for s in np.unique(strata)]
    choices = product(*(combinations(rows, y[rows].sum()) for rows in members))
    found = np.array([np.isin(np.arange(len(y)), sum(choice, ())) for choice in choices])
    return found[np.argsort((found != y).any(axis=1), kind="stable")].astype(float)


def standardised(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


def blended(column):
    scores = norm.ppf(rankdata(column) / (len(column) + 1))
    tail = int(np.ceil(len(column) / 20))
    low, high = np.sort(column)[[tail, -1 - tail]]
    if high > low:
        clipped = np.clip(column, low - 1.5 * (high - low), high + 1.5 * (high - low))
        scores = (scores + scores.std() * standardised(clipped)) / 2
    return scores - scores.mean()


def residuals(V):
    """Regress each column on the others, with a slight ridge."""
    eigenvalues = np.linalg.eigvalsh(V.T @ V)
    ridge, columns = 0.002 * (eigenvalues**2).sum() / eigenvalues.sum(), []
    for j, column in enumerate(V.T):
        others = np.delete(V, j, axis=1)
        normal_equations = others.T @ others + ridge * np.eye(others.shape[1])
        columns.append(column - others @ np.linalg.solve(normal_equations, others.T @ column))
    return standardised(np.transpose(columns))


def whitened(K, ridge):
    H = np.eye(len(K)) - 1 / len(K)
    values, vectors = np.linalg.eigh(H @ K @ H)
    return vectors * (values / (values + ridge * (values**2).sum() / values.sum())) @ vectors.T


def scales(D):
    """Return the typical row's median and second-smallest squared distances, and lower quartile."""
    others = np.sort(D, axis=1)[:, 1:]
    places = [(len(D) - 1) // 2, 1, (len(D) + 1) // 4 - 1]
    return np.sort(others[:, places], axis=0)[len(D) // 2]


def full_kernel(K, W, strata):
    """Return 1 / p under each labelling, from a chi-square with the statistic's skewness."""
    # U-centring is the residual of the pairs' values from a term for each row and other stratum.
    i, j = np.triu_indices(len(K), 1)
    terms = np.zeros((len(i), len(K), strata.max() + 1))
    terms[range(len(i)), i, strata[j]] = terms[range(len(i)), j, strata[i]] = 1
    terms = terms.reshape(len(i), -1)
    values = (W[:, i] * W[:, j]) @ (K[i, j] - terms @ np.linalg.lstsq(terms, K[i, j])[0])
    dof = 8 / max(skew(values), 0.057) ** 2
    ratio = 1 + standardised(values) * np.sqrt(2 / dof)
    root = np.where(ratio > 1 / 8, np.cbrt(ratio), 1 / 2 + (ratio - 1 / 8) * 4 / 3)
    deviate = (root - 1 + 2 / (9 * dof)) / np.sqrt(2 / (9 * dof))
    pollak = np.arcsinh(deviate * np.sqrt(np.pi / 8)) + np.maximum(deviate, 0) ** 2 / 2
    return 2 * np.exp(pollak)


def chi_square(column, W, strata, tries):
    """Return a column's squared z-scores, shrunk to Bennett's bound if they have heavy tails."""
    squares = standardised(W @ column) ** 2
    if kurtosis(W[0]) <= 0:
        return squares
    within = column - np.array([column[strata == s].mean() for s in strata])
    b = np.sqrt(max(kurtosis(within) * kurtosis(W[0]) / len(column), 1e-4))
    critical = norm.isf(0.005 / tries) ** 2
    z = brentq(lambda z: 2 * ((1 + b * z) * np.log1p(b * z) - b * z) / b**2 - critical, 0, 1e3)
    return squares * critical / z**2


def column_tests(columns, W, strata, square=0.0):
    """Return the mean of 1 / p over the columns, with each log tail replaced by its tangent."""
    columns = standardised(columns).reshape(len(columns), -1)
    tries, total = columns.shape[1], 0
    for column in columns.T:
        remainder = column**2 - np.polyval(np.polyfit(column, column**2, 1), column)
        share = square if remainder.std() > 0.01 else 0
        statistic = chi_square(column, W, strata, tries)
        if share:
            statistic = statistic + share * chi_square(remainder, W, strata, tries)
        mean, variance = 1 + share, 2 + 2 * share**2
        law, tail = gamma(mean**2 / variance, scale=variance / mean), 0.01 / tries
        point = law.isf(tail)
        total = total + np.exp(law.pdf(point) / tail * (statistic - point)) / tail
    return total / tries


def inverse_pvalues(X, y, strata):
    """Return 1 / p of each of the default's families, in their order, under each labelling."""
    W = labellings(y, strata)
    W -= np.array([y[strata == s].mean() for s in strata])
    V = np.transpose([blended(column) for column in X.T])
    raw, E, R, U = cdist(X, X, "sqeuclidean"), cdist(V, V), residuals(V), standardised(V)
    median, near, quartile = scales(raw)
    bulk = min(median, 6 * quartile)
    bandwidth = np.geomspace(1 / (4 * bulk), max(2 / bulk, 1 / near), 8)[5]
    kernels = [
        np.exp(-bandwidth * raw),
        -cdist(U, U),
        whitened(-E / E.mean() - 10 * E**2 / (E**2).mean(), 0.005),
        whitened(-cdist(V, V, "cityblock"), 0.12),
    ]
    summaries = [
        np.log(np.sort(raw, axis=1)[:, 1:4].mean(axis=1) + 0.001 * median),
        np.log((R**2).mean(axis=1) + 0.01),
        np.log(((V**4).sum(axis=1) + 0.001) / ((V**2).sum(axis=1) ** 2 + 0.001)),
    ]
    return np.array(
        [full_kernel(K, W, strata) for K in kernels]
        + [column_tests(columns, W, strata, 0.7) for columns in (V, R, V.mean(axis=1))]
        + [column_tests(summary, W, strata) for summary in summaries]
    )
