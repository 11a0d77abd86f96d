"""Kernels on an outcome, each factored into a few features that serve as contrasts.

With them, the quadratic form of a two-sample test is the Hilbert-Schmidt independence criterion.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sklearn_skd._arrays import averager, combine, first_places, renumber
from sklearn_skd._data.study import OutcomeKernel, Study
from sklearn_skd._design.centring import Projector
from sklearn_skd._design.smooth import RANK, eigenfunctions, rank_scores, standardised
from sklearn_skd._typing import Floats, Ints

# An outcome's value counts as no further out than this many standard deviations.
_CLIP = 4.0
# A trend in more columns than this is sought in so many principal components.
_MAX_TRENDS = 32
# Correlated columns are whitened with this ridge, as a share of their typical variance.
_RIDGE = 0.5
# The kernel for any shape has this many features for one column, and for several.
_SHAPES = 4, 6
# The shares of the evidence. A trend is the commonest dependence.
_WEIGHTS = {"trend": 0.5, "extremes": 0.2, "any shape": 0.3}


def describe_outcome(values: Floats) -> Study:
    """Return the study whose groups are the distinct rows of an outcome, with their features."""
    values, labels = _distinct_rows(values[:, np.ptp(values, axis=0) > 0])
    rows = values.repeat(np.bincount(labels), axis=0)
    scores = rank_scores(rows)
    # Ranks tame outliers, and the values keep the spacing that the user chose.
    blend = standardised(scores + np.clip(standardised(rows), -_CLIP, _CLIP))
    features = {"trend": _whitened(blend)}
    if len(values) > 2:
        radii = np.linalg.norm(blend, axis=1, keepdims=True).round(9)
        # The functions are learnt on evenly spaced rows, which the columns' order must not choose.
        order = np.argsort(radii[:, 0], kind="stable")
        shapes, variances = eigenfunctions(scores[order], _SHAPES[values.shape[1] > 1])
        # The fourth root halves the decay of the eigenvalues, so that rough shapes count too.
        shapes = shapes[np.argsort(order)] * (variances / variances[0]) ** 0.25
        features |= {"extremes": standardised(radii), "any shape": shapes}

    kernels, start = [], 0
    for name, columns in features.items():
        if columns.shape[1]:
            place = slice(start, start := start + columns.shape[1])
            kernels.append(OutcomeKernel(name, _WEIGHTS[name], place))
    first_rows = np.cumsum(np.bincount(labels)) - 1
    outcome = np.hstack([columns[first_rows] for columns in features.values()])
    classes = values[:, 0] if values.shape[1] == 1 else np.arange(len(values))
    return Study(classes, labels, outcome=outcome, outcome_kernels=tuple(kernels))


def _distinct_rows(values: Floats) -> tuple[Floats, Ints]:
    if values.shape[1] > 1:
        return np.unique(values, axis=0, return_inverse=True)
    distinct, codes = np.unique(values[:, 0], return_inverse=True)  # far quicker
    return distinct[:, None], codes


def _whitened(columns: Floats) -> Floats:
    """Return the leading principal components. The first rises with the columns."""
    axes, lengths, loadings = np.linalg.svd(columns, full_matrices=False)
    variances = lengths**2 / len(columns)
    kept = np.flatnonzero(variances > RANK * variances[0])[:_MAX_TRENDS]
    shrinkage = variances / (variances + _RIDGE * (variances @ variances) / variances.sum())
    signs = np.where(loadings.sum(axis=1) < 0, -1, 1)
    return (axes * signs * np.sqrt(len(columns) * shrinkage))[:, kept]


def average_over_clusters(study: Study, rows: Ints) -> Study:
    """Give each cluster the mean features of its outcomes, if they vary mainly between clusters.

    The clusters then move as wholes. Otherwise the outcomes move within each cluster, which is
    its own control. Stretches of time always move as wholes. Only ``rows`` are looked at.
    """
    assert study.outcome is not None
    assert study.clusters is not None
    clusters, labels = renumber(study.clusters[rows]), study.labels[rows]
    if combine(clusters, labels).max() == clusters.max():  # each cluster has one outcome
        return study
    features = study.outcome[labels]
    means = averager(clusters) @ features
    trend = features[:, study.outcome_kernels[0].features]
    if study.strata is not None:
        trend = Projector(renumber(study.strata[rows]))(trend)
    within = Projector(clusters)(trend)
    if not study.serial and 2 * within.var(axis=0).sum() >= trend.var(axis=0).sum():
        return study
    _, codes = np.unique(means.round(9), axis=0, return_inverse=True)
    labels = np.zeros_like(study.labels)
    labels[rows] = codes[clusters]
    outcome = means[first_places(codes)]
    return replace(study, classes=np.arange(len(outcome)), labels=labels, outcome=outcome)
