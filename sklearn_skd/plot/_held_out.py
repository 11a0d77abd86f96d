"""Witness scores from tests that did not see the row's own label."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags

from sklearn_skd._arrays import first_places, rank_within, renumber
from sklearn_skd._data.frames import as_named_matrix, take_rows
from sklearn_skd._typing import Floats, Ints
from sklearn_skd._workflows.pipelines import final_step, fit_test


def held_out_scores(
    model: Any, X: Any, labels: Ints, clusters: Ints | None, n_folds: int
) -> Floats:
    """Score each fold of the rows by a copy of the test that is fitted on the other folds.

    The scores are shaped as those of ``decision_function``, and are in standard deviations.
    """
    units = np.arange(len(labels)) if clusters is None else renumber(clusters)
    # Each group's units are dealt round the folds, so that every fit sees all the groups.
    rng = np.random.default_rng(final_step(model).seed_)
    folds = (rank_within(labels[first_places(units)], rng) % n_folds)[units]
    n_groups = len(final_step(model).classes_)
    X, scores = as_named_matrix(X) or X, np.empty((len(labels), n_groups)[: 1 + (n_groups > 2)])
    for fold in np.unique(folds):
        fitted, held = np.flatnonzero(folds != fold), folds == fold
        if len(np.unique(labels[fitted])) < n_groups:
            raise ValueError(
                "A group has only one row or cluster, so none is left to fit on when it is held "
                "out. Pass cv='prefit' to draw the fitted test's own scores."
            )
        copy, rows = clone(model), X[:, fitted] if get_tags(model).input_tags.pairwise else X
        test = final_step(copy)
        test.random_state = final_step(model).seed_
        if hasattr(test, "n_permutations"):
            test.n_permutations = 0  # the witness needs no p-value
        design = {} if clusters is None else {"clusters": units[fitted]}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # the user's own fit has given them
            fit_test(copy, take_rows(rows, fitted), labels[fitted], design)
        # Folds may choose different kernels, whose witnesses have different units.
        own = copy.decision_function(rows)
        centred = own - own.mean(axis=1, keepdims=True) if n_groups > 2 else own
        scores[held] = centred[held] / (centred.std() or 1)
    return scores
